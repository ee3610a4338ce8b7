"""Which members form a sample.

WebDataset ends a key at the first dot of the file's name, and WeNet and Lhotse at the last. So
`a.clean.wav a.noisy.wav a.json` is one sample, and `a.1.wav a.1.txt a.2.wav a.2.txt` is two.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .members import Described

Group = tuple[str, list[Described]]  # A key and its members.
_UP_TO_FIRST_DOT = re.compile(r"(?:.*/)?\.*[^.]*", re.DOTALL)


def group(members: Iterable[Described], *, keep_dots: bool) -> list[Group]:
    """In the order of the tar. Members of a sample need not be adjacent, unless its key comes again."""
    families: dict[str, list[tuple[int, Described]]] = defaultdict(list)
    for position, member in enumerate(members):
        families[member.stem if keep_dots else _short_key(member)].append((position, member))
    groups: list[Group] = []
    for key, family in families.items():
        if _keys_keep_dots(key, [member for _, member in family]):
            stems = defaultdict(list)
            for position, member in family:
                stems[member.stem].append((position, member))
            groups += [(stem, run) for stem, placed in stems.items() for run in _runs(placed)]
        else:
            groups += [(key, run) for run in _runs(family)]
    return sorted(groups, key=lambda found: min((m.kind != "audio", m.offset) for m in found[1]))


def _short_key(member: Described) -> str:
    match = _UP_TO_FIRST_DOT.match(member.stem)
    return match[0] if match else member.stem


def _keys_keep_dots(key: str, family: list[Described]) -> bool:
    audio = {member.stem for member in family if member.kind == "audio"}
    others = {member.stem for member in family if member.kind != "audio"}
    if others:
        return bool((audio & others) - {key})
    # With nothing but audio to go by, several words are the names of fields, as in a.mix.wav a.s1.wav.
    return len(audio) == 1 or not all(stem[len(key) + 1 :].isidentifier() for stem in audio - {key})


def _runs(placed: list[tuple[int, Described]]) -> Iterator[list[Described]]:
    """One sample; or, if a name comes twice, one for each run of adjacent members with distinct names."""
    repeats = len({member.name for _, member in placed}) < len(placed)
    run: dict[str, Described] = {}
    previous = -1
    for position, member in placed:
        if repeats and run and (member.name in run or position != previous + 1):
            yield list(run.values())
            run = {}
        run[member.name] = member
        previous = position
    yield list(run.values())
