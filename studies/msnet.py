"""MSNet's experiments, on minute bars and ETTh1. Tables 2 to 4 use the first stock."""

import polars as pl

from nextbar.data.panel import CONTEXT, by_asset
from studies.cases import Case, table
from studies.config import Config
from studies.general import WALK, by_fold, held_out, over_seeds

_ERRORS = ("mse", "mae", "rmse", "r2", "mae_ratio")
FIGURES = ("rows", *_ERRORS, "mae_verdict")
_MODELS = ("lstm", "bilstm", "xlstm", "gru", "fedformer", "informer", "msnet_spgo")
_ETT = {
    "ingest": {
        "columns": {"OT": "close"},
        "inputs": ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL"],
    }
}


def lengths(config: Config) -> pl.DataFrame:
    """Table 2: the first third, two thirds and all of the series; means over seeds."""
    stock, cases = _stocks(config)[0], []
    for thirds, length in enumerate(("short", "mid", "long"), 1):
        bars = stock.head(len(stock) * thirds // 3)
        for seed in range(config.size.repeats):
            params = config.paper(["lstm", "xlstm"], seed=seed)
            cases.append(Case(bars, params, {"length": length}, {"seed": seed}))
    runs = table(cases, _ERRORS).group_by("length", "model", maintain_order=True)
    return runs.agg(pl.len().alias("runs"), pl.col(_ERRORS).mean())


def attentions(config: Config) -> pl.DataFrame:
    """Table 3."""
    bars, cases = _stocks(config)[0], []
    for name in ("none", "se", "cbam", "ta", "ca", "msca"):
        params = config.paper(["msnet"], {"train": {"msnet": {"attention": name}}})
        cases.append(Case(bars, params, variant={"attention": name}))
    return table(cases, FIGURES)


def optimizers(config: Config) -> pl.DataFrame:
    """Table 4, on the plain xLSTM. The two swarms fine-tune the output layer after Adam."""
    bars, cases = _stocks(config)[0], []
    plain = {"train": {"msnet": {"attention": "none"}}}
    for section, model, names in (
        ("train", "msnet", ("adam", "adamw", "radam")),
        ("search", "msnet_spgo", ("pso", "spgo")),
    ):
        for name in names:
            # Without a decay AdamW is Adam, so it has torch's default.
            values = {"optimizer": name} | ({"weight_decay": 0.01} if name == "adamw" else {})
            params = config.paper([model], plain, {section: {"msnet": values}})
            cases.append(Case(bars, params, variant={"optimizer": name}))
    untuned = (pl.col("model") == "msnet") & pl.col("optimizer").is_in(["pso", "spgo"])
    return table(cases, FIGURES).filter(~untuned)


def stability(config: Config) -> pl.DataFrame:
    """Table 5, on all stocks pooled: the mean and deviation over refits and held-out stocks."""
    bars, names = pl.concat(_stocks(config)), ["xlstm", "msnet_spgo"]
    designs = {
        "rolling": table(
            [Case(bars, config.paper(names, WALK))], ("trained_through", *_ERRORS), by_fold
        ),
        "held_out": table(held_out(bars, [config.paper(names)], config.size.held_out), _ERRORS),
    }
    figures = pl.col("mae", "rmse", "r2", "mae_ratio")
    return pl.concat(
        runs.group_by(pl.lit(name).alias("design"), "model", maintain_order=True).agg(
            pl.len().alias("runs"), figures.mean(), figures.std().name.suffix("_deviation")
        )
        for name, runs in designs.items()
    )


def models(config: Config) -> pl.DataFrame:
    """Tables 6 to 9: one stock at a time."""
    params = config.paper(_MODELS)
    cases = [Case(bars, params, {"asset": bars["asset"][0]}) for bars in _stocks(config)]
    return table(cases, FIGURES)


def seeds(config: Config) -> pl.DataFrame:
    """Table 10."""
    cases = [
        Case(bars, config.paper(["msnet_spgo"], seed=n), {"asset": bars["asset"][0]}, {"seed": n})
        for bars in _stocks(config)
        for n in range(config.size.seeds)
    ]
    losses = ("mse", "mae_ratio")
    return over_seeds(table(cases, losses), ["asset", "model"], losses)


def ett(config: Config) -> pl.DataFrame:
    """Table 11: the oil temperature an hour ahead, in degrees, with the six loads as inputs."""
    return table([Case(config.bars("ett", _ETT), config.paper(_MODELS, _ETT))], FIGURES)


def _stocks(config: Config) -> list[pl.DataFrame]:
    return by_asset(config.latest(config.bars("minute").filter(pl.col("asset_class") != CONTEXT)))


STUDIES = (lengths, attentions, optimizers, stability, models, seeds, ett)
