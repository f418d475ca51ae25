"""From a price file to forecasts, as two whole processes on one core each.

Both sides clean, normalise and select with nextbar. The peer takes the four rolling families from
their libraries and trains the same two networks, built from stock modules, in a stock loop.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EPOCHS = 5
ROLLING = ("welch", "ssa", "rqa", "mfdfa")


def forecast(side, file):
    """The two networks' mean test MAE, in scaled returns."""
    import numpy as np

    from nextbar.data.readers.ingest import ingest
    from nextbar.forecast.fitting import prepare
    from nextbar.forecast.recipe import Recipe
    from nextbar.models.registry import fit_model, load_model
    from tests.synthetic import only

    full = {"epochs": EPOCHS, "patience": EPOCHS}
    train = {"fate_net": full, "msnet": full | {"attention": "none"}}
    recipe = Recipe.of(only("technical", "flow", *ROLLING) | {"train": train})
    if side == "peer":
        use_library_features()
    data = prepare(ingest([Path(file)], recipe.ingest).bars, recipe).data
    rows, errors = data.rows("train", "validation", "test"), []
    for name in train:
        settings = recipe.models[name]
        if side == "peer":
            point = plain_point(name, data, settings, rows)
        else:
            point = (
                load_model(name, fit_model(name, data, settings), data.names)
                .predict(data, rows)
                .point
            )
        errors.append(np.abs(point - data.target[rows])[-len(data.rows("test")) :].mean())
    return float(np.mean(errors))


def use_library_features():
    import numpy as np
    import polars as pl

    from benchmarks import peer_features
    from nextbar.features.registry import family_module

    for name in ROLLING:

        def compute(bars, settings, given, peer=getattr(peer_features, name)):  # noqa: B008
            values = peer(bars["scaled_return"].to_numpy(), settings.window)
            return pl.DataFrame(
                np.pad(values, ((settings.window - 1, 0), (0, 0)), constant_values=np.nan)
            )

        family_module(name).compute = compute


def plain_point(name, data, settings, rows):
    import torch

    from benchmarks.plain import PlainFateNet, PlainXLSTM, plain_fit, plain_predict

    torch.manual_seed(0)
    make, sizes = {
        "fate_net": (PlainFateNet, "lstm_hidden lstm_layers embed_dim encoder_layers expansion"),
        "msnet": (PlainXLSTM, "window width blocks kernel"),
    }[name]
    network = make(
        len(data.names), **settings.model_dump(include={*sizes.split(), "heads", "dropout"})
    )
    plain_fit(network, data, settings.window, EPOCHS, settings.learning_rate)
    return plain_predict(network, data, settings.window, rows)


def pipeline():
    from benchmarks.bench_models import same_loss
    from benchmarks.timing import speedup
    from nextbar.data.sample import write_sample

    threads = ("NEXTBAR_WORKERS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
    one_core = os.environ | dict.fromkeys((*threads, "POLARS_MAX_THREADS"), "1")
    seconds, losses = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        write_sample(Path(folder))
        for side in ("ours", "ours", "peer"):  # The first run fills numba's cache.
            command = [sys.executable, "-m", __name__, side, f"{folder}/commodity/WTI.csv"]
            began = time.perf_counter()
            done = subprocess.run(command, env=one_core, capture_output=True, check=True)
            seconds[side], losses[side] = (
                time.perf_counter() - began,
                float(done.stdout.split()[-1]),
            )
    return speedup(seconds["ours"], seconds["peer"], 3, **same_loss(losses["ours"], losses["peer"]))


BENCHMARKS = {"pipeline": pipeline}

if __name__ == "__main__":
    print(forecast(*sys.argv[1:]))
