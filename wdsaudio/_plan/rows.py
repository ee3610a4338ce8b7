"""What `Loader(rows=...)` takes: rows that are more than one crop of one clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from .._base.arguments import names, one_of, positive, refuse, whole

_LARGEST_GROUP = 1 << 16


class RowKind:
    """The base of everything that `rows=` takes."""


@dataclass(frozen=True)
class Groups(RowKind):
    """Makes each run of `size` rows share a value, as losses over speakers need.

    Each clip still comes once an epoch, and groups change between epochs. A batch holds different values
    wherever the data allows. A value's last group is completed with repeats of its clips, which
    `batch["filler"]` marks, or is left out under `drop_last=True`. Filler also takes the place of a
    clip that `on_error="skip"` skips.

    Args:
        column: The column whose value a group shares. Every clip must have one.
        size: Rows in a group. `batch_size` must be a multiple of it.
    """

    column: str
    size: int

    def __post_init__(self) -> None:
        refuse(not isinstance(self.column, str), f"Groups needs a column's name; got {self.column!r}.")
        object.__setattr__(self, "size", whole("The size of Groups", self.size, 1, _LARGEST_GROUP))


@dataclass(frozen=True)
class Partner(RowKind):
    """Adds a crop of another clip to each row: a prompt from the same speaker, or a clip to mix with.

    The batch gains `<name>`, `<name>_lengths` and `<name>_key`, and `<name>_label` if it has classes.
    A partner has its row's speed. It never comes from outside the loader's `Dataset`, and does not count as
    that clip's turn in the epoch.

    Args:
        column: The column whose value the partner shares, or None for any clip. Every clip must have one.
        seconds: The length of the partner's crop. By default it is fitted like the row's own audio.
        name: The partner's key in the batch.
        columns: Further columns of the partner, which come as `<name>_<column>`.
        alone: What becomes of a clip that has no other to be its partner. `"drop"` leaves it out, and
            `"self"` makes it its own partner. By default such a clip is an error.
    """

    column: str | None
    seconds: float | None = None
    name: str = "partner"
    columns: Sequence[str] | None = None
    alone: Literal["drop", "self"] | None = None

    def __post_init__(self) -> None:
        refuse(
            not isinstance(self.column, str | None),
            f"Partner needs a column's name, or None for any clip; got {self.column!r}.",
        )
        refuse(not (isinstance(self.name, str) and self.name), f"A Partner needs a name; got {self.name!r}.")
        if self.seconds is not None:
            positive("A Partner's seconds", self.seconds)
        one_of("A Partner's alone", self.alone, (None, "drop", "self"))
        if self.columns is not None:
            object.__setattr__(self, "columns", names(self.columns))


@dataclass(frozen=True)
class Packed(RowKind):
    """Lays a batch's clips end to end in one row, with `cu_seqlens` and `position_ids` to tell them apart.

    `batch_seconds` or `batch_tokens` then limits the sum of the clips' lengths, and nothing is padded.
    The row is `audio`, `[1, channels, frames]`, or under `batch_tokens` the column in `length=`, `[1, tokens,
    ...]`. Clip `i` lies from `cu_seqlens[i]` up to `cu_seqlens[i + 1]`, `position_ids` counts from 0 in each
    clip, and `max_seqlen` is the longest's length. All other columns keep an entry a clip.
    """


class Rows(NamedTuple):
    """The argument `rows=`, sorted by kind."""

    groups: Groups | None = None
    packed: bool = False
    partners: tuple[Partner, ...] = ()
    others: tuple[RowKind, ...] = ()  # Kinds that do not concern the plan.

    @classmethod
    def checked(cls, rows: Any) -> "Rows":
        kinds = list(rows) if isinstance(rows, list | tuple) else [] if rows is None else [rows]
        refuse(
            not all(isinstance(kind, RowKind) for kind in kinds),
            f"rows takes Views(...), Groups(...), Partner(...), Packed() or a list of them; got {rows!r}.",
        )
        partners = tuple(kind for kind in kinds if isinstance(kind, Partner))
        names = [kind.name if isinstance(kind, Partner) else type(kind) for kind in kinds]
        refuse(
            len(set(names)) < len(names),
            f"rows takes each kind once, and Partners with different names; got {rows!r}.",
        )
        return cls(
            next((kind for kind in kinds if isinstance(kind, Groups)), None),
            any(isinstance(kind, Packed) for kind in kinds),
            partners,
            tuple(kind for kind in kinds if not isinstance(kind, Groups | Packed | Partner)),
        )
