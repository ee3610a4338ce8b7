"""Which reads the kernel does and which Python does, in one batch."""

import tarfile

import numpy as np
import pytest

import wdsaudio
from tests.audio.files import example
from wdsaudio import _kernel
from wdsaudio._batch import fill

pytestmark = pytest.mark.skipif(not _kernel.available(), reason="needs the kernel")
COVERED = ["wav", "wav24", "float", "flac", "flac24", "aiff", "mp3"]


@pytest.fixture
def mixed(tmp_path):
    rows = [{"id": f"{kind}-{n}", "audio": example(kind, n)} for kind in [*COVERED, "ogg"] for n in (1, 2)]
    wdsaudio.pack(rows, tmp_path)
    return tmp_path


@pytest.fixture
def in_python(monkeypatch):
    """The codec of each read that Python decodes."""
    codecs, real = [], fill.decode_read
    monkeypatch.setattr(fill, "decode_read", lambda *span: codecs.append(span[1].codec) or real(*span))
    return codecs


def only_batch(folder, **settings):
    [batch] = wdsaudio.Loader(folder, 16, sample_rate=22050, sort="descending", **settings)
    return batch


@pytest.mark.parametrize("fetch", ["windows", "blocks"])
def test_python_decodes_only_what_the_kernel_cannot(mixed, in_python, fetch):
    assert len(only_batch(mixed, seconds=1, fetch=fetch)["key"]) == 16
    assert in_python == [4, 4]


@pytest.mark.parametrize("settings", [{}, {"seconds": 9, "channels": 2}], ids=str)
def test_a_damaged_clip_leaves_the_other_rows_as_they_were_decoded(mixed, in_python, settings):
    whole = only_batch(mixed, **settings)
    [shard] = mixed.glob("*.tar")
    with tarfile.open(shard) as tar:
        member = next(member for member in tar if member.name.startswith("flac-2.flac"))
    with shard.open("r+b") as file:
        file.seek(member.offset_data + member.size // 2)
        file.write(b"damage")
    in_python.clear()
    batch = only_batch(mixed, on_error="skip", **settings)
    kept = [row for row, key in enumerate(whole["key"]) if key != "flac-2"]
    assert batch["key"] == [whole["key"][row] for row in kept]
    np.testing.assert_array_equal(batch["audio"], whole["audio"][kept][..., : batch["audio"].shape[-1]])
    assert sorted(in_python) == [2, 4, 4]
