"""A walk forward over real stocks, against the same job in other libraries.

Each side has one thread of arithmetic and is timed in CPU time. Both refit on the same dates, and
are scored on the same test rows.
"""

import logging
from itertools import pairwise

import numpy as np
import polars as pl

import nextbar
from benchmarks.markets import SPLIT, STOCKS, prepared_stocks, stock_bars, walk_garch
from benchmarks.timing import fastest, quiet_and_serial, speedup, timed
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from nextbar.models.garch import process

SCORED_LEVELS, COLUMNS = list(LEVELS[SCORED]), QUANTILE_COLUMNS[SCORED]
HORIZONS = (1, 10)
SAME_LOSS, SAME_VAR = 0.005, 0.02  # as shares
OFF = {"enabled": False}
HYPERFLOW_ALONE = {
    "split": SPLIT,
    "target": {"horizon": 1},
    "train": {"fate_net": OFF, "msnet": OFF},
    "search": {"hyperflow": OFF},
    "baselines": {},
}


def folds(times, instants):
    """For each refit, the first of its origins among `times`, and the one after its last."""
    return list(pairwise([*map(times.search_sorted, instants), len(times) - 1]))


def at_rows(rows, table):
    """`table`'s quantiles on `rows`."""
    found = rows.select("asset", "time").join(table, ["asset", "time"], maintain_order="left")
    assert len(found) == len(rows), "the two sides forecast different rows"
    return found.select(COLUMNS).to_numpy()


def loss(rows, quantiles):
    """Each asset's pinball loss, of quantiles of the log return."""
    outcome = (rows["actual"] / rows["close"]).log().to_numpy()
    each = rows.with_columns(loss=pinball(quantiles, outcome, SCORED_LEVELS))
    return each.group_by("asset").agg(pl.mean("loss")).sort("asset")["loss"].to_numpy()


def quantile_table(asset, times, percent):
    table = pl.DataFrame(percent / 100, COLUMNS, orient="row")
    return table.with_columns(asset=pl.lit(asset), time=times)


def arch_loop(panel, instants, paths):
    """As arch's pages on recursive forecasts and on VaR teach: `fit(last_obs)`, then `forecast`.

    One bar's quantiles come from the fitted distribution, and ten bars' from `paths` simulated
    from each origin.
    """
    from arch import arch_model

    tables = [], []
    for (asset,), bars in panel.group_by("asset", maintain_order=True):
        times, returns = bars["time"][1:], 100 * bars["ret"].to_numpy()[1:]
        for first, stop in folds(times, instants):
            model = arch_model(returns[:stop], p=1, o=1, q=1, dist="t")
            fit = model.fit(last_obs=first, disp="off")
            rng = type(model.distribution)(seed=first).simulate([fit.params["nu"]])
            made = fit.forecast(
                horizon=HORIZONS[1], start=first, method="simulation", simulations=paths, rng=rng
            )
            shape = model.distribution.ppf(SCORED_LEVELS, [fit.params["nu"]])
            one = made.mean.to_numpy()[:, :1] + made.variance.to_numpy()[:, :1] ** 0.5 * shape
            ten = np.quantile(made.simulations.values.sum(axis=2), SCORED_LEVELS, axis=1).T
            for found, percent in zip(tables, (one, ten), strict=True):
                found.append(quantile_table(asset, times[first:stop], percent))
    return [pl.concat(found) for found in tables]


def garch(size=1, stocks=10, paths=1000):
    """From returns to quantiles at 1 and 10 bars, refitted yearly. `paths` is arch's default.

    The losses must agree, and so must the 99% VaR on the median row. `var99_difference` is how
    far apart it typically is on one row, which at ten bars is the noise of the peer's paths.
    """
    prepared, found = prepared_stocks(stocks * size, HORIZONS, "1y"), {}

    def ours():
        process._simulated_shape.cache_clear()  # or a later turn would simulate nothing
        found["ours"] = walk_garch(prepared)

    def peer():
        found["peer"] = arch_loop(prepared.panel, prepared.schedule.instants, paths)

    with quiet_and_serial():
        seconds = fastest(ours, peer, repeats=1)
    details = {}
    for horizon, own, theirs in zip(HORIZONS, found["ours"], found["peer"], strict=True):
        rows = own.drop_nulls("actual")
        sides = at_rows(rows, own), at_rows(rows, theirs)
        ours_loss, peer_loss = (loss(rows, side).mean() for side in sides)
        apart = sides[0][:, 0] / sides[1][:, 0] - 1
        details[f"at_{horizon}"] = figures = {
            "rows": len(rows),
            "ours_loss": ours_loss,
            "peer_loss": peer_loss,
            "var99_difference": np.median(np.abs(apart)),
        }
        assert abs(ours_loss / peer_loss - 1) < SAME_LOSS, figures
        assert abs(np.median(apart)) < SAME_VAR, figures
    return speedup(*seconds, 5, paths=paths, stocks=prepared.panel["asset"].n_unique(), **details)


def deepar_walk(bars, instants, steps):
    """One `cross_validation` for each refit, which goes on from the last one's weights.

    Its own `refit` counts windows, not dates, and is slower, as it forecasts each window apart.
    DeepAR reads 32 returns and each bar's log range, is as wide as nextbar's networks, and stops
    early on the latest year.
    """
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import DistributionLoss
    from neuralforecast.models import DeepAR

    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    spread = DistributionLoss("StudentT", quantiles=SCORED_LEVELS)
    model = DeepAR(
        h=1,
        input_size=32,
        futr_exog_list=["last_range"],
        lstm_hidden_size=32,
        trajectory_samples=1000,
        loss=spread,
        valid_loss=spread,
        learning_rate=0.003,
        max_steps=steps,
        val_check_steps=min(steps, 100),
        early_stop_patience_steps=3,
        windows_batch_size=256,
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    # A row is a target, and `time` its origin.
    frame = bars.select(
        "time",
        unique_id="asset",
        ds=pl.int_range(pl.len()).over("asset"),
        y=100 * pl.col("close").log().diff().shift(-1).over("asset"),
        last_range=(100 * (pl.col("high") / pl.col("low")).log()).log1p(),
    ).drop_nulls()
    forecaster, tables = NeuralForecast([model], freq=1), []
    for first, stop in folds(bars["time"].unique().sort(), instants):
        known = frame.filter(pl.col("ds") < stop).drop("time")
        tables.append(forecaster.cross_validation(known, n_windows=stop - first, val_size=252))
    names = dict(zip(COLUMNS, spread.output_names[1:], strict=True))
    quantiles = {k: pl.col(f"DeepAR{name}").cast(pl.Float64) / 100 for k, name in names.items()}
    made = pl.concat(tables).join(frame, ["unique_id", "ds"])
    return made.select("time", asset="unique_id", **quantiles)


def deepar(size=1):
    """`nextbar.run` with HyperFlow alone, from twenty stocks' bars to quantiles one bar ahead.

    Losses are over `garch`'s. The ratio counts only if ours is the lower.
    """
    from nextbar.models.nn.training import one_thread

    bars = stock_bars(20 * size)
    brief = {"train": HYPERFLOW_ALONE["train"] | {"hyperflow": {"epochs": 1}}}
    with quiet_and_serial(), one_thread():
        # Each side loads and compiles its code first.
        small = nextbar.run(stock_bars(1), HYPERFLOW_ALONE | brief)
        deepar_walk(stock_bars(1), small.forecaster.schedule.instants[-1:], steps=1)
        ours_s, run = timed(nextbar.run, bars, HYPERFLOW_ALONE)
        instants = run.forecaster.schedule.instants
        peer_s, theirs = timed(deepar_walk, bars, instants, round(1000 * min(size, 1)))

    tested = run.forecasts.filter(split="test").drop_nulls("actual")
    tested = tested.with_columns((pl.col(COLUMNS) / pl.col("close")).log())
    rows = tested.filter(model="garch")
    tables = {
        "ours": tested.filter(model="best"),
        "har": tested.filter(model="har"),
        "peer": theirs,
    }
    base = loss(rows, at_rows(rows, rows))
    losses = {f"{k}_loss": np.mean(loss(rows, at_rows(rows, x)) / base) for k, x in tables.items()}
    result = speedup(ours_s, peer_s, 2, rows=len(rows), fits=len(instants), **losses)
    return result if losses["ours_loss"] < losses["peer_loss"] else result | {"ratio": 0}


def garch_precise(size=1):
    """With enough of the peer's paths for the two sides' VaR to agree row by row."""
    return garch(size, stocks=2, paths=10_000)


_RACES = {"garch": garch, "garch_precise": garch_precise, "deepar": deepar}
BENCHMARKS = _RACES if STOCKS.is_dir() else {}
