"""HyperFlow as a model: trained on sequences with a loss at every bar, not on windows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nextbar.core.parallel import parallel_map
from nextbar.data.levels import LEVELS, SCORED, pinball
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained, joined
from nextbar.models.hyperflow.esn import EchoStateNetwork, fit_esn
from nextbar.models.hyperflow.members import unpack
from nextbar.models.hyperflow.mixture import summarise
from nextbar.models.hyperflow.network import SIDE_COLUMNS, HyperFlow, Output
from nextbar.models.hyperflow.settings import Settings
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
_SIGNAL_SHARES = np.linspace(0, 1, 6)


def fit(data: Dataset, settings: Settings) -> Trained:
    data = data.thinned(settings.max_rows)
    return with_signal_share(fit_replicas(data, settings), data)


def load(trained: Trained) -> Predictor:
    ensemble = Ensemble(trained)
    return Predictor(ensemble.predict, ensemble.history)


def fit_replicas(data: Dataset, settings: Settings) -> Trained:
    """The ESN, then `replicas` networks from different seeds, which forecast as one mixture."""
    training = data.rows("train")
    layout = {
        "inputs": len(data.names),
        "indicators": [i for i, name in enumerate(data.names) if name.startswith(_INDICATORS)],
        "classes": data.bars["asset_class"].gather(training).unique().sort().to_list(),
    }
    esn = fit_esn(data, settings) if "esn" in settings.members else None
    run = partial(_fit_replica, data, _columns(data, esn, layout), layout, settings)
    replicas = list(parallel_map(run, range(settings.replicas)))
    parts = {str(k): replica.weights for k, replica in enumerate(replicas)}
    parts["esn"] = esn.weights() if esn else {}
    weights = {f"{part}.{name}": x for part, named in parts.items() for name, x in named.items()}
    state = layout | replicas[0].state
    state["epoch"] = round(float(np.mean([replica.state["epoch"] for replica in replicas])))
    state["drift"] = float(np.clip(data.target[training], -5, 5).mean())
    state["signal_share"] = 1.0
    return Trained(settings.model_dump(mode="json"), state, weights, replicas[0].tables)


def with_signal_share(trained: Trained, data: Dataset) -> Trained:
    """Keep as much of the mean's movement about the usual drift as lowers validation loss."""
    share, limit = trained.settings["signal_share"], trained.settings["windows_per_epoch"]
    if share is None and len(rows := data.rows("validation", limit=limit // 2)):
        full = Ensemble(trained).predict(data, rows)
        assert full.distribution is not None
        signal = (full.point - trained.state["drift"])[:, None]
        quantiles, target = full.distribution.quantiles[:, SCORED], data.target[rows].astype(float)
        losses = [
            pinball(quantiles - (1 - kept) * signal, target, LEVELS[SCORED]).mean()
            for kept in _SIGNAL_SHARES
        ]
        share = float(_SIGNAL_SHARES[np.argmin(losses)])
    return replace(trained, state=trained.state | {"signal_share": 1.0 if share is None else share})


class Ensemble:
    """A trained HyperFlow, ready to forecast."""

    def __init__(self, trained: Trained) -> None:
        def part(prefix: str) -> dict[str, np.ndarray]:
            named = (item for item in trained.weights.items() if item[0].startswith(prefix))
            return {name.removeprefix(prefix): x for name, x in named}

        self.state, self.settings = trained.state, Settings(**trained.settings)
        build = partial(_build, self.state, self.settings)
        self.networks = [restore(build, part(f"{k}.")) for k in range(self.settings.replicas)]
        self.esn = EchoStateNetwork.restore(part("esn.")) if part("esn.") else None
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

    def predict(self, data: Dataset, rows: Rows) -> Prediction:
        return joined([self._summarise(output) for output in self.outputs(data, rows)])

    def _summarise(self, output: Output) -> Prediction:
        with one_thread():
            log_part, mean, deviation = (
                x.flatten(1, 2).cpu().numpy() for x in unpack(output.mixtures.double())
            )
            member = output.log_weight.double().softmax(-1).cpu().numpy() / len(self.networks)
        weight = np.exp(log_part) * member.reshape(len(member), -1, 1)
        signal = (weight * mean).sum(axis=(1, 2), keepdims=True) - self.state["drift"]
        summary = summarise(weight, mean - (1 - self.state["signal_share"]) * signal, deviation)
        shares = zip(self.settings.members, member.sum(axis=1).T, strict=True)
        return replace(summary, details=summary.details | {f"weight_{k}": w for k, w in shares})


class SequenceTask:
    def __init__(
        self, data: Dataset, columns: np.ndarray, history: int, settings: Settings
    ) -> None:
        self.data, self.settings, self.steps = data, settings, settings.sequence
        self.training = data.rows("train")
        validation = data.rows("validation")
        self.inputs = Windows(columns, data.starts, history + self.steps - 1)
        labels = np.zeros((len(data), 3), dtype=np.float32)
        for column, rows in enumerate((self.training, validation), 1):
            labels[rows, 0], labels[rows, column] = data.target[rows], 1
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
        """The summed loss of the marked bars, and their number."""
        labels = self.labels[ends]
        loss, mask = network.loss(network(self.inputs[ends]), labels[..., 0]), labels[..., column]
        return torch.stack([(loss * mask).sum(), mask.sum()])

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
    data: Dataset, columns: np.ndarray, layout: dict[str, Any], settings: Settings, replica: int
) -> Trained:
    build = partial(_build, layout, settings)
    task = SequenceTask(data, columns, build().history, settings)
    seeded = settings.changed(seed=(settings.seed + 7919 * replica) % 2**31)
    return train(build, task, seeded).trained(settings)


def _build(layout: dict[str, Any], settings: Settings) -> HyperFlow:
    return HyperFlow(layout["inputs"], layout["indicators"], len(layout["classes"]), settings)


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
