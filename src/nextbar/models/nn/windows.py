"""Trailing windows as views of one tensor."""

import numpy as np
import torch
from torch import Tensor

from nextbar.models.common.dataset import Rows
from nextbar.models.nn.device import device


class Windows:
    """`windows[rows]` is [len(rows), length, columns]: the bars up to and including each row.

    Zeros stand before each run, so no window reaches into another asset. Only the batch that is
    asked for is ever copied.
    """

    def __init__(self, values: np.ndarray, starts: Rows, length: int) -> None:
        run = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(values)))
        self._first = np.arange(len(values)) + run * (length - 1)
        padded = np.zeros((self._first[-1] + length, values.shape[1]), dtype=np.float32)
        padded[self._first + length - 1] = values
        self.view = torch.from_numpy(padded).to(device()).unfold(0, length, 1).transpose(1, 2)

    def __getitem__(self, rows: Rows) -> Tensor:
        return self.view.index_select(0, torch.from_numpy(self._first[rows]).to(self.view.device))


def split_batches(rows: Rows, size: int) -> list[Rows]:
    """Batches of at most `size`, as equal as can be, so that none is a lone row."""
    return np.array_split(rows, max(-(-len(rows) // size), 1))
