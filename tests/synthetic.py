"""Made-up bars, and settings small enough for quick fits."""

from datetime import datetime

import numpy as np
import polars as pl

from nextbar.data.clean import CleanSettings, clean_asset
from nextbar.data.labels import TargetSettings, make_labels
from nextbar.data.normalize import NormalizeSettings, normalize
from nextbar.data.panel import NO_EVENTS
from nextbar.data.split import SplitSettings
from nextbar.features.registry import family_names
from nextbar.models.common.dataset import Dataset

NETWORKS = ("fate_net", "hyperflow", "msnet")
OPTIONAL = ("open", "high", "low", "volume", "amount", "adj_close", "prev_close")
OPTIONAL += ("split_ratio", "adj_factor")
TOKEN = {"epochs": 1, "windows_per_epoch": 256}
TOKEN_MODELS = {
    "train": dict.fromkeys(NETWORKS, TOKEN),
    "search": {
        "fate_net": {"particles": 2, "iterations": 2, "epochs": 1},
        "msnet": {"evaluations": 120},
        "hyperflow": {"member_trials": 0, "trials": 1, "folds": 1, "epochs": 1, "replicas": 2},
    },
}
NO_NETWORKS = {"train": {name: {"enabled": False} for name in NETWORKS}}


def only(*families):
    return {"features": {name: {"enabled": name in families} for name in family_names()}}


def weekdays(count, start="2005-01-03"):
    return np.busday_offset(start, np.arange(count)).astype("datetime64[us]")


def closes(close, time=None, asset="A", asset_class="other", **columns):
    """Ingested bars with a close, and any other columns given."""
    close = np.asarray(close, dtype=float)
    values = {name: np.full(len(close), np.nan) for name in OPTIONAL} | columns
    time = weekdays(len(close)) if time is None else np.asarray(time, dtype="datetime64[us]")
    return pl.DataFrame(
        {"time": time, "close": close, **{k: np.asarray(v, float) for k, v in values.items()}},
        nan_to_null=True,
    ).with_columns(asset=pl.lit(asset), asset_class=pl.lit(asset_class))


def walk(count, seed=0, size=0.01):
    return 100 * np.exp(np.cumsum(size * np.random.default_rng(seed).standard_normal(count)))


def market(count, seed=0, time=None, asset="A", asset_class="other"):
    """OHLCV bars whose volatility clusters."""
    rng = np.random.default_rng(seed)
    log_size = np.convolve(rng.normal(0, 0.1, count), 0.97 ** np.arange(200))[:count]
    path = np.cumsum(rng.standard_normal((count, 9)) * 0.004 * np.exp(log_size)[:, None])
    # Smaller steps in a long series keep its price within reason.
    price = 100 * np.exp(path.reshape(count, 9) * min(1, (20_000 / count) ** 0.5))
    columns = {"open": price[:, 0], "high": price.max(axis=1), "low": price.min(axis=1)}
    volume = np.exp(12 + log_size + 0.2 * rng.standard_normal(count)).round()
    return closes(price[:, -1], time, asset, asset_class, volume=volume, **columns)


def small_panel(count=700):
    """An asset with everything, one with closes and blanks alone, and a context series."""
    close = walk(count, 1)
    close[[200, 201, 600]] = np.nan
    context = closes(walk(count, 2, 0.05), asset="FEAR", asset_class="context")
    return pl.concat([market(count, asset_class="equity"), closes(close, asset="B"), context])


def planted(count=8000, lag=2, rho=0.5, seed=0):
    """Prices whose returns have autocorrelation `rho` at `lag`, and the true forecasts."""
    ret = 0.01 * np.random.default_rng(seed).standard_normal(count)
    for t in range(lag, count):
        ret[t] += rho * ret[t - lag]
    close = 100 * np.exp(np.cumsum(ret))
    return closes(close), close * np.exp(rho * np.roll(ret, lag - 1))


def write_files(bars, folder):
    for (asset, asset_class), series in bars.group_by("asset", "asset_class"):
        (folder / asset_class).mkdir(parents=True, exist_ok=True)
        present = [name for name in ("close", *OPTIONAL) if series[name].count()]
        series.select("time", *present).write_csv(
            folder / asset_class / f"{asset}.csv", datetime_format="%Y-%m-%d %H:%M:%S"
        )


def cleaned(bars, **settings):
    return clean_asset(bars, CleanSettings(**settings))


def normalised(bars, scaler="standard", **split):
    """The normalizer and the panel."""
    panel = pl.concat(cleaned(one) for one in bars.partition_by("asset"))
    return normalize(panel, SplitSettings(**split), NormalizeSettings(scaler=scaler))


def labelled(bars, horizon=1, events=NO_EVENTS, **split):
    """The panel with one horizon's labels, whose `split` is that of the rows to learn from."""
    normalizer, panel = normalised(bars, **split)
    labels = make_labels(panel, normalizer.split, TargetSettings(horizon=horizon), events)[1]
    return panel.with_columns(labels.rename(lambda name: name.removeprefix(f"{horizon}/")))


def model_rows(bars, horizon=1, **split):
    """What models read of these bars, with no inputs. `horizon` may be a list."""
    normalizer, panel = normalised(bars, **split)
    labels = make_labels(panel, normalizer.split, TargetSettings(horizon=horizon), NO_EVENTS)[1]
    return Dataset.of(panel, labels, np.empty((len(panel), 0), np.float32), ())


def calendar(dates, asset=None, kind="earnings", timing=None, announced=None):
    """Events of one kind. `announced` is a date for each."""
    days = {"date": dates, "announced": [None] * len(dates) if announced is None else announced}
    events = pl.DataFrame({k: np.array(x, "datetime64[D]") for k, x in days.items()})
    events = events.with_columns(asset=pl.lit(asset), kind=pl.lit(kind), timing=pl.lit(timing))
    return events.select(NO_EVENTS.columns).cast(NO_EVENTS.schema)


def changed_from(bars, start: datetime, seed=0):
    """The same bars, with other prices and volumes from `start` on."""
    noise = pl.Series(np.exp(np.random.default_rng(seed).normal(0.05, 0.05, len(bars))))
    factor = pl.when(pl.col("time") >= start).then(noise).otherwise(1.0)
    return bars.with_columns(pl.col("close", *OPTIONAL) * factor)


def dataset(inputs, target, names=None):
    """Model rows made by hand: 70% train, 15% validation and 15% test, after a warm-up."""
    count, row = len(target), pl.int_range(pl.len())
    part = pl.when(row < 64).then(None).when(row < 0.7 * count).then(pl.lit("train"))
    part = part.when(row < 0.85 * count).then(pl.lit("validation")).otherwise(pl.lit("test"))
    time = np.datetime64("2000-01-01T00", "us") + np.arange(count) * np.timedelta64(1, "h")
    bars = closes(np.full(count, 100.0), time).with_columns(
        unit=pl.lit(None, pl.Float64),
        **{"ret": 0.0, "capped": 0.0, "observed": True, "doubtful": False},
        **{"true_range": 0.01, "volatility": 0.01},
    )
    labels = bars.select(
        target=pl.Series(target, dtype=pl.Float64),
        actual=100 * np.exp(0.01 * np.clip(target, -99, 99)),
        target_time=pl.col("time") + pl.duration(hours=1),
        split=part,
        **{"horizon": 1.0, "scale": 0.01, "lift": 0.0},
    )
    names = names or tuple(f"x{i}" for i in range(inputs.shape[1]))
    return Dataset.of(bars, labels.rename("1/{}".format), inputs.astype(np.float32), names)
