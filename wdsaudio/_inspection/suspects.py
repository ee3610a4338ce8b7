"""Clips that deserve a listen, found from their records without decoding."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from .clips import Table

SILENT = 10 ** (-60 / 20)
FULL_SCALE = 0.999
_RARE = 0.01
_USUAL_RATES = (8, 11.025, 12, 16, 22.05, 24, 32, 44.1, 48, 88.2, 96, 176.4, 192)


class Suspects(NamedTuple):
    """The clips that meet one rule."""

    title: str
    rule: str
    clips: Table  # The most telling first.
    originals: Table | None = None  # For each duplicate, the first clip with its audio.


def find_suspects(table: Table, rates: Counter[int]) -> list[Suspects]:
    by_peak = table[np.argsort(table["peak"], kind="stable")]
    silent = by_peak[by_peak["peak"] < SILENT]
    clipped = by_peak[by_peak["peak"] >= FULL_SCALE][::-1]
    _, firsts, groups = np.unique(table["digest"], return_index=True, return_inverse=True)
    copies = np.flatnonzero(firsts[groups] != np.arange(len(table)))
    odd = table[np.isin(table["rate"], _odd_rates(rates))]
    return [
        Suspects("Silent", "The peak is under -60 dBFS.", silent),
        Suspects("Clipped", "The peak is at full scale. Peak-normalised audio counts too.", clipped),
        Suspects(
            "Duplicated", "The samples equal another clip's.", table[copies], table[firsts[groups[copies]]]
        ),
        Suspects("Odd rate", "The sample rate is not a standard one, or under 1% of clips have it.", odd),
    ]


def _odd_rates(rates: Counter[int]) -> list[int]:
    """The rate of most clips is never odd: it was chosen."""
    total = rates.total()
    return [
        rate
        for rate, clips in rates.items()
        if clips < _RARE * total or (rate / 1000 not in _USUAL_RATES and 2 * clips <= total)
    ]
