"""The hypernetwork (eqs. 43-51, Algorithm 2): a target network's weights, and the members'."""

import torch
from torch import Tensor, nn

from nextbar.models.hyperflow.members import MEMORY, MakeHead, scan

_CLASS_EMBEDDING = 4
_WEIGHT_LIMIT = 3.0
_DOMINANT = 0.4  # eq. 50's threshold
_NUDGE = 0.1
_ANNEALING_STEPS = 100


class Hypernetwork(nn.Module):
    history = MEMORY

    def __init__(
        self,
        inputs: int,
        head: MakeHead,
        members: int,
        indicators: int,
        classes: int,
        hidden: int,
        depth: int,
        embedding: int,
        adaptation: float,
    ) -> None:
        super().__init__()
        self.regime = nn.Embedding(2, embedding)
        # Class 0 stands for one that training never saw.
        self.asset_class = nn.Embedding(classes + 1, _CLASS_EMBEDDING, padding_idx=0)
        widths = [indicators + embedding + _CLASS_EMBEDDING] + [hidden] * (depth - 1)
        self.encoder = nn.Sequential(
            *(m for w in widths for m in (nn.Linear(w, hidden), nn.Tanh()))
        )
        self.rank = min(hidden // 4, 64)  # eq. 45
        self.sizes = [inputs * self.rank, self.rank, self.rank * hidden, hidden]
        self.generate = nn.Linear(hidden, sum(self.sizes))
        self.gate = nn.Linear(hidden, members + 1)
        self.head = head(hidden)
        self.adaptation = adaptation
        self.steps: Tensor
        self.register_buffer("steps", torch.zeros(()))
        with torch.no_grad():
            # The generated network starts as an ordinary one, the same in every regime.
            self.generate.weight.mul_(0.05)
            v, d, u, _ = self.generate.bias.split(self.sizes)
            v.normal_(0, inputs**-0.5)
            d.fill_(1)
            u.normal_(0, self.rank**-0.5)
            self.gate.weight.zero_()
            self.gate.bias.zero_()

    def condition(self, indicators: Tensor, regime: Tensor, asset_class: Tensor) -> Tensor:
        """Eq. 46's z."""
        return torch.cat([indicators, self.regime(regime), self.asset_class(asset_class)], dim=-1)

    def context(self, z: Tensor, change: Tensor) -> Tensor:
        """The encoded conditions, followed at a rate that doubles when the regime changes."""
        rate = self.adaptation * (1 + change[..., None])
        return scan(1 - rate, rate * self.encoder(z))

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        """Eqs. 44-45: the target network's outputs, with a layer U diag(d) Vᵀ for each bar."""
        generated = self.generate(context).clamp(-_WEIGHT_LIMIT, _WEIGHT_LIMIT)
        v, d, u, bias = generated.split(self.sizes, dim=-1)
        narrow = (v.unflatten(-1, (self.rank, -1)) * x[..., None, :]).sum(-1) * d
        wide = (u.unflatten(-1, (self.rank, -1)) * narrow[..., None]).sum(-2)
        return self.head(nn.functional.silu(wide + bias))

    def tilt(self, context: Tensor) -> Tensor:
        """What is added to the members' log base weights: gated by confidence, and annealed."""
        out = self.gate(context)
        temperature = 1 + torch.exp(-self.steps / _ANNEALING_STEPS)
        return out[..., 1:] * out[..., :1].sigmoid() * (2 / temperature)

    def penalties(self, z: Tensor, log_base: Tensor, log_weight: Tensor) -> Tensor:
        """Eqs. 48-51 for each bar: diversity, stability, sparsity and smoothness."""
        self.steps += 1
        weight = log_weight.exp()
        diversity = (weight * log_weight + (weight - 1 / weight.shape[-1]) ** 2).sum(-1)
        stability = (weight.diff(dim=1, prepend=weight[:, :1]) ** 2).sum(-1)
        sparsity = (weight - _DOMINANT).relu().sum(-1)
        # A difference along a random direction stands in for the Jacobian's norm.
        pair = torch.stack([z, z + _NUDGE * torch.randn_like(z)])
        here, nearby = (log_base + self.tilt(self.encoder(pair))).softmax(-1)
        smoothness = (nearby - here).abs().sum(-1) / _NUDGE
        return torch.stack([diversity, stability, sparsity, smoothness], dim=-1)
