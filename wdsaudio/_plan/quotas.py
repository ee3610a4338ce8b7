"""Whole numbers of draws in proportion to weights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints

_UNIT = 1 << 30  # One draw, on the row of fractions.
_GOLDEN = 663_608_943  # Of _UNIT: steps of this size cover a circle most evenly.
_PERIOD = 1 << 16  # Epochs after which the offsets repeat.


class Quotas:
    """Gives each weight the floor or the ceiling of its share, and over the epochs its exact share.

    With 150 draws for 100 equal weights, each gets 1 and every second gets another. To choose which, the
    shares' fractions are laid end to end, and a comb with one tooth a draw is put over them. A weight gets
    an extra draw where a tooth falls on its fraction, and each epoch shifts the comb.
    """

    def __init__(self, total: int, weights: NDArray[np.float64], seed: int) -> None:
        self.total, self._seed = total, seed % _UNIT
        scaled = weights / weights.max()
        shares = scaled * (total / math.fsum(scaled.data))
        # Rounding errors must not put a whole share under its value, nor add up to a draw.
        self.least: Ints = (shares + min(1e-6, 0.25 / len(shares))).astype(np.int64)
        self.extras = total - int(self.least.sum())
        self._edges = np.zeros(len(shares) + 1 if self.extras else 0, np.int64)
        if self.extras:
            sums = np.cumsum(np.maximum(shares - self.least, 0))
            self._edges[1:] = np.rint(sums / sums[-1] * self.extras * _UNIT)

    @classmethod
    def fixed(cls, quotas: Sequence[int]) -> "Quotas":
        """The same in every epoch."""
        fixed = cls(0, np.ones(1), 0)
        fixed.total, fixed.least = sum(quotas), np.array(quotas)
        return fixed

    @property
    def most(self) -> Ints:
        return self.least + (np.diff(self._edges) > 0) if self.extras else self.least

    def of(self, epoch: int) -> Ints:
        if not self.extras:
            return self.least
        teeth: Ints = (self._edges + self._offsets(epoch % _PERIOD)) // _UNIT
        return self.least + np.diff(teeth)

    def before(self, epoch: int) -> NDArray[np.object_]:
        """The draws of all earlier epochs, as Python's integers, which cannot overflow."""
        draws: NDArray[np.object_] = self.least.astype(object) * epoch
        if self.extras:
            periods, rest = divmod(epoch, _PERIOD)
            draws += self._extras_in(rest).astype(object)
            if periods:
                draws += self._extras_in(_PERIOD).astype(object) * periods
        return draws

    def dearest_extras(self, costs: NDArray[Any]) -> int:
        """The most that the extra draws of any epoch can cost, given what each weight's would."""
        if not self.extras:
            return 0
        # As the comb shifts, a tooth that crosses an edge leaves one fraction for its neighbour.
        wholes, parts = np.divmod(self._edges, _UNIT)
        unshifted = int((np.diff(wholes) * costs).sum())
        order = np.argsort(-parts)
        changes = np.cumsum(-np.diff(costs.astype(np.int64), prepend=0, append=0)[order])
        return unshifted + int(changes[np.diff(parts[order], append=-1) != 0].max())

    def _offsets(self, epochs: Any) -> Any:
        return (self._seed + epochs * _GOLDEN) % _UNIT

    def _extras_in(self, epochs: int) -> Ints:
        wholes, parts = np.divmod(self._edges, _UNIT)
        short = np.searchsorted(np.sort(self._offsets(np.arange(epochs))), _UNIT - parts)
        extras: Ints = np.diff(wholes * epochs - short)
        return extras


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers in proportion to the weights that add up to `total`, by largest remainder."""
    ratios = [float(weight).as_integer_ratio() for weight in weights]
    scale = max(denominator for _, denominator in ratios)  # All are powers of two.
    exact = [numerator * (scale // denominator) for numerator, denominator in ratios]
    whole = sum(exact)
    quotas = [total * weight // whole for weight in exact]
    by_remainder = sorted(range(len(exact)), key=lambda number: -(total * exact[number] % whole))
    for number in by_remainder[: total - sum(quotas)]:
        quotas[number] += 1
    return quotas
