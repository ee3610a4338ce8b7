import pytest

from tests.manifests.helpers import column, faults, fields, paths, rows, spans, touch
from wdsaudio import ManifestError
from wdsaudio._ingest.manifests import AudioSource, Span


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


def test_kaldi_segments_as_kaldi_takes_them(manifest, data):
    manifest("r1\ta.wav  \r\n\n", "wav.scp")
    manifest("u1  r1\t1e-1 +2. 1\nu2 r1 .5 -1.00\n", "segments")
    assert spans(data) == [Span(0.1, 2), Span(0.5, None)]
    assert [row.audio["audio"].channels for row in rows(data)] == [(1,), None]


@pytest.mark.parametrize(
    ("command", "channels", "rate", "mono"),
    [
        ("flac -c -d -s a.wav", None, None, False),
        ("/usr/bin/flac -cds 'a.wav'", None, None, False),
        ("cat a.wav", None, None, False),
        ("../tools/sph2pipe -f wav -p -c 2 a.wav", (1,), None, False),
        ("sph2pipe -f wav -p -c 1 a.wav | sox -t wav - -r 16k -t wav -", (0,), 16000, False),
        ("sox a.wav -t wav -b 16 -e signed-integer - remix 2 rate -v 8000", (1,), 8000, False),
        ("sox -t mp3 a.wav -c 1 -t wav -", None, None, True),
        ("ffmpeg -v 8 -i a.wav -f wav -ar 16000 -ac 1 -acodec pcm_s16le -", None, 16000, True),
        ("ffmpeg -nostdin -i a.wav -af 'pan=mono|c0=c1' -f wav pipe:1", (1,), None, False),
    ],
)
def test_usual_commands_are_understood(manifest, data, command, channels, rate, mono):
    (row,) = rows(manifest(f"u {command} |\n", "wav.scp"))
    assert row.audio["audio"] == AudioSource(str(data / "a.wav"), None, channels, rate, mono)
    assert row.fields == {"id": "u", "path": "a.wav"}


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 1.1",
        "sox -v 0.5 a.wav -t wav -",
        "sox -r 8000 a.wav -t wav -",
        "sox a.wav b.wav -t wav -",
        "sox a.wav -t wav - remix 1,2",
        "sox a.wav -t wav - | sox b.wav -t wav -",
        "sph2pipe -f wav -t 1:2 a.wav",
        "ffmpeg -ss 3 -i a.wav -f wav -",
        "flac -cds a.wav | wav-reverberate - -",
        "flac -cds $AUDIO/a.wav",
        "flac -cds 'a.wav",
        "cat -",
        "",
    ],
)
def test_any_other_command_is_refused(manifest, command):
    (fault,) = faults(manifest(f"u {command} |\n", "wav.scp"))
    assert "commands are never run" in fault


def test_kaldi_commands_and_archives_are_refused(manifest, data):
    manifest(f"r1 touch {data}/ran |\nr2 x.ark:123\n", "wav.scp")
    command, archive = faults(data)
    assert "commands are never run. Run it once" in command
    assert "Extract the audio" in archive
    assert not (data / "ran").exists()


def test_kaldi_files_that_disagree(manifest, data, caplog):
    manifest("u1 a.wav\nu2 b.wav\n", "wav.scp")
    manifest("u1 hi\nu3 bye\n", "text")
    assert [fault.split(": ")[1].split(". ")[0] for fault in faults(data)] == [
        f"'u2' is not in the column 'id' of {data}/text",
    ]
    assert f"passed over: 1 of 2, such as 'u3' ({data}/text, line 2)" in caplog.text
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
