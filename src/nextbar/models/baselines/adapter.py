"""neuralforecast's networks and losses, on nextbar's rows and in its training loop.

The library's own `fit` splits by row counts and learns each series' next values. Here the split
is by instants and the target is one scaled return over any horizon, so each network is built for
one step and that step is trained on the target. No trainer, logger or Ray process starts.
"""

import logging
import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor, nn
from torch.nn.utils import parametrize

from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS
from nextbar.data.panel import BASE
from nextbar.models.baselines.settings import Adapted
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained
from nextbar.models.nn.point import PointTask, apply
from nextbar.models.nn.training import restore, train

_SERIES = f"{BASE}return"


def library_model(settings: Adapted, exogenous: list[str]) -> Any:
    """The library's model. The inputs are scale-free, so its own scalers stay off."""
    from neuralforecast import models
    from neuralforecast.losses.pytorch import DistributionLoss, MQLoss

    # Each constructor logs its seed.
    logging.getLogger("lightning_fabric.utilities.seed").setLevel(logging.WARNING)
    width, dropout = settings.width, settings.dropout
    sized = {"hidden_size": width, "dropout": dropout}
    stacks = {"stack_types": ["identity"] * 3, "mlp_units": [[4 * width] * 2] * 3}
    patches = {"patch_len": 8, "stride": 4, "n_heads": 4, "linear_hidden_size": 2 * width}
    periods = {"conv_hidden_size": width, "top_k": 3, "num_kernels": 3}
    kinds: dict[str, tuple[Any, dict[str, Any]]] = {
        "informer": (models.Informer, sized),
        "autoformer": (models.Autoformer, sized),
        "fedformer": (models.FEDformer, sized),
        "patchtst": (models.PatchTST, sized | patches | {"revin": False}),
        "tft": (models.TFT, sized),
        "nbeats": (models.NBEATS, stacks),
        "nhits": (models.NHITS, stacks | {"dropout_prob_theta": dropout}),
        "deepar": (models.DeepAR, {"lstm_hidden_size": width, "lstm_dropout": dropout}),
        "timesnet": (models.TimesNet, sized | periods),
        "dlinear": (models.DLinear, {}),
    }
    kind, options = kinds[settings.name]
    loss = DistributionLoss("StudentT") if kind.RECURRENT else MQLoss(quantiles=list(LEVELS))
    return kind(
        h=1,
        input_size=settings.window,
        hist_exog_list=exogenous if kind.EXOGENOUS_HIST else None,
        futr_exog_list=exogenous if kind.EXOGENOUS_FUTR and not kind.EXOGENOUS_HIST else None,
        loss=loss,
        valid_loss=loss,
        scaler_type="identity",
        random_seed=settings.seed,
        **options,
    )


class Network(nn.Module):
    """A library model on windows [batch, steps, inputs]; `series` is the return's column."""

    def __init__(self, names: list[str], settings: Adapted) -> None:
        super().__init__()
        self.series = names.index(_SERIES)
        self.others = [i for i in range(len(names)) if i != self.series]
        self.model = library_model(settings, [names[i] for i in self.others])
        for module in list(self.model.modules()):
            for name, weight in list(module.named_parameters(recurse=False)):
                if weight.is_complex():
                    parametrize.register_parametrization(module, name, _Complex(), unsafe=True)

    def forward(self, x: Tensor) -> Any:
        """What the library's loss reads: quantiles, or a distribution's parameters."""
        series, exogenous = x[..., self.series, None], x[..., self.others]
        batch = {
            "insample_y": series,
            "insample_mask": torch.ones_like(series),
            "hist_exog": exogenous if self.model.hist_exog_list else None,
            # A model that takes only inputs known ahead gets the newest ones carried forward.
            "futr_exog": torch.cat([exogenous, exogenous[:, -1:]], dim=1)
            if self.model.futr_exog_list
            else None,
            "stat_exog": None,
        }
        loss = self.model.loss
        output = loss.domain_map(self.model(batch))
        return loss.scale_decouple(output) if loss.is_distribution_output else output

    def loss(self, x: Tensor, target: Tensor) -> Tensor:
        y = target[:, None, None]
        return self.model.loss(y, self(x), mask=torch.ones_like(y))

    def quantiles(self, x: Tensor) -> Tensor:
        """[batch, len(LEVELS)], unsorted."""
        if not self.model.loss.is_distribution_output:
            return self(x).flatten(1)
        # In closed form: the library samples them, so they would vary with the batch.
        freedom, mean, scale = (part.flatten(1).cpu() for part in self(x))
        return mean + scale * torch.from_numpy(special.stdtrit(freedom.numpy(), LEVELS))


class _Complex(nn.Module):
    """FEDformer's complex weights, held as pairs of reals, which fused optimisers need."""

    def forward(self, real: Tensor, imaginary: Tensor) -> Tensor:
        return torch.complex(real, imaginary)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return weight.real.clone(), weight.imag.clone()


class _Clock:
    """CPU time since the first batch was asked for, against a limit."""

    def __init__(self, limit: float | None) -> None:
        self.limit, self.start = limit or math.inf, math.inf

    def run(self) -> None:
        self.start = min(self.start, time.process_time())

    @property
    def out(self) -> bool:
        return time.process_time() - self.start > self.limit


class _Batches(list[Rows]):
    """An epoch that ends early when time is out."""

    def __init__(self, batches: list[Rows], clock: _Clock) -> None:
        super().__init__(batches)
        self.clock = clock

    def __iter__(self) -> Iterator[Rows]:
        self.clock.run()
        for batch in super().__iter__():
            yield batch
            if self.clock.out:
                return


class _Task(PointTask):
    def __init__(self, data: Dataset, settings: Adapted) -> None:
        super().__init__(data, settings)
        self.clock = _Clock(settings.max_seconds)
        self.cutoffs: list[float] = []

    def batches(self, rng: np.random.Generator) -> list[Rows]:
        return _Batches(super().batches(rng), self.clock)

    def loss(self, network: Any, rows: Rows) -> Tensor:
        return network.loss(self.windows[rows], self.target[rows])

    def validate(self, network: nn.Module) -> float | None:
        loss = super().validate(network)
        if self.clock.out:  # A cutoff that no loss meets ends the training.
            self.cutoffs += [-math.inf] * self.settings.epochs
        return loss


def fit(data: Dataset, settings: Adapted, start: Trained | None = None) -> Trained:
    task, names = _Task(data.thinned(settings.max_rows), settings), list(data.names)
    fitted = train(partial(Network, names, settings), task, settings, task.cutoffs, start)
    return fitted.trained(settings, names=names)


def refit(data: Dataset, trained: Trained) -> Trained:
    return fit(data, Adapted(**trained.settings), trained)


def load(trained: Trained) -> Predictor:
    settings = Adapted(**trained.settings)
    network = restore(partial(Network, trained.state["names"], settings), trained.weights)

    def quantiles(x: Tensor) -> Tensor:
        # TimesNet picks its periods from the batch's mean spectrum, which later rows would enter.
        if settings.name == "timesnet":
            return torch.cat([network.quantiles(row) for row in x.split(1)])
        # Informer samples its keys also when it forecasts: every batch gets the same sample.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(settings.seed)
            return network.quantiles(x)

    def predict(data: Dataset, rows: Rows) -> Prediction:
        spread = Distribution(apply(quantiles, settings.window, data, rows))
        return Prediction(spread.median, spread)

    return Predictor(predict, settings.window)
