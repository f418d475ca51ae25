"""The map between prices and returns.

`unit` is NaN where a bar uses log returns. Where its series has lately been at or below zero it
is the trailing mean absolute price, and a return is the price difference in that unit.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def to_return(price: Floats, close: Floats, unit: Floats) -> Floats:
    """The return from `close` to `price`; a fall through zero has no log, and is simple."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = price / close
        relative = np.where(ratio > 0, np.log(ratio), ratio - 1)
        return np.where(np.isnan(unit), relative, (price - close) / unit)


def to_price(ret: Floats, close: Floats, unit: Floats) -> Floats:
    """The price that lies `ret` away from `close`."""
    return np.where(np.isnan(unit), close * np.exp(np.clip(ret, -50, 50)), close + ret * unit)
