"""Messages in the caller's words: arguments in Python, flags on the command line.

Build a message when it is raised, never at import, because the words depend on who is calling.
"""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

_in_a_command = False  # One for the process, since worker threads write messages too.


@contextmanager
def command_line_words() -> Iterator[None]:
    global _in_a_command
    before, _in_a_command = _in_a_command, True
    try:
        yield
    finally:
        _in_a_command = before


def option(name: str, value: str | int | None = None) -> str:
    """`on_error="skip"` or `--on-error skip`; `append=True` or `--append`; `root=` or `--root`."""
    if not _in_a_command:
        written = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value
        return f"{name}={'' if value is None else written}"
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    return flag if value is None or isinstance(value, bool) else f"{flag} {shlex.quote(str(value))}"


def option_name(name: str) -> str:
    """`shard_size` or `--shard-size`, for the subject of a sentence."""
    return option(name).removesuffix("=")


def storage_option(name: str | None = None, *, on: bool = False) -> str:
    """`storage_options["region"]` or `--storage-option region`; with `on`, the way to turn it on."""
    if _in_a_command:
        return "--storage-option" + (f" {name}" if name else "") + ("=true" if on else "")
    if on:
        return f'storage_options={{"{name}": True}}'
    return "storage_options" + "".join(f'["{step}"]' for step in (name.split(".") if name else ()))


def command(name: str) -> str:
    """`wdsaudio.merge()` or `wdsaudio merge`."""
    return f"`wdsaudio {name}`" if _in_a_command else f"wdsaudio.{name}()"
