"""Describing many files at once: those that a pattern names, and trees of Parquet files."""

import re
from dataclasses import replace
from itertools import chain, islice

from ..._base.extensions import is_audio_name
from ..._storage import Folder, is_url, redact
from . import names
from .description import AmbiguityError, Description, Source
from .files import below, folder_of
from .patterns import FIELD, Pattern, field_name

# The words that name parallel files, the likeliest main audio first.
FIELD_WORDS = ("mixture", "mix", "noisy", "reverb", "clean", "vocals", "accompaniment")
_FIRST_MATCHES = 1000


def likeliest_first(fields: list[str]) -> list[str]:
    return sorted(sorted(fields), key=lambda name: (*FIELD_WORDS, name.lower()).index(name.lower()))


def is_pattern(location: str, storage: Folder) -> bool:
    """A name that exists is taken as it is spelt."""
    if (pattern := Pattern(location)).is_plain:
        return False
    if is_url(location) and re.search(r"[*{]|_OP_", pattern.rest):
        return True
    return not (storage.is_file(location) or storage.is_folder(location))


def describe_pattern(known: Description, storage: Folder) -> list[Description]:
    pattern = Pattern(known.location)
    matches = pattern.matches(storage)
    head = list(islice(matches, _FIRST_MATCHES))
    if not any(is_audio_name(path) for path, _ in head):
        sources = [
            Source(below(pattern.top, path.rstrip("/")), values) for path, values in chain(head, matches)
        ]
        if all(source.location.lower().partition("?")[0].endswith(".parquet") for source in sources):
            return describe_tree(known, pattern.top, sources, pattern.rest)
        return [replace(known, location=location, columns=values) for location, values in sources]
    known = replace(known, parser="pattern", root=pattern.top or ".")
    if f"{{{FIELD}}}" not in pattern.rest:
        return [replace(known, audio_column=known.audio_column or ("path",))]
    fields = sorted({field_name(values) for path, values in chain(head, matches) if is_audio_name(path)})
    chosen = tuple(map(names.folded, known.audio_column or ["audio"] * ("audio" in fields)))
    if not chosen or not set(chosen) <= set(fields):
        likeliest = likeliest_first(fields)[:10]
        raise AmbiguityError(
            f"{known} gives each clip the fields {names.listed(fields)}. Say which is the main audio.",
            {f"For {name!r}": {"audio_column": name} for name in likeliest},
        )
    return [replace(known, audio_column=chosen if chosen[1:] else tuple(dict.fromkeys((*chosen, *fields))))]


def describe_tree(
    known: Description, top: str, sources: list[Source], pattern: str | None
) -> list[Description]:
    """A description for each folder. NAME=VALUE is a column, and so is a configuration's folder."""
    start = len(redact(below(top, "x"))) - 1
    paths = [redact(source.location)[start:] for source in sources]
    splits = dict(zip(map(_split, paths), paths, strict=True))
    unsaid = {split for split in splits if split and split not in (pattern or "").lower()}
    # The folders of a path that name neither a split nor a column.
    configs = [
        "/".join(step for step in path.split("/")[:-1] if "=" not in step and not _split(step))
        for path in paths
    ]
    has_configs = pattern is None and len(set(configs)) > 1
    if len(splits) > 1 and unsaid and "{split}" not in (pattern or ""):
        readings = {
            f"For {split!r}": {
                "manifest": redact(below(top, _pattern_for(split, path, pattern, has_configs)))
            }
            for split, path in sorted(splits.items())
            if split
        }
        raise AmbiguityError(f"{known} holds several splits. Choose one.", readings)
    if has_configs and "all" in configs:
        readings = {
            f"For {name!r}": {"manifest": redact(below(top, name))} for name in sorted(set(configs))[:10]
        }
        raise AmbiguityError(f"{known} holds the configuration 'all', which repeats the others.", readings)
    folders: dict[str, list[Source]] = {}
    for (location, values), path, config in zip(sources, paths, configs, strict=True):
        stated = dict(step.split("=", 1) for step in path.split("/")[:-1] if "=" in step)
        columns = {"config": config} if has_configs else {}
        folders.setdefault(folder_of(location), []).append(Source(location, columns | stated | dict(values)))
    return [replace(known, parser="parquet", sources=tuple(alike)) for alike in folders.values()]


def _split(path: str) -> str:
    """The split that a path names, as in "train-00000-of-00004.parquet" or "train.100/0000.parquet"."""
    words = (word for word in re.findall("[a-z]+", path.lower()) if word in names.SPLITS)
    named = re.search(r"([^/]+)-[0-9]{5}-of-[0-9]{5}[^/]*$", path.lower())
    return next(words, named[1] if named else "")


def _pattern_for(split: str, example: str, pattern: str | None, has_configs: bool) -> str:
    *folders, name = example.split("/")
    said = (pattern or "").split("/")[:-1]
    steps = []
    for at, step in enumerate(folders):
        other = said[at] if len(said) == len(folders) else "*" if "=" in step or pattern else step
        is_config = has_configs and "=" not in step and "{config}" not in steps
        steps.append(_around(split, step) if _split(step) else "{config}" if is_config else other)
    return "/".join([*steps, f"{_around(split, name).rstrip('*')}*.parquet" if _split(name) else "*.parquet"])


def _around(split: str, step: str) -> str:
    at = step.lower().find(split)
    return (
        "*" * (at > 0) + step[at : at + len(split)] + "*" * (at + len(split) < len(step)) if at >= 0 else "*"
    )
