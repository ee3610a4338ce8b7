"""Commands that stand in for a path, as in Kaldi's wav.scp. They are read, and never run.

Each program has a pattern for the whole of its arguments, so an option that is not listed here, and that
might change the audio, gets the command refused.
"""

import os
import re
import shlex
from dataclasses import replace
from itertools import groupby

from .rows import AudioSource, RowError

# Arguments are joined by NUL, which no manifest holds. In the patterns, a space stands for it.
_FILE = r"(?P<file>-|pipe:0?|[^- ][^ ]*)"
_RATE = r"[1-9][0-9]{0,5}k?"
_FLAC = r"(?:(?:-[cdsf]+|--stdout|--decode|--(?:totally-)?silent) )*"
_SOX_QUIET = r"-q|-V[0-4]?|-D|-R"
_SOX_TYPE = r"-t \.?(?:wav|flac|sph|nist|mp3|ogg|vorbis|opus|aiff)"
_FFMPEG_QUIET = r"-nostdin|-y|-hide_banner|-nostats|-vn|-(?:v|loglevel|threads) \w+"
_PATTERNS = {
    "cat": rf"{_FILE} ",
    "flac": rf"{_FLAC}{_FILE} {_FLAC}",
    "sph2pipe": rf"(?:(?:-f (?:wav|rif)|-p|-c (?P<from_one>[12])) )*{_FILE} ",
    "sox": (
        rf"(?:(?:{_SOX_QUIET}|{_SOX_TYPE}) )*{_FILE} "
        rf"(?:(?:{_SOX_QUIET}|-t \.?wav|-b (?:16|24|32)|-e signed(?:-integer)?"
        rf"|-r (?P<rate>{_RATE})|(?P<mono>-c 1)) )*"
        rf"- (?:(?:remix (?P<from_one>[1-9][0-9]?)|(?P<mixed>channels 1|remix -)"
        rf"|rate (?:-[qlmhv] )?(?P<effect_rate>{_RATE})) )*"
    ),
    "ffmpeg": (
        rf"(?:(?:{_FFMPEG_QUIET}) )*-i {_FILE} "
        rf"(?:(?:{_FFMPEG_QUIET}|-f wav|-(?:acodec|c:a) pcm_s(?:16|24|32)le|-ab \w+"
        rf"|-ar (?P<rate>{_RATE})|(?P<mono>-ac 1)"
        r"|(?:-map_channel 0\.0\.|-af pan=(?:mono|1c)\|c0=c)(?P<from_zero>[0-9]{1,2})) )*(?:-|pipe:1?) "
    ),
}
_PROGRAMS = {name: re.compile(pattern.replace(" ", "\0")) for name, pattern in _PATTERNS.items()}
_FOR_A_SHELL = re.compile(r"[$`;&<>*?\n\0]")


def command_source(text: str) -> AudioSource:
    """The file that a command decodes, with the channel that it picks and the rate that it asks for."""
    source = None
    for program, *arguments in _stages(text):
        pattern = _PROGRAMS.get(os.path.basename(program))
        match = pattern.fullmatch("".join(f"{argument}\0" for argument in arguments)) if pattern else None
        if not match or (match["file"] in ("-", "pipe:", "pipe:0")) != (source is not None):
            source = None
            break
        source = _after(source or AudioSource(match["file"]), match.groupdict())
    if source is None:
        raise RowError(
            f"{text!r:.300} is a command that does more than decode, pick a channel or resample, and "
            "commands are never run. Run it once, save its output, and name that file."
        )
    return source


def _stages(text: str) -> list[list[str]]:
    words = shlex.shlex(text, posix=True, punctuation_chars="|")
    words.whitespace_split, words.commenters = True, ""
    try:
        groups = () if _FOR_A_SHELL.search(text) else groupby(words, lambda word: word == "|")
        return [list(stage) for is_pipe, stage in groups if not is_pipe]
    except ValueError:  # A quote is left open.
        return []


def _after(source: AudioSource, asked: dict[str, str | None]) -> AudioSource:
    if rate := asked.get("rate") or asked.get("effect_rate"):
        source = replace(source, rate=int(rate.replace("k", "000")))
    if source.channels or source.mono:
        return source
    if number := asked.get("from_one") or asked.get("from_zero"):
        return replace(source, channels=(int(number) - bool(asked.get("from_one")),))
    return replace(source, mono=bool(asked.get("mono") or asked.get("mixed")))
