"""Options that several commands share."""

from typing import Annotated, Any

import typer

from .._base.errors import SettingsError

StorageOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--storage-option",
        metavar="NAME=VALUE",
        help="A setting for remote storage, such as endpoint=URL. May be repeated.",
    ),
]


def parse_storage_options(pairs: list[str] | None) -> dict[str, Any] | None:
    """The `storage_options` argument for the values of a `StorageOptions` parameter."""
    options: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):  # The text is not repeated, since it may be a secret.
            raise SettingsError("--storage-option takes NAME=VALUE, such as endpoint=http://localhost:8333.")
        scheme, dot, name = name.rpartition(".")  # As in hf.token=..., which is for hf:// alone.
        (options.setdefault(scheme, {}) if dot else options)[name] = {"true": True, "false": False}.get(
            value.lower(), value
        )
    return options or None
