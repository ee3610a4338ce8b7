"""Views, groups, partners, packed rows, windows and tokens from S3."""

import re
import tarfile

import pytest

import wdsaudio
from tests.rows.data import KINDS, load, make, make_long, plain, source_for
from wdsaudio import Groups, Partner


def uploaded(folder, bucket):
    for file in folder.iterdir():
        bucket.put(file.name, file.read_bytes())
    return wdsaudio.Dataset(bucket.url, bucket.options)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("rows")
    return make(home / "clips"), make_long(home / "recordings")


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_the_same_as_from_disk(bucket, folders, kind, tmp_path):
    folder = folders[kind == "windows"]
    local, remote = wdsaudio.Dataset(folder), uploaded(folder, bucket)
    expected = plain(load(source_for(kind, local, local), **KINDS[kind]))
    for way in ({}, {"fetch": "windows"}, {"cache_dir": tmp_path, "cache_size": "10MB"}):
        assert plain(load(source_for(kind, remote, remote), **KINDS[kind], **way, num_workers=2)) == expected


@pytest.mark.parametrize("way", ["blocks", "windows", "cache"])
def test_without_audio_no_request_touches_any(bucket, folders, way, tmp_path):
    options = {"cache_dir": tmp_path, "cache_size": "10MB"} if way == "cache" else {"fetch": way}
    loader = load(uploaded(folders[0], bucket), 8, audio=False, **options)
    assert sum(len(batch["codes"]) for batch in loader) == 60
    requests = [request for request in bucket.proxy.traffic(clear=True) if request.name.endswith(".tar")]
    assert requests
    for request in requests:
        headers = {name.lower(): value for name, value in request.headers.items()}
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", headers["range"]).groups())
        with tarfile.open(folders[0] / request.name) as tar:
            touched = [m.name for m in tar if m.offset_data <= last and first < m.offset_data + m.size]
        assert touched and all(name.endswith(".npy") for name in touched)
    if way == "cache":
        assert sum(len(batch["codes"]) for batch in loader) == 60
        assert not [request for request in bucket.proxy.traffic() if request.name.endswith(".tar")]


@pytest.mark.parametrize("rows", [Groups("speaker", 4), Partner("speaker")])
@pytest.mark.parametrize("group_by", [None, "speaker"])
def test_a_loader_warns_unless_the_clips_are_stored_grouped(bucket, tmp_path, caplog, rows, group_by):
    folder = make(tmp_path / "set", group_by=group_by)
    remote = uploaded(folder, bucket)
    caplog.clear()
    load(folder, 8, rows=rows, fetch="blocks")
    load(remote, 8, rows=Partner(None))
    assert not caplog.text
    load(remote, 8, rows=rows)
    assert ["pack --group-by speaker" in line for line in caplog.messages] == ([] if group_by else [True])
