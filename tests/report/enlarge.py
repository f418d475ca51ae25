"""Make other runs from a small one: with the optional parts, on minute bars, with many assets."""

from dataclasses import fields, replace

import numpy as np
import polars as pl
import polars.selectors as cs

from nextbar.models.common.model import Trained

NAME = "<a href='//x'>y</a>"
TUNING = {"optimizer": "spgo", "loss": "pinball", "rows": 9, "share_kept": 0.0}
TUNING |= {"validation_before": 1.0, "validation_tuned": 1.0058, "validation_kept": 1.0}


def _described(rng):
    def noise(count):
        return rng.random(count).round(4).tolist()

    shuffled = {"mean": 0.5, "low": 0.4, "high": 0.6}
    curves = ("h", "alpha", "f")
    return {
        "measures": {
            "hurst": {"value": 0.7, "shuffled": shuffled},
            "lyapunov": {"value": None, "shuffled": dict.fromkeys(shuffled)},
        },
        "spectrum": {key: noise(33) for key in ("frequency", "share", "shuffled")},
        "multifractal": {key: noise(8) for key in curves}
        | {"shuffled": {key: noise(8) for key in curves}},
        "recurrence": {
            "size": 80,
            "rows": [np.packbits(row).tobytes().hex() for row in rng.random((80, 80)) < 0.1],
        },
        "ssa": {"bar": list(range(-255, 1, 3))}
        | {key: noise(86) for key in ("price", "trend", "cycle")},
    }


def _frames(**tables):
    return {name: pl.DataFrame(columns) for name, columns in tables.items()}


def _walk(settings, state, **tables):
    return (Trained(settings, {"fits": [{"state": state}]}, tables=_frames(**tables)),)


def with_every_part(run):
    """Made-up networks, searches, ensemble, explanations and diagnostics."""
    rng = np.random.default_rng(0)
    curve = {"epoch": [1, 2], "train_loss": [2.0, 1.0], "validation_loss": [2.0, float("nan")]}
    trials = {"heads": [4, 2], "pinball_ratio": [0.99, 1.0], "mae_ratio": [0.99, 1.0]}
    front = {key: values[:1] for key, values in trials.items()} | {"chosen": [True]}
    tiers = {"tier": ["pair"], "loss": [1.0], "members": ["a+b"]}
    models = {
        "fate_net": _walk({"heads": 4}, {"epoch": 1}, curve=curve),
        "fate_net_mopso": _walk({"heads": 4}, {}, trials=trials, pareto=front),
        "msnet": _walk({}, {}),
        "msnet_spgo": _walk(
            {}, {"fine_tuning": TUNING}, convergence={"generation": [0, 1], "pinball": [2.0, 1.0]}
        ),
        "hyperflow": _walk({"members": ["a", "b", "c"]}, {}),
        "hyperflow_tuned": _walk({"members": ["a", "b"]}, {}, trials=tiers),
        "ridge": _walk({}, {}),
        "svr": _walk({}, {}),
    }

    def scored(table):
        copies = (table.filter(model="har").with_columns(model=pl.lit(name)) for name in models)
        return pl.concat([table, *copies])

    keys = ("model", "asset", "horizon", "time", "split")
    ensemble = run.forecasts.filter(model="garch").select(keys)
    shap = {"output": ["point", "width"], "shap": [0.1, 0.2], "model": "hyperflow"}
    checks = {"rank_stability": 0.9, "loss_ratio_without_top": 1.1, "loss_ratio_without_random": 1}
    return replace(
        run,
        forecaster=replace(run.forecaster, models={**run.forecaster.models, **models}),
        tables={name: scored(table) for name, table in run.tables.items()},
        ensemble=ensemble.with_columns(aleatoric=1e-4, epistemic=1e-6, weight_a=0.3, weight_b=0.7),
        diagnostics={"surrogates": 9, "assets": {asset: _described(rng) for asset in run.assets}},
        explanations=_frames(
            features=shap | {"feature": ["flow_range_25", NAME], "sign": 1},
            families=shap | {"family": NAME},
            lags=shap | {"first_lag": 0, "last_lag": 3},
            checks=shap | checks,
        ),
    )


def without_positions(run):
    tables = (one.name for one in fields(run.books) if one.name not in ("currency", "assets"))
    empty = {name: getattr(run.books, name).clear() for name in tables}
    return replace(run, books=replace(run.books, **empty))


def on_minute_bars(run):
    """Each day becomes a minute."""

    def squeezed(table):
        times = table.lazy().select(cs.datetime()).collect_schema().names()
        start = pl.datetime(2024, 1, 2)
        return table.with_columns(
            **{t: start + pl.duration(minutes=pl.col(t).dt.epoch("d") - 16_000) for t in times}
        )

    return replace(
        without_positions(run),
        forecasts=squeezed(run.forecasts),
        ensemble=squeezed(run.ensemble),
        panel=squeezed(run.panel).with_columns(step=60_000_000),
        tables={name: squeezed(table) for name, table in run.tables.items()},
        findings=squeezed(run.findings),
    )


def with_copies(run, asset, count):
    """`count` assets in place of all, each a copy of `asset` with its moves a little off."""
    names = pl.DataFrame({"asset": [f"copy {number}" for number in range(count)]})
    rng = np.random.default_rng(0)

    def copies(table):
        one = table.lazy().filter(asset=asset).drop("asset").collect()
        return names.join(one, how="cross", maintain_order="left_right")

    # Exact copies would compress better than real assets do.
    forecasts = copies(run.forecasts.filter(pl.col("split").is_in(["test", "live"])))
    noise, close = pl.Series(rng.normal(1, 0.1, len(forecasts))), pl.col("close")
    moved = (
        (close + (pl.col(name) - close) * noise).alias(name)
        for name in ("actual", "forecast", "q0.01", "q0.05", "q0.95", "q0.99")
    )
    panel = copies(run.panel.select("asset", "time", "level", "factor", "step"))
    tables = {name: copies(table) for name, table in run.tables.items() if "asset" in table}
    return replace(
        without_positions(run),
        forecasts=forecasts.with_columns(moved).lazy(),
        panel=panel.with_columns(panel["level"] * rng.normal(1, 0.01, len(panel))).lazy(),
        regime=None,
        tables=run.tables | tables,
        quality=copies(run.quality),
        findings=copies(run.findings),
    )
