"""The ensemble: members' mixtures, their weights, and the joint loss (eqs. 47 and 55)."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nextbar.models.hyperflow.hypernetwork import Hypernetwork
from nextbar.models.hyperflow.members import DSSM, MDN, TCN
from nextbar.models.hyperflow.settings import LOSS_WEIGHTS, Settings
from nextbar.models.nn.head import MixtureHead, Shortcut, log_density, tempered

# A sequence holds these after the inputs.
SIDE_COLUMNS = ("esn_mean", "esn_size", "regime", "regime_change", "asset_class")


class Output(NamedTuple):
    mixtures: Tensor  # [batch, steps, members, horizons, 3 * components]
    log_weight: Tensor  # [batch, steps, members]
    penalty: Tensor | float  # [batch, steps], in training


class HyperFlow(nn.Module):
    def __init__(
        self, inputs: int, indicators: list[int], classes: int, horizons: int, settings: Settings
    ) -> None:
        super().__init__()
        s, head = settings, partial(MixtureHead, horizons=horizons, settings=settings)
        makers = {
            "esn": lambda: _Readout(horizons, settings),
            "tcn": lambda: TCN(
                inputs,
                head,
                s.tcn_channels,
                s.tcn_kernel,
                s.tcn_layers,
                s.tcn_branches,
                s.tcn_dropout,
            ),
            "mdn": lambda: MDN(inputs, head, s.mdn_hidden, s.mdn_dropout),
            "hyper": lambda: Hypernetwork(
                *(inputs, head, len(s.members), len(indicators), classes),
                *(s.hyper_hidden, s.hyper_depth, s.hyper_embedding, s.hyper_adaptation),
            ),
            "dssm": lambda: DSSM(inputs, head, s.dssm_latent, s.dssm_hidden, s.dssm_beta),
        }
        members: dict[str, Any] = {name: makers[name]() for name in s.members}
        self.members = nn.ModuleDict(members)
        self.shortcut = Shortcut(inputs, horizons, s.components) if s.shortcut else None
        self.history: int = max(member.history for member in members.values())
        self.inputs, self.indicators = inputs, indicators
        shares = torch.tensor([LOSS_WEIGHTS[name] for name in s.members])
        self.dssm_share = LOSS_WEIGHTS["dssm"] / shares.sum().item()
        base = torch.tensor([s.base_weights.get(name, 1 / len(members)) for name in s.members])
        self.shares: Tensor
        self.log_base: Tensor
        self.penalty_weights: Tensor
        self.register_buffer("shares", shares / shares.sum(), persistent=False)
        self.register_buffer("log_base", (base / base.sum()).log(), persistent=False)
        self.register_buffer("penalty_weights", torch.tensor(s.hyper_penalties), persistent=False)

    def forward(self, sequence: Tensor) -> Output:
        """A forecast for every bar of `sequence` that has `history` bars up to it."""
        steps = sequence.shape[1] - self.history + 1
        x, side = sequence[..., : self.inputs], sequence[..., self.inputs :]
        log_weight = self.log_base.expand(len(x), steps, -1)
        mixtures = []
        direct = self.shortcut(x[:, -steps:]) if self.shortcut else 0.0
        penalty: Tensor | float = 0.0
        for member in self.members.values():
            if isinstance(member, _Readout):
                raw = member(side[:, -steps:, :2])
            elif isinstance(member, DSSM):
                raw, bound = member(x, steps)
                if bound is not None:
                    penalty = penalty + self.dssm_share * bound
            elif isinstance(member, Hypernetwork):
                recent = slice(1 - steps - member.history, None)
                regime, change, asset_class = side[:, recent, 2:5].unbind(2)
                z = member.condition(
                    x[:, recent, self.indicators], regime.long(), asset_class.long()
                )
                context = member.context(z, change)
                raw = member(x[:, -steps:], context)
                log_weight = (self.log_base + member.tilt(context)).log_softmax(-1)
                if self.training:
                    terms = member.penalties(z[:, -steps:], self.log_base, log_weight)
                    penalty = penalty + terms @ self.penalty_weights
            else:
                raw = member(x, steps)
            head: Any = getattr(member, "head", member)
            mixtures.append(head.mixture(raw + direct))
        return Output(torch.stack(mixtures, dim=2), log_weight, penalty)

    def loss(self, output: Output, target: Tensor) -> Tensor:
        """The ensemble's loss (eq. 42); in training, plus the members' and the penalties.

        `target` and the result are [batch, steps, horizons].
        """
        members = log_density(output.mixtures, target[:, :, None]).transpose(2, 3)
        ensemble = tempered(-(members + output.log_weight[:, :, None]).logsumexp(-1))
        if not self.training:
            return ensemble
        return (
            ensemble + tempered(-members) @ self.shares + torch.as_tensor(output.penalty)[..., None]
        )


class _Readout(MixtureHead):
    """Turns the ESN's two ridge outputs into a mixture."""

    history = 1

    def __init__(self, horizons: int, settings: Settings) -> None:
        super().__init__(2, horizons, settings)
        with torch.no_grad():
            self.linear.weight.view(horizons, -1, 2)[0, -2:] = torch.diag(torch.tensor([0.7, 1.0]))
