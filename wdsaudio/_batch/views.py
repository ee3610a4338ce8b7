"""`Views`: several crops of each clip."""

from dataclasses import dataclass

from .._base.arguments import checked_positive, refuse_if
from .._plan.rows import RowKind, Rows
from .fitting import MAX_SECONDS

_MOST_VIEWS = 64


@dataclass(frozen=True, init=False)
class Views(RowKind):
    """Takes several crops of each clip, each at a place of its own, as self-supervised learning needs.

    `batch["views"]` is a list with a tensor [clips, channels, frames] for each view, and `batch["audio"]` is
    the first of them. `views_start` and `views_lengths` are [clips, views]. Other columns follow the first
    view. A clip that is shorter than a view is repeated or padded from its start, as `short` says.

    Args:
        *seconds: The length of each view. They take the place of the loader's `seconds`.
    """

    seconds: tuple[float, ...]

    def __init__(self, *seconds: float) -> None:
        refuse_if(
            not 0 < len(seconds) <= _MOST_VIEWS,
            f"Views takes 1 to {_MOST_VIEWS} lengths in seconds, as in Views(3, 3, 2); got {len(seconds)}.",
        )
        lengths = tuple(checked_positive("A view's seconds", value, MAX_SECONDS) for value in seconds)
        object.__setattr__(self, "seconds", lengths)


def view_seconds(rows: Rows) -> tuple[float, ...]:
    return next((kind.seconds for kind in rows.others if isinstance(kind, Views)), ())
