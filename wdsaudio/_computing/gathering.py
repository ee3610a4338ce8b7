"""Results for single clips, from all ranks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._dataset.excerpts import EXCERPT_KEY
from .._runtime.ranks import from_each_process


def gather(
    results: Iterable[Mapping[str, Any]], *, group: Any = None, by_source: bool = False
) -> dict[Any, dict[str, Any]]:
    """Collect what every rank found for its clips. Call it once on all ranks, after the loop.

    Ranks may have any number of batches of any size. It needs only `torch.distributed`, so it also serves
    under Lightning and Accelerate, and in a single process.

    Args:
        results: This rank's results. Each is a dict for one batch, with the batch's `"key"` and for every
            other name a tensor, array or list with one value a clip; or a dict for one clip, whose `"key"`
            is a string. Rows that a `"filler"` marks are left out. A padded value is cut along its first
            axis to the length in `"<name>_lengths"`, if that is given.
        group: The process group. By default, all processes.
        by_source: For datasets that share keys. Each result then needs the batch's `"source_index"`, and a
            clip is named by the pair `(source_index, key)`, which `Dataset.select` takes too.

    Returns:
        On every rank, a dict from each key to that clip's values as plain numbers, text and lists. The keys
        are sorted, and a recording's windows come in the order of time. `annotate` takes it as it is.

    Raises:
        SettingsError: A result lacks its key, has too few values or lengths that do not fit them, or a key
            has two different results.
    """
    own: list[tuple[Any, dict[str, Any]]] | SettingsError
    try:
        own = [row for result in results for row in _rows(result, by_source)]
    except SettingsError as error:
        own = error  # Raised after the exchange, or the other ranks would wait for this one.
    gathered: dict[Any, dict[str, Any]] = {}
    for rows in from_each_process(own, group):
        if isinstance(rows, SettingsError):
            raise rows
        for key, values in rows:
            first = gathered.setdefault(key, values)
            if first is not values and repr(first) != repr(values):  # As text, NaN equals itself.
                raise SettingsError(
                    f'The key {key!r} has two different results. Pass "filler": batch["filler"] with each '
                    "batch, and use a loader that gives each key once. If several datasets have that key, "
                    'pass "source_index": batch["source_index"] too, and say by_source=True.'
                )
    return {clip: gathered[clip] for clip in sorted(gathered, key=_in_time_order)}


def _in_time_order(clip: str | tuple[int, str]) -> tuple[Any, ...]:
    source, key = clip if isinstance(clip, tuple) else (0, clip)
    excerpt = EXCERPT_KEY.fullmatch(str(key))
    return (source, excerpt[1], *map(int, excerpt.groups("0")[1:])) if excerpt else (source, key)


def _rows(result: Mapping[str, Any], by_source: bool) -> Iterator[tuple[Any, dict[str, Any]]]:
    refuse_if(
        not isinstance(result, Mapping) or "key" not in result,
        'gather takes a list of dicts, each with its "key", such as {"key": batch["key"], "loss": losses}.',
    )
    one_clip = isinstance(result["key"], str)
    columns = {name: [_plain(values)] if one_clip else _plain(values) for name, values in result.items()}
    keys = columns.pop("key")
    for name, values in columns.items():
        refuse_if(
            not isinstance(values, list) or len(values) != len(keys),
            f"gather needs one {name!r} for each of the {len(keys)} keys. Do not reduce over the batch.",
        )
    if by_source:
        refuse_if(
            "source_index" not in columns,
            'by_source needs "source_index": batch["source_index"] in each result.',
        )
        keys = list(zip(columns.pop("source_index"), keys, strict=True))
    filler = columns.pop("filler", [False] * len(keys))
    for name in [name for name in columns if f"{name}_lengths" in columns]:
        lengths = columns.pop(f"{name}_lengths")
        columns[name] = [_unpadded(name, *pair) for pair in zip(columns[name], lengths, strict=True)]
    for at, key in enumerate(keys):
        if not filler[at]:
            yield key, {name: values[at] for name, values in columns.items()}


def _unpadded(name: str, value: Any, length: Any) -> Any:
    refuse_if(
        not (isinstance(value, list) and isinstance(length, int) and 0 <= length <= len(value)),
        f"gather cuts each clip's {name!r} along its first axis, and '{name}_lengths' does not fit that "
        "axis. Put time first, or give the lengths another name.",
    )
    return value[:length]


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # A tensor, on any device, or an array.
        return value.tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
