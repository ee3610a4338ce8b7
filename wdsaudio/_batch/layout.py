"""`Layout`: what a loader's batches hold. It is made once, and says each column's type and its source.

`Collate`'s options, `Field` and the kinds of row only add entries here, or change them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from .._base.arguments import refuse
from .._base.frames import round_up
from .._dataset.columns import OWN_KEYS
from .._plan.rows import Partner, Rows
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


class Source(NamedTuple):
    """Where a column's values come from."""

    origin: Literal["audio", "array", "field", "dataset", "loader"]
    name: str  # The stored name; for the loader's own columns, which of them it is.
    crops: tuple[int, ...] = (0,)  # The crop that it follows. Under Views, one for each view.


class Layout:
    """The columns of a loader's batches, in their order, and the crops that they follow.

    `packed` is the column that `Packed` lays end to end. `constants` has, for some further columns, a value
    for each named source.
    """

    def __init__(
        self,
        fields: Fields,
        fitting: Fitting,
        rows: Rows,
        joining: Joining,
        *,
        packed: str | None,
        datasets: int,
        constants: Mapping[str, Sequence[Any]],
    ) -> None:
        self.fields, self.fitting, self.constants = fields, fitting, constants
        self.crops = [Crop("audio")]
        self.entries: dict[str, Entry] = {}
        self.sources: dict[str, Source] = {}
        own_audio = [fields.names[name] for name in fields.audio]
        self.packed = own_audio if packed == "audio" else [packed] if packed else []
        self.joining = joining._replace(packed=tuple(self.packed))
        self._taken = {*fields.names.values(), *map(lengths_key, fields.names.values())}

        seconds = view_seconds(rows)
        self.has_views = bool(seconds)
        views = (0, *(self._crop(f"views[{at}]", 0, length) for at, length in enumerate(seconds) if at))
        for name in fields.audio:
            entry = AUDIO._replace(shows_lengths=name == "audio")
            self._add(fields.names[name], entry, Source("audio", name, views if name == "audio" else (0,)))
        for name in ("start", "source_lengths") if fields.audio else ():
            self._add(name, NUMBER, Source("loader", name))
        self._add("key", OBJECT, Source("loader", "key"))
        for name in ["filler", *["source_index"] * (datasets > 1), *["speed"] * fields.gives_speed]:
            self._add(name, NUMBER, Source("loader", name))
        for name, values in constants.items():
            self._claim(name)
            is_number = all(isinstance(value, int | float) for value in values)
            self._add(name, NUMBER if is_number else OBJECT, Source("dataset", name))
        if self.has_views:
            self._claim("views", "views_start", "views_lengths")
            self._add("views_start", NUMBER, Source("loader", "views_start", views))
        for role, partner in enumerate(rows.partners, 1):
            self._add_partner(partner, role)
        for name in (*fields.values, *fields.arrays):
            self._add(fields.names[name], fields.entry(name), self._stored(name, 0))
        self._claim(*PACKED_KEYS if packed else ())
        self.roles = 1 + len(rows.partners)

    def members(self, role: int | None = None) -> list[str]:
        """The stored audio and arrays that are read, of the clips in one role or in all."""
        return list(
            dict.fromkeys(
                source.name
                for source in self.sources.values()
                if source.origin in ("audio", "array") and role in (None, self.crops[source.crops[0]].role)
            )
        )

    def stored_fields(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.sources.values() if each.origin == "field"))

    def _add_partner(self, partner: Partner, role: int) -> None:
        name, fields = partner.name, self.fields
        crop = self._crop(name, role, partner.seconds)
        self._claim(name, lengths_key(name), f"{name}_key")
        if fields.audio:
            self._add(name, AUDIO, Source("audio", "audio", (crop,)))
        self._add(f"{name}_key", OBJECT, Source("loader", "key", (crop,)))
        for stored in ["label"] * fields.has_classes:
            self._claim(key := f"{name}_{stored}")
            self._add(key, fields.entry(stored), self._stored(stored, crop))

    def _stored(self, name: str, crop: int) -> Source:
        return Source("array" if self.fields.is_array(name) else "field", name, (crop,))

    def _crop(self, name: str, role: int, seconds: float | None) -> int:
        fitting, frames = self.fitting, None
        if seconds is not None:
            exact = to_frames(f"The seconds of {name}", seconds, fitting.sample_rate)
            frames = round_up(exact, fitting.multiple)
        self.crops.append(Crop(name, role, frames))
        return len(self.crops) - 1

    def _add(self, key: str, entry: Entry, source: Source) -> None:
        join, pad = self.joining.form(key, entry)
        self.entries[key], self.sources[key] = entry._replace(join=join, pad=pad), source
        self._taken.add(key)

    def _claim(self, *keys: str) -> None:
        for key in keys:
            refuse(
                key in self._taken or key in OWN_KEYS,
                f"rows= would add the key {key!r}, which the batch already has. Leave that column out of "
                "columns=, or give the Partner another name.",
            )
            self._taken.add(key)
