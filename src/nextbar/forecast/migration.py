"""Rewrite a forecaster that an earlier release saved, so that it forecasts as it did.

What has changed since is a saved setting, which is pinned here to its old value.
"""

from dataclasses import replace
from typing import Any

from nextbar.data.distribution import Distribution
from nextbar.data.panel import NO_EVENTS
from nextbar.models.common.model import Trained, Walk, nested

_POINT_NETWORKS = (
    *("fate_net", "fate_net_mopso", "msnet", "msnet_spgo"),
    *("rnn", "lstm", "bilstm", "gru", "cnn", "transformer", "xlstm"),
)

Manifest = dict[str, Any]


def upgraded(manifest: Manifest, models: dict[str, Walk]) -> tuple[Manifest, dict[str, Walk]]:
    """The manifest and the models in the present format."""
    if manifest["format"] == 1:
        return _manifest_2(manifest), {k: (_model_2(k, walk[0]),) for k, walk in models.items()}
    return manifest, models


def _manifest_2(old: Manifest) -> Manifest:
    preparation, calibration = old["preparation"], old["calibration"]
    normalizer = dict(preparation["normalizer"])
    horizon, split = normalizer.pop("target")["horizon"], normalizer["split"]
    normalizer["settings"] = normalizer["settings"] | {"cap": None}
    families = [
        one | {"settings": one["settings"] | {"true_range": False}}
        if one["name"] == "regime"
        else one
        for one in preparation["families"]
    ]
    labeller = {"horizons": [horizon], "split": split, "reactions": {}}
    corrections: dict[str, Any] = {"best": {}}
    for name, one in calibration["corrections"].items():
        corrections[name] = {"shrink": one["shrink"]}
        if one["quantiles"]:
            spread = Distribution([one["quantiles"]], [one["shortfall"]])
            corrections[name]["residuals"] = spread.knots[0].tolist()
    weights = {"weights": calibration["distribution"], "point_weights": calibration["point"]}
    return {
        "preparation": preparation
        | {"normalizer": normalizer, "families": families, "labeller": labeller},
        "schedule": {"instants": [], "trained_through": [split["validation_start"]]},
        "calibrations": [[{"corrections": corrections, **weights}]],
        "events": NO_EVENTS.write_csv(),
    }


def _model_2(name: str, old: Trained) -> Trained:
    settings, state = dict(old.settings), dict(old.state)
    if name == "garch":
        settings["simulate"] = False
    elif name in _POINT_NETWORKS:
        settings["loss"] = "huber"
    elif name in ("hyperflow", "hyperflow_tuned"):
        settings |= {"anchored": False, "bound": None, "shortcut": False}
        settings["signal_share"] = state.pop("signal_share")
        state |= {"horizons": 1, "drift": [state["drift"]]}
    fits = {"names": state["names"], "fits": [{"settings": settings, "state": state}]}
    return replace(old, settings=settings, state=fits, weights=nested({0: old.weights}))
