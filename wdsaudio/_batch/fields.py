"""Which columns a loader delivers, and what the user declared about them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import checked_choice, checked_int, checked_positive, names, refuse_if
from .._base.errors import DataError, SettingsError
from .._base.frames import EDGE_FRAMES
from .._dataset.columns import Columns, Fielded
from .._dataset.events import EventError
from .._dataset.transcripts import is_transcript
from .column import NUMBER, OBJECT, Entry
from .cropping import Cut, aligned_rows
from .events import EventColumn

# Columns of seconds. Far into a recording, float32 would be off by many frames.
_TIME_COLUMNS = {"offset", "onset", "begin", "start", "end", "start_time", "end_time", "time", "timestamp"}
_MOST_CLASSES = 1 << 16


@dataclass(frozen=True)
class Field:
    """What a column must hold, and how it follows its audio. Give it as `fields={"pitch": Field(...)}`.

    A clip that breaks the declaration is a `DataError` that names its key and the column.

    An array with a `rate` is cropped and repeated with the audio, and cut to a window or segment. Its length
    must agree with the audio's within 3 frames, and it does not go with `speed`.

    A column of `kind="spans"` lists timed events, each as `[start, end, label]` or as a dict with "start",
    "end" (or "duration") and "label" (or "word" or "speaker"). Times are seconds from the start of the stored
    recording. A row gets the events that are heard in it, in the form in which they were stored, with times
    that count from the row's start and follow the window, the crop, repeats and the speed.

    Args:
        shape: The array's shape, such as `(None, 80)`, where None is an axis of any size.
        dtype: A NumPy or torch dtype, or its name. Numbers from a manifest take it, and stored arrays must
            have it already. For spans it is the type of the targets, which is float32 by default.
        rate: Frames a second. For an array it declares that the first axis is time. For spans it asks for
            targets `[frames, classes]` in place of the events, with 1 where an event covers a frame's middle.
        kind: `"array"` for numbers, or `"spans"` for timed events.
        classes: What the targets' last axis holds. A list of labels gives each its place. Otherwise each row
            numbers its labels in the order in which they are first heard, as diarisation needs: a number
            fixes the axis's size, and by default it is the most that a row of the batch has.
    """

    shape: Sequence[int | None] | None = None
    dtype: Any = None
    rate: float | None = None
    kind: Literal["array", "spans"] = "array"
    classes: Sequence[str | int] | int | None = None

    def __post_init__(self) -> None:
        if self.rate is not None:
            checked_positive("A Field's rate", self.rate)
        is_spans = checked_choice("A Field's kind", self.kind, ("array", "spans")) == "spans"
        refuse_if(is_spans and self.shape is not None, "A Field of spans takes no shape. Leave it out.")
        refuse_if(
            not (is_spans and self.rate)
            and (self.classes is not None or (is_spans and self.dtype is not None)),
            'classes, and the dtype of spans, describe frame targets. Say Field(kind="spans", rate=...).',
        )
        if self.classes is not None:
            object.__setattr__(self, "classes", _checked_classes(self.classes))
        try:
            if self.shape is not None:
                object.__setattr__(self, "shape", tuple(self.shape))
            if self.dtype is not None:
                object.__setattr__(self, "dtype", np.dtype(_dtype_name(self.dtype)))
        except TypeError as error:
            raise SettingsError(
                f'A Field takes a shape such as (None, 80) and a dtype such as "float32" ({error}).'
            ) from None


class ImpliedField(Field):
    """A `Field` that comes from the dataset and not from the user, so a clip may lack the column's value."""


def _checked_classes(classes: Any) -> tuple[Any, ...] | int:
    if not isinstance(classes, list | tuple | range | np.ndarray):
        return checked_int("A Field's classes, if not a list of labels,", classes, 1, _MOST_CLASSES)
    refuse_if(
        not all(isinstance(label, str | Integral) for label in classes)
        or not 0 < len(set(classes)) == len(classes),
        f"A Field's classes must list each label once, as text or a whole number; got {classes!r:.200}.",
    )
    return tuple(classes)


def _dtype_name(dtype: Any) -> Any:
    return str(dtype).removeprefix("torch.") if str(dtype).startswith("torch.") else dtype


class Fields:
    """The stored columns that a loader delivers, by their stored names, and the declarations about them."""

    def __init__(
        self,
        columns: Columns,
        wanted: Collection[str] | None,
        declared: Mapping[str, Field],
        sample_rate: int,
        audio: bool = True,
    ) -> None:
        self.columns, self._sample_rate, self._reads_audio = columns, sample_rate, audio
        stored = [*(columns.audio if audio else ()), *columns.arrays, *columns.kinds]
        by_name = columns.by_name(stored)
        chosen = stored if wanted is None else [name for name in names(wanted) if name != "key"]
        # A stored column of that name wins, as it did before the loader could give its own.
        self.gives_speed = "speed" in chosen and "speed" not in by_name
        chosen = [name for name in chosen if name != "speed" or not self.gives_speed]
        for name in [*chosen, *declared]:
            refuse_if(name not in by_name, f"There is no column {name!r}. Choose from {stored}.")
        self._declared = {by_name[name]: field for name, field in declared.items()}
        chosen = ["audio", *(by_name[name] for name in chosen)]
        self.audio = [name for name in columns.audio if audio and name in chosen]
        self.arrays = [name for name in columns.arrays if name in chosen]
        self.values = [name for name in columns.kinds if name in chosen]
        self.names = {name: columns.output_name(name) for name in [*self.audio, *self.arrays, *self.values]}
        for name, field in self._declared.items():
            refuse_if(
                not isinstance(field, Field), f"fields[{name!r}] must be a wdsaudio.Field; got {field!r}."
            )
            refuse_if(name in columns.audio, f"{name!r} is audio, which needs no Field: it is always fitted.")
            refuse_if(field.kind == "spans" and columns.is_class(name), f"{name!r} holds classes, not spans.")
        delivered = {name: field for name, field in self._declared.items() if name in chosen}
        hops = {name: _hop(name, field.rate, sample_rate) for name, field in delivered.items() if field.rate}
        self._spans = {
            name: EventColumn(hops.get(name), field.classes, field.dtype, sample_rate)
            for name, field in delivered.items()
            if field.kind == "spans"
        }
        self._timed = hops  # Columns that come with a row for each so many frames of audio.
        self._hops = {name: hop for name, hop in hops.items() if name not in self._spans}
        step = math.lcm(*(hop.numerator for hop in self._hops.values()))
        # Crops start on a frame of every aligned column, unless that leaves too few starts.
        self.crop_step = step if step <= max([Fraction(sample_rate, 4), *self._hops.values()]) else 1

    def of_partner(self, wanted: Collection[str], is_cut: bool) -> "Fields":
        """Other columns under the same declarations, and with `is_cut` under those that are stored too."""
        stored = self.columns.by_name([*self.columns.arrays, *self.columns.kinds])
        timings = {stored[name]: self.columns.timing(stored[name]) for name in wanted if name in stored}
        implied = {
            name: ImpliedField(kind=own.kind, rate=own.rate)
            for name, own in timings.items()
            if own and is_cut
        }
        return Fields(self.columns, wanted, implied | self._declared, self._sample_rate, self._reads_audio)

    def frame_of(self, name: str) -> tuple[int, ...] | None:
        """An array's shape without its first axis, if all clips have the same."""
        shape = self.columns.shapes[name]
        return tuple(cast(list[int], shape[1:])) if shape and None not in shape[1:] else None

    def sequence_named(self, name: str) -> str | None:
        """The batch's key for a delivered array or list of numbers."""
        stored = self.columns.by_name(self.names).get(name, "")
        is_sequence = stored in self.arrays or self.columns.is_number_list(stored)
        return self.names[stored] if is_sequence and stored not in self._spans else None

    def is_array(self, name: str) -> bool:
        return name in self.columns.arrays

    @property
    def has_classes(self) -> bool:
        return "label" in self.values and self.columns.is_class("label")

    @property
    def aligned(self) -> bool:
        return bool(self._hops)

    @property
    def follows_crops(self) -> bool:
        return bool(self.audio or self._timed or self._spans)

    def entry(self, name: str) -> Entry:
        """The type of a stored array or field in a batch."""
        columns, is_field = self.columns, not self.is_array(name)
        if name in self._timed:
            return Entry(hop=self._timed[name])
        if name in self._spans or (is_field and name not in self._declared and columns.is_plain_list(name)):
            return OBJECT
        if is_field and columns.is_number(name):
            return Entry("time") if name.lower() in _TIME_COLUMNS else NUMBER
        shape = columns.shapes.get(name)
        return Entry("fixed" if shape and None not in shape else "sequence")

    def column(self, name: str, pages: Sequence[Fielded], rows: Sequence[int]) -> list[Any]:
        if name in self._declared and not self.columns.is_class(name):
            return self.columns.stored_values(name, pages, rows)
        return self.columns.values(name, pages, rows)

    def is_small(self, name: str) -> bool:
        """Whether the field's values need neither a check nor much memory, so that many batches' can wait."""
        is_multi_hot = self.columns.is_class(name) and self.columns.multi_hot
        return name not in self._declared and not is_multi_hot

    def is_whole_transcript(self, name: str) -> bool:
        return is_transcript(name) and name not in self._spans and name not in self._timed

    def is_declared(self, name: str) -> bool:
        return name in self._declared

    def fit(self, name: str, value: Any, cut: Cut | None) -> Any:
        """Check a declared column, and cut it as the audio was, if there is any."""
        if name in self._spans:
            try:
                is_lacking = value is None and isinstance(self._declared[name], ImpliedField)
                return self._spans[name].fit([] if is_lacking else value, cut)
            except EventError as problem:
                raise _broken(name, str(problem)) from None
        field = self._declared[name]
        if value is None and isinstance(field, ImpliedField):
            return np.zeros(0, np.float32)
        array = value if isinstance(value, np.ndarray) else _from_json(name, value, field.dtype)
        if field.dtype is not None and array.dtype != field.dtype:
            raise _broken(name, f"has dtype {array.dtype}, not the declared {field.dtype}")
        if field.shape is not None and (
            len(field.shape) != array.ndim
            or any(size not in (None, found) for size, found in zip(field.shape, array.shape, strict=True))
        ):
            raise _broken(name, f"has shape {array.shape}, not the declared {field.shape}")
        if cut is None or name not in self._hops:
            return array
        hop, total = self._hops[name], cut.recording
        if not array.ndim or not len(array) or abs(len(array) - total / hop) > EDGE_FRAMES:
            raise _broken(
                name,
                f"has shape {array.shape}, but at rate={field.rate:g} the audio has "
                f"{round(total / hop)} frames",
            )
        return aligned_rows(array, hop, cut)


def _hop(name: str, rate: float, sample_rate: int) -> Fraction:
    hop = Fraction(sample_rate / rate).limit_denominator(1000)
    refuse_if(
        not hop, f"The rate of {name!r} is {rate:g}, far above the audio's. Give it in frames a second."
    )
    return hop


def _from_json(name: str, value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Numbers in JSON have no width, so they take the declared one if they keep their value."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise _broken(name, "is a list of lists of differing lengths") from None
    if array.dtype.kind not in "biuf":
        raise _broken(name, f"holds {str(value)[:40]!r}, which is not numbers")
    dtype = dtype or (np.dtype(np.float32) if array.dtype.kind == "f" else array.dtype)
    with np.errstate(all="ignore"):
        typed = array.astype(dtype)
    return typed if dtype.kind == "f" or (typed == array).all() else array


def _broken(name: str, problem: str) -> DataError:
    return DataError(f"the field {name!r} {problem}. Correct the data, or the declaration in fields=.")
