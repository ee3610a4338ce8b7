"""Turning a row into its stretch of a tar: read, cut or transcode if asked, and decode once to check."""

import io
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..._audio import decode_bytes, encode_array, probe, transcode
from ..._audio.layout import MAX_BYTES
from ..._base.errors import DataError, NotFoundError, StorageError
from ..._base.scratch import Spool
from ..._format import array_member, audio_member
from ..._storage import Folder, redact
from ..._storage.parquet_cells import ParquetCell
from ..manifests.rows import AudioSource, Row, Samples
from .assembly import ABSENT, Assembler, MemberFile
from .cuts import Cutter
from .fetching import Fetched, RowTask, temporary_copy, too_large
from .rejections import spelling
from .settings import PackSettings
from .survey import Survey, is_cut
from .tars import Clip

MAX_LENGTH_GAP = 0.05  # Seconds by which a further audio field may differ from the main one.
_AtHand = Mapping[str | ParquetCell, Fetched]


class ClipMaker:
    """Carries out tasks, on any thread. `advance` is called for each row, and may raise to stop."""

    def __init__(
        self, survey: Survey, files: Folder, settings: PackSettings, advance: Callable[[], None]
    ) -> None:
        self._survey, self._files, self._settings, self._advance = survey, files, settings, advance
        self._assembler, self._cutter = Assembler(survey.schema), Cutter(settings)

    def make(self, task: RowTask) -> list[Clip | str] | Spool[Clip | str]:
        """For each row its clip, or why there is none. Those of a recording may be too many for memory."""
        with ExitStack() as stack:
            for file in task.fetched.values():
                if isinstance(file, io.IOBase):
                    stack.enter_context(file)
            if not task.is_recording:
                return [self._clip(number, task.fetched, {}) for number in task.numbers]
            segments = self._cut_ahead(task, stack.enter_context(closing(Spool[bytes | DataError]())))
            clips: Spool[Clip | str] = Spool()
            for number in task.numbers:
                clips.append(self._clip(number, task.fetched, segments[number]))
            return clips

    def _cut_ahead(
        self, task: RowTask, spool: Spool[bytes | DataError]
    ) -> dict[int, dict[str, Callable[[], Any]]]:
        """For each row and audio field, a function that gives the segment."""
        wanted = defaultdict(list)
        for number in task.numbers:
            for name, source in self._survey.row(number).audio.items():
                if is_cut(source) and isinstance(source.content, str):
                    wanted[source.content].append((source, number, name))
        segments: dict[int, dict[str, Callable[[], Any]]] = defaultdict(dict)
        for cuts in wanted.values():
            cuts.sort(key=lambda item: self._cutter.order(item[0]))
            with closing(self._segments([source for source, _, _ in cuts], task.fetched)) as results:
                for (_, number, name), result in zip(cuts, results, strict=True):
                    if not segments[number]:
                        self._advance()
                    segments[number][name] = partial(spool.__getitem__, spool.append(result))
        return segments

    def _segments(
        self, sources: list[AudioSource], fetched: _AtHand
    ) -> Generator[bytes | DataError, None, None]:
        """Of one recording."""
        content = sources[0].content
        name = redact(content) if isinstance(content, str) else "those inside the list"
        try:
            with self._recording(content, fetched) as file:
                yield from self._cutter.segments(file, name, sources)
        except DataError as error:  # The recording could not be had.
            yield from [error.with_traceback(None)] * len(sources)

    @contextmanager
    def _recording(self, content: Any, fetched: _AtHand) -> Iterator[IO[bytes]]:
        if isinstance(content, str | ParquetCell) and isinstance(found := fetched.get(content), io.IOBase):
            yield found
            return
        with ExitStack() as stack:
            if not isinstance(content, str) or content in fetched:
                pieces: Any = [self._bytes(content, fetched)]
            else:
                with _explained(content):
                    file = stack.enter_context(self._files.open(content))
                pieces = None if self._files.is_path(content) else iter(partial(file.read, 8 << 20), b"")
            yield file if pieces is None else stack.enter_context(temporary_copy(pieces))

    def _clip(self, number: int, fetched: _AtHand, segments: Mapping[str, Callable[[], Any]]) -> Clip | str:
        row = self._survey.row(number)
        files: dict[str, MemberFile] = {}
        seconds = 0.0
        if not segments:
            self._advance()
        for name in self._survey.schema.members:
            try:
                if name not in row.audio:
                    data = self._npy(row.arrays[name], fetched)
                    files[name] = MemberFile("npy", data, array_member(data))
                elif row.audio[name].content is None:
                    files[name] = ABSENT
                else:
                    data = self._encoded(row.audio[name], fetched, segments.get(name))
                    found = probe(data)
                    length = found.layout.frames / found.layout.rate
                    seconds = seconds or length
                    _require_same_length(length, seconds)
                    files[name] = MemberFile(found.extension, data, audio_member(data, found))
            except DataError as error:
                return f"{_describe(row, name)}: {error}"
        if self._survey.labels.type:
            row.fields["label"] = self._survey.labels.stored(row.fields["label"])
        return self._assembler.clip(self._survey.keys.key(number, row), row.fields, files, seconds)

    def _encoded(self, source: AudioSource, fetched: _AtHand, segment: Callable[[], Any] | None) -> bytes:
        codec, rate, content = self._settings.codec, self._settings.sample_rate or source.rate, source.content
        if is_cut(source):
            [data] = [segment()] if segment else self._segments([source], fetched)
            if isinstance(data, DataError):
                raise data
        elif isinstance(content, Samples):
            data = encode_array(content.array, content.rate, codec, rate)
        else:
            data = transcode(self._bytes(content, fetched), codec, rate)
        if source.mono and len((decoded := decode_bytes(data))[0]) > 1:
            data = encode_array(decoded[0].mean(axis=0), decoded[1], codec, None)
        return bytes(data)

    def _bytes(self, content: Any, fetched: _AtHand) -> bytes:
        if isinstance(content, Samples):
            return encode_array(content.array, content.rate, "keep", None)
        if isinstance(content, bytes):
            return content
        if isinstance(found := fetched.get(content), DataError):
            raise DataError(*found.args)
        if isinstance(found, bytes):
            return found
        with _explained(content):
            if not self._files.is_path(content):
                if (size := self._files.status(content).size) > MAX_BYTES:
                    raise too_large(size)
                return self._files.read(content)
            with open(content, "rb", buffering=0) as file:
                if (size := file.seek(0, io.SEEK_END)) > MAX_BYTES:
                    raise too_large(size)
                file.seek(0)
                return file.readall()

    def _npy(self, array: str | NDArray[Any], fetched: _AtHand) -> bytes:
        if isinstance(array, str):
            return self._bytes(array, fetched)
        if array.dtype.hasobject:
            raise DataError("an array of Python objects cannot become a tensor. Give numbers or booleans.")
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        return file.getvalue()


@contextmanager
def _explained(address: str) -> Iterator[None]:
    """An absent or forbidden file is its row's fault. A failing disk or server is no reason to skip."""
    try:
        yield
    except (OSError, StorageError) as error:
        cause = error.__cause__ if isinstance(error, StorageError) else error
        if isinstance(error, NotFoundError) or isinstance(
            cause, FileNotFoundError | PermissionError | IsADirectoryError
        ):
            reason = getattr(cause, "strerror", "No such file")
            raise DataError(f"it cannot be read ({reason}). Check the path and its permissions.") from None
        if isinstance(error, StorageError):
            raise
        raise StorageError(
            f"Cannot read {address}: {error.strerror}. Check the disk, then pack again."
        ) from error


def _describe(row: Row, name: str) -> str:
    content = row.audio[name].content if name in row.audio else row.arrays[name]
    what = redact(content) if isinstance(content, str) else spelling(row)
    return what if name == "audio" else f"{what} (field {name!r})"


def _require_same_length(length: float, main: float) -> None:
    if abs(length - main) > MAX_LENGTH_GAP + 1e-9:
        raise DataError(
            f"it lasts {length:.3f} s and the main audio {main:.3f} s, but a clip's audio fields are cropped "
            f"together. Trim them to within {MAX_LENGTH_GAP * 1000:.0f} ms."
        )
