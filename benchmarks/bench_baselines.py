"""The LSTM baseline's fit against neuralforecast's LSTM of the same size, on one thread."""

import logging
import warnings
from dataclasses import replace

from benchmarks.timing import fastest, speedup

ASSETS, BARS, HELD, INPUTS = 4, 4000, 500, 30
WINDOW, WIDTH, BATCH, LEARNING_RATE = 32, 32, 128, 0.003
EPOCHS, STEPS = 3, 50  # steps an epoch, after which each side validates
NOISE = 0.5
LOSS_TOLERANCE = 0.05  # of the loss of a forecast of zero


def series():
    """[assets, bars, inputs]. The first column, the return, follows the second's last value."""
    import numpy as np

    rng = np.random.default_rng(0)
    values = rng.standard_normal((ASSETS, BARS, INPUTS), dtype=np.float32)
    values[..., 2:] = values[..., 1:2] + 0.5 * values[..., 2:]  # correlated, as real inputs are
    values[:, 1:, 0] = values[:, :-1, 1] + NOISE * values[:, 1:, 0]
    return values


def lstm():
    """Both sides take as many steps on batches of one size and validate on the same rows.

    The peer runs as its manual shows, through `NeuralForecast.fit`, with its scaler, logger and
    progress bar off. The two must end at the same Huber loss on those rows.
    """
    import numpy as np
    import polars as pl
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import HuberLoss
    from neuralforecast.models import LSTM
    from scipy.special import huber

    from nextbar.models.common.walk import fit_model, unpacked
    from nextbar.models.nn.training import one_thread
    from nextbar.models.registry import model_settings
    from tests.synthetic import dataset

    values, names = series(), ["y", *(f"x{k}" for k in range(1, INPUTS))]
    inputs, bar = values.reshape(-1, INPUTS), pl.col("ds")
    frame = pl.DataFrame(inputs, names).with_columns(
        unique_id=pl.int_range(pl.len()) // BARS, ds=pl.int_range(pl.len()) % BARS
    )
    part = pl.when(bar < BARS - HELD - 1).then(pl.lit("train")).otherwise(pl.lit("validation"))
    split = frame.select(pl.when(bar.is_between(WINDOW - 1, BARS - 2)).then(part)).to_series()
    data = dataset(inputs, np.roll(inputs[:, 0], -1), tuple(names)).relabel(pl.lit(split))
    data = replace(data, starts=np.arange(ASSETS) * BARS)
    sizes = {"window": WINDOW, "width": WIDTH, "dropout": 0, "batch_size": BATCH, "loss": "huber"}
    budget = {"epochs": EPOCHS, "windows_per_epoch": STEPS * BATCH, "learning_rate": LEARNING_RATE}
    settings, losses = model_settings("lstm", sizes | budget, "baselines.lstm"), {}

    def ours():
        losses["ours"] = unpacked(fit_model("lstm", data, settings))[0].state["loss"]

    def peer():
        model = LSTM(
            h=1,
            input_size=WINDOW,
            hist_exog_list=names[1:],
            encoder_n_layers=1,
            encoder_hidden_size=WIDTH,
            decoder_layers=1,
            loss=HuberLoss(),
            learning_rate=LEARNING_RATE,
            max_steps=EPOCHS * STEPS,
            val_check_steps=STEPS,
            windows_batch_size=BATCH,
            batch_size=1,  # series a step: it copies every window of each, so one is its fastest
            valid_batch_size=ASSETS,
            scaler_type="identity",
            gradient_clip_val=settings.clip_norm,
            accelerator="cpu",
            num_sanity_val_steps=0,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        forecaster = NeuralForecast([model], freq=1)
        forecaster.fit(frame, val_size=HELD)
        losses["peer"] = min(loss for _, loss in forecaster.models[0].valid_trajectories)

    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seconds = fastest(ours, peer, repeats=3)
    untrained = huber(1, data.target[data.rows("validation")]).mean()
    assert max(losses.values()) < untrained / 2, losses
    assert abs(losses["ours"] - losses["peer"]) < LOSS_TOLERANCE * untrained, losses
    return speedup(*seconds, 2, ours_loss=losses["ours"], peer_loss=losses["peer"])


BENCHMARKS = {"lstm": lstm}
