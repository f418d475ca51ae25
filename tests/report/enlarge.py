"""Add to a small run what it lacks: the optional parts, or many more assets."""

from dataclasses import replace

import numpy as np
import polars as pl

from nextbar.report.artifacts import Training

NAME = "<a href='//x'>y</a>"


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


def with_every_part(run):
    """Made-up regimes, ensemble, explanations, searches and diagnostics."""
    rng = np.random.default_rng(0)
    ensemble = run.forecasts.filter(model="garch").select("model", "asset", "time", "split")
    shap = {"output": ["point", "width"], "shap": [0.1, 0.2], "model": NAME}
    front = {"mape_ratio": [0.99, 1.0], "rmse_ratio": [1.0, 0.99]}
    tuning = {"optimizer": "spgo", "rows": 9, "share_kept": 0.5}
    tuning |= {"validation_mae_before": 1.0, "validation_mae_tuned": 0.9}

    def frames(**tables):
        return {name: pl.DataFrame(columns) for name, columns in tables.items()}

    curve = {"epoch": [1, 2], "train_loss": [2.0, 1.0], "validation_loss": [2.0, float("nan")]}
    return replace(
        run,
        regime=run.panel.select(regime_state=(pl.int_range(pl.len()) % 100 > 80).cast(pl.Float32)),
        ensemble=ensemble.with_columns(aleatoric=1e-4, epistemic=1e-6, weight_a=0.3, weight_b=0.7),
        diagnostics={"surrogates": 9, "assets": {asset: _described(rng) for asset in run.assets}},
        explanations=frames(
            features=shap | {"feature": NAME, "sign": 1},
            families=shap | {"family": NAME},
            lags=shap | {"first_lag": 0, "last_lag": 3},
            checks=shap
            | {
                "rank_stability": 0.9,
                "loss_ratio_without_top": 1.1,
                "loss_ratio_without_random": 1.0,
            },
        ),
        training={
            NAME: Training(
                {"epoch": 1},
                frames(curve=curve, trials=front, pareto=front | {"chosen": [True, False]}),
            ),
            "msnet_spgo": Training(
                {"fine_tuning": tuning},
                frames(convergence={"generation": [0, 1], "mae": [2.0, 1.0]}),
            ),
            "hyperflow_tuned": Training(
                {}, frames(trials={"tier": ["pair"], "loss": [1.0], "members": ["a+b"]})
            ),
        },
    )


def with_copies(run, asset, count):
    """`count` assets in place of all, each a copy of `asset` with its numbers a little off."""
    names = pl.DataFrame({"asset": [f"copy {number}" for number in range(count)]})
    rng = np.random.default_rng(0)

    def copies(table):
        one = table.lazy().filter(asset=asset).drop("asset").collect()
        many = names.join(one, how="cross", maintain_order="left_right")
        # Exact copies would compress better than real assets do.
        floats = (column for column in many if column.dtype == pl.Float64)
        return many.with_columns(c * rng.normal(1, 0.01, len(many)) for c in floats)

    tables = {name: copies(table) for name, table in run.tables.items() if "asset" in table}
    return replace(
        run,
        forecasts=copies(run.forecasts).lazy(),
        panel=copies(run.panel.select("asset", "time", "level", "factor", "horizon")).lazy(),
        tables=run.tables | tables,
        quality=copies(run.quality),
    )
