"""`--where`: conditions on columns. They are parsed, and never evaluated."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._base.errors import SettingsError

if TYPE_CHECKING:
    from .._dataset.dataset import Dataset

Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="CONDITION",
        help="Take only clips that meet this, such as 'snr>=10' or 'speaker=anna'. May be repeated.",
    ),
]
_CONDITION = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(<=|>=|!=|==|=|<|>)\s*(?![<>=\s])(.+?)\s*", re.DOTALL)
_ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def chosen(
    sources: Sequence[str], conditions: Sequence[str] | None, storage_options: Mapping[str, Any] | None
) -> "Dataset":
    from .._dataset.dataset import Dataset

    dataset = Dataset(list(sources), storage_options)
    for condition in conditions or ():
        dataset = _meeting(dataset, condition)
    return dataset


def _meeting(dataset: "Dataset", condition: str) -> "Dataset":
    """A clip with no value in the column meets no condition."""
    match = _CONDITION.fullmatch(condition)
    if not match:
        raise SettingsError(
            f"--where takes a column, one of = != < <= > >=, and a value, such as 'snr>=10'; "
            f"got {condition!r}. Put it in quotes, or the shell takes < and > for itself."
        )
    name, sign, text = match.groups()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    columns = dataset.columns
    if name not in columns and (stored := dataset._stored_name(name)) in dataset._columns.kinds:
        name = dataset._columns.output_name(stored)
    is_class = dataset._columns.is_class(name)
    kind = str if is_class else columns.get(name, int)  # The facts of the audio are whole numbers.
    if kind in (int, float):
        number, compare = (
            _number(text, condition),
            _ORDERS.get(sign, operator.ne if sign == "!=" else operator.eq),
        )
        return dataset.filter(where={name: lambda values: compare(values, number) & (values == values)})
    if sign in _ORDERS:
        raise SettingsError(
            f"--where {condition!r}: {name!r} does not hold numbers. Compare it with = or !=."
        )
    if kind is bool and text.lower() not in ("true", "false"):
        raise SettingsError(
            f"--where {condition!r}: {name!r} is true or false. Compare it with one of these."
        )
    equal = dataset._matching(name, text.lower() == "true" if kind is bool else text)
    return dataset.select(~equal & dataset._has_value(name) if sign == "!=" else equal)


def _number(text: str, condition: str) -> float:
    for parse in (int, float):  # A long integer would lose digits as a float.
        try:
            return parse(text)
        except ValueError:
            continue
    raise SettingsError(
        f"--where {condition!r}: {text!r} is not a number. Write it like 2.5, "
        "and give each condition its own --where."
    )
