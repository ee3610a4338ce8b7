"""Whole numbers of draws in proportion to weights."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .clips import AT_ONCE, bounds_of, holding

_UNIT = 1 << 30  # One draw, in the fixed-point numbers that the fractions are held in.
_GOLDEN = 663_608_943  # Of _UNIT: steps of this size cover a circle most evenly.
_PERIOD = 1 << 16  # Epochs after which the offsets repeat.


class Quotas:
    """Gives each weight the floor or the ceiling of its share, and over the epochs its exact share.

    With 150 draws for 100 equal weights, each gets 1 and every second gets another. Which ones is settled
    by systematic sampling: the shares' fractions are laid end to end, and points one draw apart are put on
    that row. A weight gets an extra draw if a point falls on its fraction. Each epoch shifts the points.

    There may be a weight for every clip, so it works piece by piece and holds 5 bytes for each.
    """

    def __init__(self, total: int, weights: NDArray[np.float64], seed: int) -> None:
        self.total, self._seed = total, seed % _UNIT
        parts, largest = [slice(at, at + AT_ONCE) for at in range(0, len(weights), AT_ONCE)], weights.max()
        scale = total / math.fsum(chain.from_iterable((weights[part] / largest).data for part in parts))
        self.least: NDArray[Any] = np.empty(len(weights), holding(int(scale) + 2))

        def running_fractions() -> Iterator[NDArray[np.float64]]:
            before = 0.0
            for part in parts:
                shares = weights[part] / largest * scale
                # Rounding errors must not put a whole share under its value, nor add up to a draw.
                self.least[part] = shares + min(1e-6, 0.25 / len(weights))
                fractions = np.maximum(shares - self.least[part], 0)
                fractions[0] += before
                yield (sums := np.cumsum(fractions))
                before = sums[-1]

        all_fractions = max(sums[-1] for sums in running_fractions())
        self.extras = total - int(self.least.sum(dtype=np.int64))
        self._fractions, edge = np.zeros(len(weights) if self.extras else 0, np.int32), 0
        for part, sums in zip(parts, running_fractions() if self.extras else (), strict=False):
            edges = np.rint(sums / all_fractions * self.extras * _UNIT).astype(np.int64)
            self._fractions[part], edge = np.diff(edges, prepend=edge), edges[-1]

    @classmethod
    def fixed(cls, quotas: Sequence[int]) -> "Quotas":
        """The same in every epoch."""
        fixed = cls(0, np.ones(1), 0)
        fixed.total, fixed.least = sum(quotas), np.array(quotas)
        return fixed

    @property
    def most(self) -> NDArray[Any]:
        return self.least + (self._fractions > 0) if self.extras else self.least

    def shares(self, numbers: Ints) -> NDArray[np.float64]:
        """The draws of these weights in an average epoch."""
        shares: NDArray[np.float64] = self.least[numbers].astype(np.float64)
        return shares + self._fractions[numbers] / _UNIT if self.extras else shares

    def of(self, epoch: int) -> NDArray[Any]:
        draws, edge = self.least.copy(), self._offsets(epoch % _PERIOD)
        for at in range(0, len(self._fractions), AT_ONCE):
            edges = edge + bounds_of(self._fractions[at : at + AT_ONCE])
            draws[at : at + AT_ONCE] += np.diff(edges // _UNIT).astype(draws.dtype)
            edge = edges[-1]
        return draws

    def before(self, epoch: int) -> NDArray[np.object_]:
        """The draws of all earlier epochs, as Python's integers, which cannot overflow."""
        draws: NDArray[np.object_] = self.least.astype(object) * epoch
        if self.extras:
            periods, rest = divmod(epoch, _PERIOD)
            draws += self._extras_in(rest).astype(object)
            if periods:
                draws += self._extras_in(_PERIOD).astype(object) * periods
        return draws

    def most_extra_cost(self, costs: NDArray[Any]) -> int:
        """The most that the extra draws of any epoch can cost, given what each weight's would."""
        if not self.extras:
            return 0
        # As the points shift, one that crosses an edge leaves one fraction for its neighbour.
        wholes, parts = np.divmod(bounds_of(self._fractions), _UNIT)
        unshifted = int((np.diff(wholes) * costs).sum())
        order = np.argsort(-parts)
        changes = np.cumsum(-np.diff(costs.astype(np.int64), prepend=0, append=0)[order])
        return unshifted + int(changes[np.diff(parts[order], append=-1) != 0].max())

    def _offsets(self, epochs: Any) -> Any:
        return (self._seed + epochs * _GOLDEN) % _UNIT

    def _extras_in(self, epochs: int) -> Ints:
        wholes, parts = np.divmod(bounds_of(self._fractions), _UNIT)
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
