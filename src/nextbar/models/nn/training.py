"""The one training loop."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.adamw import adamw
from torch.optim.swa_utils import get_ema_multi_avg_fn

from nextbar.core.progress import remark, track
from nextbar.models.common.model import DivergedError, Trained
from nextbar.models.nn.device import device, repeatable
from nextbar.models.nn.settings import TrainingSettings

N = TypeVar("N", bound=nn.Module)
_OPTIMIZERS = {name.lower(): name for name in torch.optim.__all__}
_ADAMS = {"adam": adam, "adamw": adamw}
_LONGEST_AVERAGE = 200  # steps
# A refit goes on from the first fit for this share of its epochs, at this share of its rate.
_REFIT_EPOCHS, _REFIT_RATE = 0.3, 0.5


class Task(Protocol):
    """What a network is trained on."""

    training: np.ndarray  # the rows

    def batches(self, rng: np.random.Generator) -> Sequence[Any]:
        """One epoch's batches."""

    def loss(self, network: Any, batch: Any) -> Tensor: ...

    def validate(self, network: Any) -> float | None:
        """The loss on validation rows, or None if there are none."""


@dataclass(frozen=True)
class Fit(Generic[N]):
    network: N
    epoch: int
    curve: list[tuple[int, float, float | None]]

    def trained(self, settings: TrainingSettings, **state: Any) -> Trained:
        weights = {name: value.cpu().numpy() for name, value in self.network.state_dict().items()}
        schema = {"epoch": pl.Int64, "train_loss": pl.Float64, "validation_loss": pl.Float64}
        curve = pl.DataFrame(self.curve, schema=schema, orient="row")
        state |= {"epoch": self.epoch, "loss": self.curve[self.epoch - 1][2]}
        return Trained(settings.model_dump(mode="json"), state, weights, {"curve": curve})


@contextmanager
def one_thread() -> Iterator[None]:
    """Torch's sums depend on its thread count, so every fit and forecast uses one."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with repeatable():
            yield
    finally:
        torch.set_num_threads(threads)


def restore(build: Callable[[], N], weights: dict[str, np.ndarray]) -> N:
    with torch.random.fork_rng([]):
        network = build()
    _load(network, weights)
    return network.to(device()).eval().requires_grad_(False)


def _load(network: nn.Module, weights: dict[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def make_step(network: nn.Module, settings: TrainingSettings) -> Callable[[Tensor], None]:
    """A function that takes one clipped optimiser step down a loss."""
    parameters = list(network.parameters())
    update = (_adam if settings.optimizer in _ADAMS else _optimizer)(parameters, settings)

    def step(loss: Tensor) -> None:
        for parameter in parameters:
            parameter.grad = None
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, settings.clip_norm, foreach=True)
        update()

    return step


def _optimizer(parameters: list[nn.Parameter], settings: TrainingSettings) -> Callable[[], Any]:
    decay = {} if settings.optimizer == "rprop" else {"weight_decay": settings.weight_decay}
    make = getattr(torch.optim, _OPTIMIZERS[settings.optimizer])
    return make(parameters, lr=settings.learning_rate, foreach=True, **decay).step


def _adam(parameters: list[nn.Parameter], settings: TrainingSettings) -> Callable[[], Any]:
    """By torch's functional form. Its classes import its compiler, at a second for each process."""
    states = [(x, torch.zeros_like(x), torch.zeros_like(x), x.new_zeros(())) for x in parameters]
    options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "fused": True}
    options |= {"amsgrad": False, "maximize": False}
    options |= {"lr": settings.learning_rate, "weight_decay": settings.weight_decay}
    function: Any = _ADAMS[settings.optimizer]

    @torch.no_grad()
    def update() -> None:
        moved = ((x, x.grad, *state) for x, *state in states if x.grad is not None)
        values, gradients, means, squares, steps = map(list, zip(*moved, strict=True))
        function(values, gradients, means, squares, [], steps, **options)

    return update


def train(
    build: Callable[[], N],
    task: Task,
    settings: TrainingSettings,
    cutoffs: Sequence[float] = (),
    start: Trained | None = None,
) -> Fit[N]:
    """Train until the validation loss has not improved for `patience` epochs.

    What is validated and returned is a moving average of the weights over about an epoch, which
    is steadier than the last step on targets this noisy. A search passes `cutoffs`, a loss for
    each epoch, to give up on a trial that is behind them. A refit passes the first fit as `start`.
    """
    if start:
        epochs = math.ceil(_REFIT_EPOCHS * start.state["epoch"])
        rate = _REFIT_RATE * settings.learning_rate
        settings = settings.model_copy(update={"epochs": epochs, "learning_rate": rate})
    with one_thread(), torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        rng = np.random.default_rng(settings.seed)
        network = build().to(device())
        if start:
            _load(network, start.weights)
        # Moving the copy packs its recurrent weights into one block again, as cuDNN wants them.
        average = copy.deepcopy(network).to(device()).eval().requires_grad_(False)
        step = make_step(network, settings)
        averaged, current = list(average.parameters()), list(network.parameters())
        curve: list[tuple[int, float, float | None]] = []
        best, best_epoch, best_weights = math.inf, 0, {}
        a_pass = len(task.training) / settings.windows_per_epoch  # in epochs
        least = min(settings.least_passes * a_pass, settings.epochs // 2) if a_pass > 1 else 0

        for epoch in track(range(1, settings.epochs + 1), "epoch", settings.epochs):
            batches, losses = task.batches(rng), []
            follow = get_ema_multi_avg_fn(1 - 1 / min(len(batches) / 2 + 1, _LONGEST_AVERAGE))
            for batch in batches:
                step(loss := task.loss(network, batch))
                follow(averaged, current, epoch)
                losses.append(loss.detach())
            for target, source in zip(average.buffers(), network.buffers(), strict=True):
                target.copy_(source)
            with torch.no_grad():
                training, validation = torch.stack(losses).mean().item(), task.validate(average)
            if not math.isfinite(training + (validation or 0)):
                raise DivergedError(
                    f"Training diverged in epoch {epoch}: the loss is not finite. Lower this "
                    f"model's learning_rate (now {settings.learning_rate}) in params.yaml."
                )
            curve.append((epoch, training, validation))
            if validation is not None:
                remark(f"loss {training:.4f}, on validation rows {validation:.4f}")
            if validation is None or validation < best or epoch <= least:
                best_epoch, best_weights = epoch, copy.deepcopy(average.state_dict())
                best = best if validation is None else validation
            if epoch - best_epoch >= settings.patience or (
                epoch <= len(cutoffs) and best > cutoffs[epoch - 1]
            ):
                break
        average.load_state_dict(best_weights)
        return Fit(average, best_epoch, curve)
