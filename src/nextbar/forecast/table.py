"""The forecast table: every model's predictions, turned back into prices."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import parallel_map
from nextbar.core.progress import track
from nextbar.data.levels import VALUES
from nextbar.data.panel import to_frame
from nextbar.data.returns import to_price
from nextbar.data.target import PARTS
from nextbar.forecast.calibration import Calibration, ForecastSettings, calibrate
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained
from nextbar.models.registry import load_model

COLUMNS = ("model", "asset", "time", "split", "close", "actual", *VALUES)
_BATCH_ROWS = 30_000


def predict(name: str, predictor: Predictor, data: Dataset, rows: Rows) -> Prediction:
    prediction = predictor.predict(data, rows)
    if np.shape(prediction.point) != rows.shape or not np.isfinite(prediction.point).all():
        raise NextbarError(f"{name} did not give one finite forecast a row: train it again.")
    return prediction


def fit_calibration(
    data: Dataset, models: Mapping[str, Trained], settings: ForecastSettings, limit: int = 100_000
) -> Calibration:
    """From about `limit` validation rows at most."""
    data = data.relabel(pl.when(pl.col("split") == "validation").then("split"))
    data = data.known().thinned(4 * limit)
    rows = data.rows("validation")
    return calibrate(data, rows, _predict_all(models, data, rows), settings)


def price_table(name: str, data: Dataset, rows: Rows, prediction: Prediction) -> pl.DataFrame:
    """`COLUMNS`, then the model's details. Variances among those are of the unscaled return."""
    bars, spread = data.bars[[*COLUMNS[1:6], "unit", "scale"]][rows], prediction.distribution
    assert spread is not None
    close, unit, scale = (bars[column].to_numpy()[:, None] for column in ("close", "unit", "scale"))
    scaled = np.column_stack([prediction.point, spread.quantiles, spread.shortfall])
    point, *rest = to_price(scaled * scale, close, unit).T
    details = {
        key: values * scale[:, 0] ** 2 if key in ("aleatoric", "epistemic") else values
        for key, values in prediction.details.items()
    }
    return to_frame(
        {
            "model": pl.Series([name]).new_from_index(0, len(rows)),
            **{column: bars[column] for column in COLUMNS[1:6]},
            **dict(zip(VALUES, (point, spread.p_up, *rest), strict=True)),
            **details,
        }
    )


def forecast_batches(
    data: Dataset, models: Mapping[str, Trained], calibration: Calibration
) -> Iterator[dict[str, pl.DataFrame]]:
    """Each model's `price_table` for one stretch of the origins after another."""
    batches = [batch for batch in data.batches(_BATCH_ROWS) if len(batch.rows(*PARTS))]
    run = partial(_forecast_batch, models, calibration)
    yield from track(parallel_map(run, batches), "forecast", len(batches))


def forecast_table(
    data: Dataset, models: Mapping[str, Trained], calibration: Calibration
) -> pl.DataFrame:
    """The whole table in memory."""
    batches = list(forecast_batches(data, models, calibration))
    return pl.concat(batch[name].select(COLUMNS) for name in batches[0] for batch in batches)


def _predict_all(models: Mapping[str, Trained], data: Dataset, rows: Rows) -> dict[str, Prediction]:
    return {
        name: predict(name, load_model(name, trained, data.names), data, rows)
        for name, trained in models.items()
    }


def _forecast_batch(
    models: Mapping[str, Trained], calibration: Calibration, data: Dataset
) -> dict[str, pl.DataFrame]:
    rows = data.rows(*PARTS)
    done = calibration.apply(_predict_all(models, data, rows))
    return {name: price_table(name, data, rows, prediction) for name, prediction in done.items()}
