"""Each corpus's line in docs/manifests.md, run on a small rebuild of its download with made-up content."""

import io
import json
import re
import shlex
from pathlib import Path

import pytest
import soundfile

import wdsaudio
from tests.manifests.helpers import write
from tests.manifests.test_patterns import save
from tests.packing.helpers import REPO, encoded, noise, stored
from tests.storage.archives import archive_bytes
from wdsaudio._cli.app import main

SPEECH = "The boat left at noon."
MLS = "mls_german_opus.tar.gz/mls_german_opus/train"
COMMON_VOICE = "cv-corpus-17.0-2024-03-15-es.tar.gz/cv-corpus-17.0-2024-03-15/es"
GIGASPEECH = {
    "dataset": "GigaSpeech",
    "audios": [
        {
            "aid": "POD01",
            "path": "audio/podcast/P0001/POD01.opus",
            "title": "Boats",
            "url": "http://example.invalid/boats",
            "source": "podcast",
            "format": "opus",
            "codec": "s16le",
            "sample_rate": 16000,
            "channels": 1,
            "md5": "0" * 32,
            "size": 4000,
            "duration": 1.0,
            "transcript": "",
            "speaker": "N/A",
            "category": "Arts",
            "subsets": ["{XL}", "{S}"],
            "segments": [
                {
                    "sid": "POD01_S1",
                    "speaker": "N/A",
                    "begin_time": 0.25,
                    "end_time": 0.75,
                    "text_raw": "",
                    "text_tn": "THE BOAT LEFT <PERIOD>",
                    "subsets": ["{XL}"],
                }
            ],
        }
    ],
}
# TIMIT's .WAV files are SPHERE.
CONTAINERS = {".wav": "WAV", ".WAV": "NIST", ".flac": "FLAC", ".mp3": "MP3", ".opus": "OGG"}
# A corpus's files, and the columns of its clips by their keys. None is audio.
# A path may lead through an archive.
CORPORA = {
    "LibriSpeech": (
        {
            "LibriSpeech/train-clean-100/19/198/19-198-0000.flac": None,
            "LibriSpeech/train-clean-100/19/198/19-198.trans.txt": "19-198-0000 GOOD DAY\n",
        },
        {"19/198/19-198-0000": {"text": "GOOD DAY", "speaker": "19"}},
    ),
    "MLS": (
        {
            f"{MLS}/audio/1/2/1_2_000000.opus": None,
            f"{MLS}/segments.txt": "1_2_000000\thttp://example.invalid/a.mp3\t1.0\t2.0\n",
            f"{MLS}/transcripts.txt": "1_2_000000\tder zug ist spät\n",
        },
        {"1_2_000000": {"text": "der zug ist spät"}},
    ),
    "FLEURS": (
        {
            "fleurs/data/de_de/audio/train.tar.gz/train/7001.wav": None,
            "fleurs/data/de_de/train.tsv": "11\t7001.wav\tSo, ja.\tso ja\ts o | j a |\t8000\tFEMALE\n",
        },
        {"7001": {"text": "so ja", "raw_text": "So, ja.", "language": "de_de"}},
    ),
    "Parquet": (
        {
            "librispeech_asr/clean/train.100/0000.parquet": [
                {"file": "/a/1-2-3.flac", "text": "HI", "id": "1-2-3"}
            ]
        },
        {"1-2-3": {"text": "HI"}},
    ),
    "Emilia": (
        {
            f"Emilia/EN/EN-B00000{n}.tar/EN_B0000{n}_S00000_W000000.{ending}": content
            for n in (0, 1)
            for ending, content in (("json", json.dumps({"text": SPEECH, "speaker": f"S{n}"})), ("mp3", None))
        },
        {f"EN_B0000{n}_S00000_W000000": {"text": SPEECH, "speaker": f"S{n}"} for n in (0, 1)},
    ),
    "NeMo": (
        {
            **{f"tarred/audio_{n}.tar/_data_u{n}.wav": None for n in (0, 1)},
            "tarred/tarred_audio_manifest.json": "".join(
                json.dumps({"audio_filepath": f"_data_u{n}.wav", "duration": 1, "text": "hi", "shard_id": n})
                + "\n"
                for n in (0, 1)
            ),
        },
        {f"_data_u{n}": {"text": "hi"} for n in (0, 1)},
    ),
    "MUSDB18-HQ": (
        {
            f"musdb18hq.zip/{song}/{stem}.wav": None
            for song in ("train/A Band - Song", "test/B - Other")
            for stem in ("mixture", "bass", "drums", "other", "vocals")
        },
        {"A Band - Song": {"vocals": (1, 8000), "bass": (1, 8000)}},
    ),
    "VoiceBank-DEMAND": (
        {
            f"{kind}_trainset_28spk_wav.zip/{kind}_trainset_28spk_wav/p226_001.wav": None
            for kind in ("clean", "noisy")
        },
        {"p226_001": {"clean": (1, 8000)}},
    ),
    "LJSpeech": (
        {"LJSpeech-1.1/wavs/LJ001-0001.wav": None, "LJSpeech-1.1/metadata.csv": 'LJ001-0001|"Go 2|"Go two\n'},
        {"LJ001-0001": {"text": '"Go 2', "normalized_text": '"Go two'}},
    ),
    "VCTK": (
        {
            **{f"VCTK/wav48_silence_trimmed/p225/p225_001_mic{n}.flac": None for n in (1, 2)},
            "VCTK/wav48_silence_trimmed/p315/p315_001_mic1.flac": None,
            "VCTK/txt/p225/p225_001.txt": f"{SPEECH}\n",
            "VCTK/txt/p362/p362_001.txt": "This one has no audio.\n",
        },
        {"p225_001": {"text": SPEECH, "speaker": "p225"}},
    ),
    "Common Voice": (
        {
            f"{COMMON_VOICE}/clips/common_voice_en_1.mp3": None,
            f"{COMMON_VOICE}/train.tsv": (
                "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccent\tlocale\tsegment\n"
                'c1\tcommon_voice_en_1.mp3\t"Wait\t2\t0\t\t\t\ten\t\n'
            ),
        },
        {"common_voice_en_1": {"text": '"Wait', "client_id": "c1"}},
    ),
    "GigaSpeech": (
        {
            "GigaSpeech/audio/podcast/P0001/POD01.opus": None,
            "GigaSpeech/GigaSpeech.json": json.dumps(GIGASPEECH, indent=1),
        },
        {"POD01_S1": {"text": "THE BOAT LEFT <PERIOD>", "subsets": ["{XL}"], "aid": "POD01"}},
    ),
    "AISHELL": (
        {
            **{f"data_aishell/wav/train/S0002/BAC009S0002W012{n}.wav": None for n in (2, 3)},
            "data_aishell/transcript/aishell_transcript_v0.8.txt": (
                "BAC009S0002W0122 今天 天气 很 好 \nBAC009S0764W0121 我们 明天 再 见\n"
            ),
        },
        {"S0002/BAC009S0002W0122": {"text": "今天 天气 很 好", "label": "S0002"}},
    ),
    "TIMIT": (
        {
            "TIMIT/TRAIN/DR1/FCJF0/SA1.WAV": None,
            "TIMIT/TRAIN/DR1/FCJF0/SA1.TXT": f"0 8000 {SPEECH}\n",
            "TIMIT/TRAIN/DR1/FCJF0/SA1.PHN": "0 3050 h#\n",
        },
        {"DR1/FCJF0/SA1": {"text": SPEECH, "speaker": "FCJF0"}},
    ),
    "VoxCeleb": (
        {"voxceleb1/wav/id10001/1zcIwhmdeo4/00001.wav": None},
        {"id10001/1zcIwhmdeo4/00001": {"label": "id10001"}},
    ),
    "AudioSet": (
        {
            "audioset/audio/bal_train/--aaaaaaaaA.flac": None,
            "audioset/balanced_train_segments.csv": (
                "# Segments csv created Sun Mar  5 10:54:31 2017\n"
                "# num_ytids=2, num_segs=2, num_unique_labels=2, num_positive_labels=3\n"
                "# YTID, start_seconds, end_seconds, positive_labels\n"
                '--aaaaaaaaA, 30.000, 40.000, "/m/01,/m/02"\n--bbbbbbbbB, 0.000, 10.000, "/m/02"\n'
            ),
        },
        {"--aaaaaaaaA": {"label": ["/m/01", "/m/02"], "start_seconds": 30.0}},
    ),
    "AudioCaps": (
        {
            "audiocaps/train/r1nic_130.wav": None,
            "audiocaps/train.csv": 'audiocap_id,youtube_id,start_time,caption\n91,r1nic,130,"Rain, wind"\n',
        },
        {"91": {"text": "Rain, wind"}},
    ),
}


def one_second(path):
    file = io.BytesIO()
    container = CONTAINERS[Path(path).suffix]
    soundfile.write(file, noise(0, 8000, 1), 8000, "OPUS" if container == "OGG" else None, format=container)
    return file.getvalue()


@pytest.mark.parametrize("name", CORPORA)
def test_the_documented_line_packs_the_download(tmp_path, monkeypatch, name):
    (files, wanted), archives = CORPORA[name], {}
    for path, content in files.items():
        if isinstance(content, list):
            audio = {"audio": {"bytes": one_second("a.flac"), "path": "1-2-3.flac"}}
            save(tmp_path / path, [record | audio for record in content])
        elif inside := re.fullmatch(r"(.*\.(tar|tar\.gz|zip))/(.*)", path):
            archives.setdefault(inside.group(1, 2), {})[inside[3]] = (
                content.encode() if content else one_second(path)
            )
        else:
            write(tmp_path / path, content or one_second(path))
    for (path, kind), members in archives.items():
        write(tmp_path / path, archive_bytes(kind, members))
    monkeypatch.chdir(tmp_path)
    page = (REPO / "docs/manifests.md").read_text(encoding="utf-8").replace("\\\n", "")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(shlex.split(re.search(rf"^# {name}\b.*\nwdsaudio (.*)", page, re.MULTILINE)[1]))
    dataset = wdsaudio.Dataset("shards")
    if dataset.labels or name == "GigaSpeech":
        clips = stored("shards")
    else:
        clips = {clip["key"]: {k: getattr(v, "shape", v) for k, v in clip.items()} for clip in dataset}
    assert list(clips) == list(wanted)
    assert {key: {name: clips[key][name] for name in wanted[key]} for key in clips} == wanted
    assert dataset.column("seconds")[0] == (0.5 if name == "GigaSpeech" else 1)


def test_numbers_that_are_not_timit_s_stay_in_the_transcript(tmp_path, out):
    write(tmp_path / "in/a.wav", encoded(0, 8000))
    write(tmp_path / "in/a.txt", "0 800 123 456\n")
    wdsaudio.pack(tmp_path / "in", out)
    assert stored(out)["a"]["text"] == "0 800 123 456"
