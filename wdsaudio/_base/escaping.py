"""Users' text on a terminal. A control character in a label could move the cursor or forge a line."""

import logging
import re
import sys

# Controls, line separators, the marks that reorder text, and the stand-ins for bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """The text on one line, with each control character spelled as Python spells it."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def printable_lines(text: str) -> str:
    """For a whole message, whose line breaks are its own."""
    return "\n".join(map(printable, text.split("\n")))


def say(text: str, *, stderr: bool = False) -> None:
    """Print lines unwrapped, whatever the terminal's encoding and the file names' bytes."""
    stream = sys.stderr if stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    shown = printable_lines(text).encode(encoding, "backslashreplace").decode(encoding)
    print(shown, file=stream, flush=True)


def _escape_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), None
    return True


logging.getLogger("wdsaudio").addFilter(_escape_record)
