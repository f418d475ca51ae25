"""HyperFlow as a model: trained on sequences with a loss at every bar, not on windows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextbar.core.parallel import parallel_map
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained, joined, nested, part_of
from nextbar.models.hyperflow.esn import EchoStateNetwork, fit_esn
from nextbar.models.hyperflow.network import SIDE_COLUMNS, HyperFlow, Output
from nextbar.models.hyperflow.settings import Settings
from nextbar.models.nn.head import anchor_scales, anchored_targets, loss_weights, unpack
from nextbar.models.nn.mixture import summarise, variances
from nextbar.models.nn.training import one_thread, restore, train
from nextbar.models.nn.windows import Windows, split_batches

# Eq. 46's numeric indicators: context levels (the VIX), realised volatility and the regime.
_INDICATORS = (
    "context_level_",
    "base_log_volatility",
    "base_volatility_trend",
    "regime_probability",
)
_FEWEST_STEPS = 10  # an epoch, so that a short series is not left untrained
_LONG_SEQUENCE = 256
_BARS_A_PASS = 8192


def fit(data: Dataset, settings: Settings) -> Trained:
    return fit_replicas(data.thinned(settings.max_rows), settings)


def refit(data: Dataset, trained: Trained) -> Trained:
    settings = Settings(**trained.settings)
    return fit_replicas(data.thinned(settings.max_rows), settings, trained)


def load(trained: Trained) -> Predictor:
    ensemble = Ensemble(trained)
    return Predictor(ensemble.predict, ensemble.history)


def fit_replicas(data: Dataset, settings: Settings, start: Trained | None = None) -> Trained:
    """The ESN, then `replicas` networks from different seeds, which forecast as one mixture."""
    training = data.rows("train")
    classes = data.bars["asset_class"].gather(training).unique().sort().to_list()
    layout = {
        "inputs": len(data.names),
        "indicators": [i for i, name in enumerate(data.names) if name.startswith(_INDICATORS)],
        "classes": start.state["classes"] if start else classes,
        "horizons": data.horizons,
    }
    esn = fit_esn(data, settings) if "esn" in settings.members else None
    run = partial(_fit_replica, data, _columns(data, esn, layout), layout, settings, start)
    replicas = list(parallel_map(run, range(settings.replicas)))
    parts = {str(k): replica.weights for k, replica in enumerate(replicas)}
    weights = nested(parts | {"esn": esn.weights() if esn else {}})
    state = layout | replicas[0].state
    state["epoch"] = round(float(np.mean([replica.state["epoch"] for replica in replicas])))
    state["drift"] = np.clip(anchored_targets(data, settings)[training], -5, 5).mean(0).tolist()
    return Trained(settings.model_dump(mode="json"), state, weights, replicas[0].tables)


class Ensemble:
    """A trained HyperFlow, ready to forecast."""

    def __init__(self, trained: Trained) -> None:
        self.state, self.settings = trained.state, Settings(**trained.settings)
        build, esn = partial(_build, self.state, self.settings), part_of(trained.weights, "esn")
        self.networks = [
            restore(build, part_of(trained.weights, k)) for k in range(self.settings.replicas)
        ]
        self.esn = EchoStateNetwork.restore(esn) if esn else None
        self.history = max(self.networks[0].history, self.esn.history if self.esn else 1)

    def outputs(self, data: Dataset, rows: Rows) -> Iterator[Output]:
        """For successive stretches of `rows`: mixtures and log weights, [rows, replica, member]."""
        history = self.networks[0].history
        steps, ends, place = _cover(data, rows)
        windows = Windows(_columns(data, self.esn, self.state), data.starts, history + steps - 1)
        size = max(_BARS_A_PASS // (history + steps), 1)
        for first in range(0, len(ends), size):
            wanted = slice(*np.searchsorted(place, [first * steps, (first + size) * steps]))
            keep = place[wanted] - first * steps
            with one_thread(), torch.inference_mode():
                sequence = windows[ends[first : first + size]]
                each = [network(sequence)[:2] for network in self.networks]
                mixtures, log_weight = (
                    torch.stack(part, dim=2).flatten(0, 1)[keep] for part in zip(*each, strict=True)
                )
            yield Output(mixtures, log_weight, 0.0)

    def predict(self, data: Dataset, rows: Rows) -> list[Prediction]:
        scales, parts, done = anchor_scales(data, self.settings)[rows], [], 0
        for output in self.outputs(data, rows):
            parts.append(self._summarise(output, scales[done : done + len(output.mixtures)]))
            done += len(output.mixtures)
        return [joined(each) for each in zip(*parts, strict=True)]

    def _summarise(self, output: Output, scales: np.ndarray) -> list[Prediction]:
        with one_thread():
            mixtures = output.mixtures.cpu().double().flatten(1, 2).movedim(2, 0)
            parameters = [x.numpy() for x in unpack(mixtures)]  # [horizons, rows, experts, parts]
            member = output.log_weight.cpu().double().softmax(-1).numpy() / len(self.networks)
        shares = zip(self.settings.members, member.sum(axis=1).T, strict=True)
        details, predictions = {f"weight_{name}": share for name, share in shares}, []
        for k, (log_part, mean, deviation) in enumerate(zip(*parameters, strict=True)):
            weight, scale = np.exp(log_part) * member.reshape(len(member), -1, 1), scales[:, k]
            if (kept := self.settings.signal_share) is not None:
                signal = (weight * mean).sum(axis=(1, 2), keepdims=True) - self.state["drift"][k]
                mean = mean - (1 - kept) * signal
            mixture = weight, mean * scale[:, None, None], deviation * scale[:, None, None]
            summary = summarise(*(x.reshape(len(x), -1) for x in mixture))
            predictions.append(replace(summary, details=variances(*mixture) | details))
        return predictions


class SequenceTask:
    def __init__(
        self, data: Dataset, columns: np.ndarray, history: int, settings: Settings
    ) -> None:
        self.data, self.settings, self.steps = data, settings, settings.sequence
        self.training = data.rows("train")
        validation = data.rows("validation")
        self.inputs = Windows(columns, data.starts, history + self.steps - 1)
        weights = [loss_weights(data, part) for part in ("train", "validation")]
        labels = np.hstack([anchored_targets(data, settings), *weights])
        self.labels = Windows(labels, data.starts, self.steps)
        ends = _tile(data, validation, self.steps, 0)[0]
        self.validation = ends[:: len(validation) // settings.windows_per_epoch + 1]

    def batches(self, rng: np.random.Generator) -> list[Rows]:
        ends = rng.permutation(
            _tile(self.data, self.training, self.steps, int(rng.integers(self.steps)))[0]
        )
        drawn = ends[: max(self.settings.windows_per_epoch // self.steps, 1)]
        size = min(self.settings.batch_size, len(self.training) // _FEWEST_STEPS)
        return split_batches(drawn, max(size // self.steps, 1))

    def _total(self, network: HyperFlow, ends: Rows, column: int) -> Tensor:
        """The weighted loss of the training (1) or validation (2) bars, and their weight."""
        labels = self.labels[ends].chunk(3, dim=-1)
        loss = network.loss(network(self.inputs[ends]), labels[0])
        return torch.stack([(loss * labels[column]).sum(), labels[column].sum()])

    def loss(self, network: HyperFlow, ends: Rows) -> Tensor:
        total, count = self._total(network, ends, 1)
        return total / count.detach()

    def validate(self, network: HyperFlow) -> float | None:
        if not len(self.validation):
            return None
        batches = split_batches(self.validation, max(_BARS_A_PASS // 4 // self.steps, 1))
        total, count = torch.stack([self._total(network, ends, 2) for ends in batches]).sum(0)
        return (total / count).item()


def _fit_replica(
    data: Dataset,
    columns: np.ndarray,
    layout: dict[str, Any],
    settings: Settings,
    start: Trained | None,
    replica: int,
) -> Trained:
    build = partial(_build, layout, settings)
    task = SequenceTask(data, columns, build().history, settings)
    seeded = settings.changed(seed=(settings.seed + 7919 * replica) % 2**31)
    own = replace(start, weights=part_of(start.weights, replica)) if start else None
    return train(build, task, seeded, start=own).trained(settings)


def _build(layout: dict[str, Any], settings: Settings) -> HyperFlow:
    sizes = layout["inputs"], layout["indicators"], len(layout["classes"]), layout["horizons"]
    return HyperFlow(*sizes, settings)


def _columns(data: Dataset, esn: EchoStateNetwork | None, layout: dict[str, Any]) -> np.ndarray:
    """The inputs, then `SIDE_COLUMNS`."""
    side = np.zeros((len(data), len(SIDE_COLUMNS)), dtype=np.float32)
    if esn:
        side[:, :2] = esn(data)
    for column, name in ((2, "regime_state"), (3, "regime_change")):
        if name in data.names:  # Flags, which scaling has moved to either side of zero.
            side[:, column] = data.inputs[:, data.names.index(name)] > 0
    known = {name: number for number, name in enumerate(layout["classes"], 1)}
    numbers = [known.get(data.bars["asset_class"][start], 0) for start in data.starts.tolist()]
    side[:, 4] = np.repeat(numbers, np.diff(data.starts, append=len(data)))
    return np.hstack([data.inputs, side])


def _tile(data: Dataset, rows: Rows, steps: int, offset: int) -> tuple[Rows, Rows]:
    """The last rows of sequences of `steps` bars that hold `rows`, and each row's sequence."""
    run = np.searchsorted(data.starts, rows, side="right") - 1
    last = np.append(data.starts[1:], len(data))[run] - 1
    end = np.minimum(rows + (last + offset - rows) % steps, last)
    return np.unique(end, return_inverse=True)


def _cover(data: Dataset, rows: Rows) -> tuple[int, Rows, Rows]:
    """Steps a sequence, the sequences' last rows, and each row's place in their outputs."""
    steps = 1 if len(rows) <= len(data.starts) else _LONG_SEQUENCE
    ends, sequence = (rows, np.arange(len(rows))) if steps == 1 else _tile(data, rows, steps, 0)
    return steps, ends, (sequence + 1) * steps - 1 - (ends[sequence] - rows)
