"""Turning a row into its stretch of a tar: read, transcode if asked, and decode once to check."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._audio import decode_bytes, encode_array, probe, transcode
from ..._audio.layout import MAX_BYTES
from ..._base.errors import DataError, StorageError
from ..._format import array_member, audio_member
from ..manifests.rows import AudioSource, Row, Samples
from .assembly import Assembler, MemberFile
from .cuts import Cuts
from .rejections import spelling
from .settings import Settings
from .survey import Survey, is_cut
from .tars import Clip

MAX_LENGTH_GAP = 0.05  # Seconds by which a further audio field may differ from the main one.


class ClipMaker:
    """Safe to share between threads."""

    def __init__(self, survey: Survey, cuts: Cuts, settings: Settings) -> None:
        self._survey, self._cuts, self._settings = survey, cuts, settings
        self._assembler = Assembler(survey.schema)

    def make(self, number: int) -> Clip | str:
        """The clip, or why there is none."""
        row = self._survey.row(number)
        files: dict[str, MemberFile] = {}
        seconds = 0.0
        for name in self._survey.schema.members:
            try:
                if name in row.audio:
                    data = self._encoded(number, name, row.audio[name])
                    data = self._mixed(data) if row.audio[name].mono else data
                    found = probe(data)
                    length = found.layout.frames / found.layout.rate
                    seconds = seconds or length
                    _require_same_length(length, seconds)
                    files[name] = MemberFile(found.extension, data, audio_member(data, found))
                else:
                    data = _npy(row.arrays[name])
                    files[name] = MemberFile("npy", data, array_member(data))
            except DataError as error:
                return f"{_describe(row, name)}: {error}"
        if self._survey.labels.type:
            row.fields["label"] = self._survey.labels.stored(row.fields["label"])
        return self._assembler.clip(self._survey.keys.key(number, row), row.fields, files, seconds)

    def _encoded(self, number: int, name: str, source: AudioSource) -> bytes:
        codec, rate, content = self._settings.codec, self._settings.sample_rate or source.rate, source.content
        if is_cut(source):
            return self._cuts.segment(number, name, source)
        if isinstance(content, Samples):
            return encode_array(content.array, content.rate, codec, rate)
        data = _read(content) if isinstance(content, str) else content
        return data if codec == "keep" and rate is None else transcode(data, codec, rate)

    def _mixed(self, data: bytes) -> bytes:
        samples, rate = decode_bytes(data)
        return (
            data
            if len(samples) == 1
            else encode_array(samples.mean(axis=0), rate, self._settings.codec, None)
        )


def _describe(row: Row, name: str) -> str:
    content = row.audio[name].content if name in row.audio else row.arrays[name]
    what = content if isinstance(content, str) else spelling(row)
    return what if name == "audio" else f"{what} (field {name!r})"


def _require_same_length(length: float, main: float) -> None:
    if abs(length - main) > MAX_LENGTH_GAP + 1e-9:
        raise DataError(
            f"it lasts {length:.3f} s and the main audio {main:.3f} s, but a clip's audio fields are cropped "
            f"together. Trim them to within {MAX_LENGTH_GAP * 1000:.0f} ms."
        )


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            if (size := file.seek(0, io.SEEK_END)) > MAX_BYTES:
                raise DataError(
                    f"its {size:,} bytes are over the limit of {MAX_BYTES:,}. List segments of it."
                )
            file.seek(0)
            return file.readall()
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise DataError(
            f"it cannot be read ({error.strerror}). Check the path and its permissions."
        ) from None
    except OSError as error:  # A failing disk is no reason to skip a clip.
        raise StorageError(
            f"Cannot read {path}: {error.strerror}. Check the disk, then pack again."
        ) from error


def _npy(array: str | NDArray[Any]) -> bytes:
    if isinstance(array, str):
        return _read(array)
    if array.dtype.hasobject:
        raise DataError("an array of Python objects cannot become a tensor. Give numbers or booleans.")
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()
