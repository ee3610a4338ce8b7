"""What `Loader(rows=...)` takes: rows that are more than one crop of one clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

from .._base.arguments import checked_choice, checked_int, checked_positive, names, refuse_if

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
        refuse_if(not isinstance(self.column, str), f"Groups needs a column's name; got {self.column!r}.")
        object.__setattr__(self, "size", checked_int("The size of Groups", self.size, 1, _LARGEST_GROUP))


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
        columns: The partner's columns, arrays and audio fields to deliver, as `<name>_<column>`, in place of
            its label. Those that follow the audio follow the partner's crop, also under `audio=False`.
        alone: What becomes of a clip that has no other to be its partner. `"drop"` leaves it out, and
            `"self"` makes it its own partner. By default such a clip is an error.
    """

    column: str | None
    seconds: float | None = None
    name: str = "partner"
    columns: Sequence[str] | None = None
    alone: Literal["drop", "self"] | None = None

    def __post_init__(self) -> None:
        refuse_if(
            not isinstance(self.column, str | None),
            f"Partner needs a column's name, or None for any clip; got {self.column!r}.",
        )
        refuse_if(
            not (isinstance(self.name, str) and self.name), f"A Partner needs a name; got {self.name!r}."
        )
        if self.seconds is not None:
            checked_positive("A Partner's seconds", self.seconds)
        checked_choice("A Partner's alone", self.alone, (None, "drop", "self"))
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


@dataclass(frozen=True, init=False)
class Stems(RowKind):
    """Delivers several audio fields of each clip as one tensor, as source separation needs.

    `batch["stems"]` is `[clips, stems, channels, frames]`, all cropped alike, and `batch["audio"]` is their
    sum, also after a transform on `"stems"`. `batch["present"]` is bool `[clips, stems]`, and False where a
    clip lacks the stem, which is then silent. No other audio is read, unless `columns=` names it.

    Args:
        *names: The audio fields, in the order of the tensor's second axis.
        remix: The share of rows that take each stem from another clip, with a crop of its own. The batch
            then lists those clips in `stems_key`, and has only the stored columns that `columns=` names.
    """

    names: tuple[str, ...]
    remix: float

    def __init__(self, *names: str, remix: float = 0.0) -> None:
        refuse_if(
            not all(isinstance(name, str) for name in names) or not 0 < len(set(names)) == len(names),
            f'Stems names each audio field once, as in Stems("drums", "vocals"); got {names!r}.',
        )
        refuse_if(
            not (isinstance(remix, Real) and 0 <= float(remix) <= 1),
            f"remix is the share of rows that are remixed, from 0 to 1; got {remix!r}.",
        )
        vars(self).update(names=names, remix=float(remix))


@dataclass(frozen=True)
class Sequences(RowKind):
    """Keeps the clips that share a value together, whole and in order, such as the turns of a dialogue.

    Each clip is still a row. Sequence `i` has the rows from `batch["sequence_offsets"][i]` up to the next
    offset. It is planned as one item: `batch_size` and `num_samples` count sequences, a budget counts the sum
    of a sequence's lengths, and its clips share one speed. A damaged clip costs its whole sequence.

    Args:
        column: The column whose value the clips of a sequence share, within one dataset. A clip that has no
            value is a sequence by itself.
        order: The column of numbers by which a sequence's clips are ordered.
    """

    column: str
    order: str

    def __post_init__(self) -> None:
        refuse_if(
            not (isinstance(self.column, str) and isinstance(self.order, str)),
            f'Sequences takes names of columns, as in Sequences("dialogue", order="turn"); got {self!r}.',
        )


class Rows(NamedTuple):
    """The argument `rows=`, sorted by kind."""

    groups: Groups | None = None
    packed: bool = False
    partners: tuple[Partner, ...] = ()
    others: tuple[RowKind, ...] = ()  # Kinds that do not concern the plan.
    stems: Stems | None = None
    sequences: Sequences | None = None

    @classmethod
    def checked(cls, rows: Any) -> "Rows":
        kinds = list(rows) if isinstance(rows, list | tuple) else [] if rows is None else [rows]
        refuse_if(
            not all(isinstance(kind, RowKind) for kind in kinds),
            "rows takes Views(...), Groups(...), Partner(...), Packed(), Sequences(...), Stems(...) or a "
            f"list of them; got {rows!r}.",
        )
        partners = tuple(kind for kind in kinds if isinstance(kind, Partner))
        names = [kind.name if isinstance(kind, Partner) else type(kind) for kind in kinds]
        refuse_if(
            len(set(names)) < len(names),
            f"rows takes each kind once, and Partners with different names; got {rows!r}.",
        )
        return cls(
            next((kind for kind in kinds if isinstance(kind, Groups)), None),
            any(isinstance(kind, Packed) for kind in kinds),
            partners,
            tuple(
                kind for kind in kinds if not isinstance(kind, Groups | Packed | Partner | Stems | Sequences)
            ),
            next((kind for kind in kinds if isinstance(kind, Stems)), None),
            next((kind for kind in kinds if isinstance(kind, Sequences)), None),
        )
