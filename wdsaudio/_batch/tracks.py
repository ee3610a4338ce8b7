"""The audio arrays of a batch: which clips and which crops fill each."""

from collections.abc import Callable
from typing import NamedTuple

from .._base.arguments import refuse
from .._base.frames import round_up
from .._plan.rows import Rows
from .fields import Fields
from .fitting import Fitting, to_frames
from .views import view_seconds


class Crop(NamedTuple):
    """One way to crop a row's clips. The first is the row's own, which its columns follow."""

    name: str  # Seeds its draws.
    partner: int | None = None  # Which of the plan's partners gives the clips; None for the rows' own.
    frames: int | None = None  # None follows the loader's settings.


class Track(NamedTuple):
    name: str  # Its key in the batch; for a further view, its place in batch["views"].
    crop: int
    member: int  # Among the wanted members, of which the main audio is the first.
    pad: float


class Tracks(NamedTuple):
    crops: list[Crop]
    tracks: list[Track]
    views: list[int]  # Which tracks they are.
    partners: list[int]
    is_packed: bool  # The rows' own audio lies end to end.
    group_rows: int  # The rows in a group, or 0.

    @classmethod
    def of(
        cls, fields: Fields, fitting: Fitting, rows: Rows, is_packed: bool, pad_of: Callable[[str], float]
    ) -> "Tracks":
        refuse(
            not fields.audio and bool(rows.partners or rows.others),
            "Views and Partner crop audio, and this loader reads none. Leave them out, or load the audio.",
        )
        names = [fields.names[name] for name in fields.audio]
        crops = [Crop("audio")] * bool(names)
        tracks = [Track(name, 0, member, pad_of(name)) for member, name in enumerate(names)]

        def add(name: str, partner: int | None, seconds: float | None) -> int:
            frames = seconds and round_up(
                to_frames(f"The seconds of {name}", seconds, fitting.sample_rate), fitting.multiple
            )
            crops.append(Crop(name, partner, int(frames) if frames else None))
            tracks.append(Track(name, len(crops) - 1, 0, pad_of(name)))
            return len(tracks) - 1

        seconds = view_seconds(rows)
        views = [add(f"views[{at}]", None, length) if at else 0 for at, length in enumerate(seconds)]
        partners = [add(kind.name, at, kind.seconds) for at, kind in enumerate(rows.partners)]
        added = ["views", "views_start", "views_lengths"] * bool(views)
        endings = ["", "_lengths", "_key", *["_label"] * fields.has_classes]
        added += [kind.name + ending for kind in rows.partners for ending in endings]
        fields.reserve([*added, *["cu_seqlens", "position_ids", "max_seqlen"] * rows.packed])
        return cls(crops, tracks, views, partners, is_packed, rows.groups.size if rows.groups else 0)
