"""Contenders take turns, so that a drift of the machine's speed falls on all alike."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Standing:
    """A contender tries each worker count once, and then repeats the best."""

    counts: Sequence[int]
    rates: dict[int, list[float]] = field(default_factory=dict)  # by worker count

    @property
    def best(self) -> int:
        return max(self.rates, key=lambda workers: self.rates[workers][0])

    def turns_left(self, repeats: int) -> int:
        return len(self.counts) + repeats - 1 - sum(map(len, self.rates.values()))

    def next_count(self) -> int:
        untried = [workers for workers in self.counts if workers not in self.rates]
        return untried[0] if untried else self.best

    def result(self) -> dict[str, Any]:
        rates = self.rates[self.best]
        sweep = {workers: tried[0] for workers, tried in self.rates.items()}
        return {"median": statistics.median(rates), "repeats": rates, "workers": self.best, "sweep": sweep}


def take_turns(
    standings: Mapping[str, Standing], repeats: int, measure: Callable[[str, int], float | None]
) -> None:
    """`measure` gives a contender's rate at a worker count, or None, which ends its turns."""
    running = dict(standings)
    rounds = max((standing.turns_left(repeats) for standing in running.values()), default=0)
    for left in range(rounds, 0, -1):
        # Those with fewer counts to try join later, so that everyone's repeats fall in the same rounds.
        for name, standing in list(running.items()):
            if standing.turns_left(repeats) == left:
                workers = standing.next_count()
                if (rate := measure(name, workers)) is None:
                    del running[name]
                else:
                    standing.rates.setdefault(workers, []).append(rate)
