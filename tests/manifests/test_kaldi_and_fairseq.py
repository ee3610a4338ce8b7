import pytest

from tests.manifests.helpers import column, faults, fields, paths, rows, spans, touch
from wdsaudio import ManifestError
from wdsaudio._ingest.manifests import Span


def test_kaldi_joins_by_id_not_by_order(manifest, data):
    touch(data, "d e.wav")
    scp = manifest("u1 a.wav\nu2\td e.wav\n", "wav.scp")
    manifest("u2 not  yet\r\nu1\r\n", "text")
    manifest("u1 007\nu2 8\n", "utt2spk")
    assert (
        fields(data)
        == fields(scp)
        == [
            {"id": "u1", "path": "a.wav", "text": "", "speaker": "007"},
            {"id": "u2", "path": "d e.wav", "text": "not  yet", "speaker": "8"},
        ]
    )


def test_kaldi_segments(manifest, data):
    manifest("r1 a.wav\nunused b.wav\n", "wav.scp")
    manifest("u1 r1 0.00 2.10\nu2 r1 2.5 -1\n", "segments")
    assert spans(data) == [Span(0, 2.1), Span(2.5, None)]
    assert [row.name for row in rows(data)] == ["u1", "u2"]
    manifest("u1 r9 0 1\nu2 r1 1\nu3 r1 2 1\nu4 r1 0 x\n", "segments")
    assert len(faults(data)) == 4


def test_kaldi_commands_and_archives_are_refused(manifest, data):
    manifest(f"r1 touch {data}/ran |\nr2 x.ark:123\n", "wav.scp")
    command, archive = faults(data)
    assert "commands are never run. Name the audio file itself" in command
    assert "Extract the audio" in archive
    assert not (data / "ran").exists()


def test_kaldi_files_that_disagree(manifest, data):
    manifest("u1 a.wav\nu2 b.wav\n", "wav.scp")
    manifest("u1 hi\nu3 bye\n", "text")
    assert [fault.split(": ")[1].split(". ")[0] for fault in faults(data)] == [
        f"'u2' is not in {data}/text",
        f"'u3' is not in {data}/wav.scp",
    ]
    manifest("u1 hi\nu1 bye\n", "text")
    with pytest.raises(ManifestError, match="text, line 2: the id 'u1' comes twice"):
        rows(data)


def test_fairseq(manifest, data):
    touch(data, "audio/a.wav", "audio/b.wav")
    path = manifest(f"{data}/audio\na.wav\t48000\nb.wav\t16\n", "train.tsv")
    assert paths(path) == [str(data / "audio/a.wav"), str(data / "audio/b.wav")]
    assert paths(path, root=data) == [str(data / "a.wav"), str(data / "b.wav")]
    assert column(path, "n_frames") == [48000, 16]
    manifest("\nHI THERE\n", "train.wrd")
    assert column(path, "text") == ["", "HI THERE"]
    manifest("HI THERE\n", "train.wrd")
    with pytest.raises(ManifestError, match=r"1 lines, but .* 2 rows"):
        rows(path)


def test_fairseq_without_its_root_line_loses_no_row(manifest):
    with pytest.raises(ManifestError, match="first line"):
        rows(manifest("a.wav\t1\nb.wav\t2\n"), format="fairseq")
