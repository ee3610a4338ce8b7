"""`Layout`: what a loader's batches hold. It is made once, and says each column's type and its source.

`Collate`'s options, `Field` and the kinds of row only add entries here, or change them.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import repeat
from typing import Any, Literal, NamedTuple

from .._base.arguments import refuse_if
from .._base.frames import round_up
from .._dataset.columns import OWN_KEYS
from .._plan.rows import Partner, Rows, Stems
from .batch import PACKED_KEYS, lengths_key
from .collate import Joining
from .column import AUDIO, NUMBER, OBJECT, Entry
from .fields import Fields
from .fitting import Fitting, to_frames
from .views import view_seconds


class Crop(NamedTuple):
    """One stretch that every row takes of one of its clips. The first is the row's own."""

    name: str  # Seeds its draws.
    role: int = 0  # Which clip: 0 for the row's own, and then each of the plan's partners.
    frames: int | None = None  # None follows the loader's settings.
    step: int = 1  # It starts on a multiple of this.
    within: str | None = None  # The stored column of events that places it.
    is_stem: bool = False  # It is the row's own crop wherever its clip is the row's own.


class ColumnSource(NamedTuple):
    """Where a column's values come from."""

    origin: Literal["audio", "array", "field", "dataset", "loader", "sum"]
    name: str  # The stored name; for the loader's own columns, which of them it is.
    crops: tuple[int, ...] = (0,)  # The crop that it follows: one, or one for each view or stem.
    stems: tuple[str, ...] = ()

    @property
    def parts(self) -> list[tuple[int, str]]:
        """Each crop, with the stored audio or array that it is taken from."""
        return list(zip(self.crops, self.stems or repeat(self.name), strict=False))


class Layout:
    """The columns of a loader's batches, in their order, and the crops that they follow.

    `named` is `columns=` as the user gave it, and `main_names` are what the datasets' manifests called their
    main audio. `packed` is the column that `Packed` lays end to end. `constants` has, for some further
    columns, a value for each named source.
    """

    def __init__(
        self,
        fields: Fields,
        fitting: Fitting,
        rows: Rows,
        joining: Joining,
        *,
        named: Collection[str],
        main_names: Collection[str],
        packed: str | None,
        datasets: int,
        constants: Mapping[str, Sequence[Any]],
    ) -> None:
        self.fields, self.fitting, self.constants = fields, fitting, constants
        self._main_names, self._audio_names = (
            main_names,
            list(dict.fromkeys([*fields.columns.audio, *main_names])),
        )
        self.role_fields = [fields]  # What is delivered of the clips in each role.
        self.entries: dict[str, Entry] = {}
        self.sources: dict[str, ColumnSource] = {}
        self._taken = {*fields.names.values(), *map(lengths_key, fields.names.values())}
        self._within = fitting.within and self._events_column(fitting.within)
        self.crops = [Crop("audio", step=fields.crop_step, within=self._within)]

        audio, stored = fields.audio, [*fields.values, *fields.arrays]
        if rows.stems:
            audio = [name for name in audio[1:] if name in named]
            stored = [
                name for name in stored if not rows.stems.remix or {name, fields.names[name]} & {*named}
            ]
        own_audio = [*["audio", "stems"] * bool(rows.stems), *map(fields.names.__getitem__, audio)]
        self.packed = own_audio if packed == "audio" else [packed] if packed else []
        self.joining = joining._replace(packed=tuple(self.packed))
        self.has_views = bool(seconds := view_seconds(rows))
        views = (0, *(self._crop(f"views[{at}]", 0, length) for at, length in enumerate(seconds) if at))
        self.has_stems = bool(rows.stems)
        if rows.stems:
            self._add("audio", AUDIO, ColumnSource("sum", "stems"))
        for name in audio:
            entry = AUDIO._replace(shows_lengths=name == "audio")
            self._add(
                fields.names[name], entry, ColumnSource("audio", name, views if name == "audio" else (0,))
            )
        self._add_own_columns(datasets)
        if self.has_views:
            self._claim("views", "views_start", "views_lengths")
            self._add("views_start", NUMBER, ColumnSource("loader", "views_start", views))
        for partner in rows.partners:
            self._add_partner(partner)
        if rows.stems:
            self._add_stems(rows.stems)
        for name in stored:
            self._add(fields.names[name], fields.entry(name), self._stored(name, 0))
        self._claim(*PACKED_KEYS if packed else (), *["sequence_offsets"] * bool(rows.sequences))
        refuse_if(
            self._within
            and not (fitting.frames or fitting.max_frames or any(crop.frames for crop in self.crops)),
            "crop=Within(...) places crops, and this loader takes none. Give it seconds or max_seconds.",
        )

    def role(self, source: ColumnSource) -> int:
        return self.crops[source.crops[0]].role

    def fields_of(self, source: ColumnSource) -> Fields:
        return self.role_fields[self.role(source)]

    def members(self, role: int | None = None) -> list[str]:
        """The stored audio and arrays that are read, of the clips in one role or in all."""
        parts = (
            part for each in self.sources.values() if each.origin in ("audio", "array") for part in each.parts
        )
        return list(dict.fromkeys(name for crop, name in parts if role in (None, self.crops[crop].role)))

    def stored_fields(self) -> list[str]:
        delivered = (source.name for source in self.sources.values() if source.origin == "field")
        return list(dict.fromkeys([*delivered, *(crop.within for crop in self.crops if crop.within)]))

    def _add_own_columns(self, datasets: int) -> None:
        for name in ("start", "source_lengths") if self.fields.audio else ():
            self._add(name, NUMBER, ColumnSource("loader", name))
        self._add("key", OBJECT, ColumnSource("loader", "key"))
        for name in ["filler", *["source_index"] * (datasets > 1), *["speed"] * self.fields.gives_speed]:
            self._add(name, NUMBER, ColumnSource("loader", name))
        for name, values in self.constants.items():
            is_number = all(isinstance(value, int | float) for value in values)
            self._add(name, NUMBER if is_number else OBJECT, ColumnSource("dataset", name))

    def _add_partner(self, partner: Partner) -> None:
        name, fitting = partner.name, self.fitting
        wanted = ["label"] * self.fields.has_classes if partner.columns is None else partner.columns
        fields = self.fields.of_partner(wanted, bool(partner.seconds or fitting.frames or fitting.max_frames))
        refuse_if(
            partner.seconds and not fields.follows_crops,
            f"The seconds of {name!r} would crop nothing, since this loader reads no audio. Leave them out, "
            "or name a column in Partner(columns=...) and declare its rate in a Field.",
        )
        for text in filter(fields.is_whole_transcript, fields.values) if fields.follows_crops else ():
            refuse_if(
                partner.seconds or fitting.frames,
                f"The {text!r} of {name!r} would not match its crop. Load whole clips, without seconds, or "
                "leave it out of Partner(columns=...).",
            )
        crop = self._crop(name, len(self.role_fields), partner.seconds, fields.crop_step)
        self.role_fields.append(fields)
        self._claim(name, lengths_key(name), f"{name}_key")
        if fields.audio:
            self._add(name, AUDIO, ColumnSource("audio", "audio", (crop,)))
        self._add(f"{name}_key", OBJECT, ColumnSource("loader", "key", (crop,)))
        for stored in (*fields.audio[1:], *fields.values, *fields.arrays):
            self._claim(key := f"{name}_{fields.names[stored]}", lengths_key(key))
            if stored in fields.audio:
                self._add(key, AUDIO, ColumnSource("audio", stored, (crop,)))
            else:
                entry = fields.entry(stored)._replace(frames=self.crops[crop].frames)
                self._add(key, entry, self._stored(stored, crop))

    def _add_stems(self, stems: Stems) -> None:
        known = self._audio_names
        for name in stems.names:
            refuse_if(
                name not in known, f"Stems names {name!r}, which is no audio field. Choose from {known}."
            )
        crops = [0] * len(stems.names)
        for at, name in enumerate(stems.names if stems.remix else ()):
            role, crops[at] = len(self.role_fields), len(self.crops)
            self.crops.append(Crop(f"stem {name}", role, within=self._events_of_stem(name), is_stem=True))
            self.role_fields.append(self.fields)
        source = ColumnSource("audio", "stems", tuple(crops), stems.names)
        self._claim("stems", "present", "stems_key")
        self._add("stems", AUDIO._replace(shows_lengths=False), source)
        self._add("present", NUMBER, source._replace(origin="loader", name="present"))
        if stems.remix:
            self._add("stems_key", OBJECT, source._replace(origin="loader", name="stems_key"))

    def _events_column(self, name: str) -> str:
        stored = self.fields.columns.by_name(self.fields.columns.kinds)
        stored = {f"{main}_{key}": own for main in self._main_names for key, own in stored.items()} | stored
        refuse_if(name not in stored, f"Within needs a column of timed events, and there is no {name!r}.")
        return stored[name]

    def _events_of_stem(self, stem: str) -> str | None:
        """`measure` names a field's events "vocals_active", and those of the main audio "active"."""
        columns = self.fields.columns
        if self._within is None:
            return None
        kind = min((self._within.removeprefix(f"{name}_") for name in self._audio_names), key=len)
        own = f"{stem}_{kind}" if stem in columns.audio[1:] else kind
        return own if own in columns.kinds else self._within

    def _stored(self, name: str, crop: int) -> ColumnSource:
        return ColumnSource("array" if self.fields.is_array(name) else "field", name, (crop,))

    def _crop(self, name: str, role: int, seconds: float | None, step: int = 1) -> int:
        fitting, frames = self.fitting, None
        if seconds is not None:
            exact = to_frames(f"The seconds of {name}", seconds, fitting.sample_rate)
            frames = round_up(exact, fitting.multiple)
        self.crops.append(Crop(name, role, frames, step, self._within))
        return len(self.crops) - 1

    def _add(self, key: str, entry: Entry, source: ColumnSource) -> None:
        join, pad = self.joining.form(key, entry)
        self.entries[key], self.sources[key] = entry._replace(join=join, pad=pad), source
        self._taken.add(key)

    def _claim(self, *keys: str) -> None:
        for key in keys:
            refuse_if(
                key in self._taken or key in OWN_KEYS,
                f"rows= would add the key {key!r}, which the batch already has. Leave that column out of "
                "columns=, or give the Partner another name.",
            )
            self._taken.add(key)
