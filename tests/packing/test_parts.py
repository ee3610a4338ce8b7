import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec

import pytest

import wdsaudio
from tests.doc_examples import code_blocks
from tests.packing.helpers import by_key, keys, make_set, rejected, rows, run, snapshot


def contents(folder):
    return {key: (clip["label"], clip["audio"].tobytes()) for key, clip in by_key(folder).items()}


@pytest.mark.parametrize("parts", [1, 3, 20])
@pytest.mark.parametrize("shuffle", [True, False])
def test_parts_merge_into_the_whole_without_touching_a_tar(manifest, out, tmp_path, parts, shuffle):
    manifest.write_text(manifest.read_text() + "clips/0.wav|eel\n")
    wdsaudio.pack(manifest, tmp_path / "whole", shuffle=shuffle)
    counts = [wdsaudio.pack(manifest, out, part=(n, parts), shuffle=shuffle).clips for n in range(parts)]
    assert max(counts) - min(counts) <= 1
    with pytest.raises(wdsaudio.NotFoundError):
        wdsaudio.Dataset(out)
    tars = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in out.rglob("*.tar")}
    summary = wdsaudio.merge(out)
    assert (summary.clips, summary.labels) == (13, ("cat", "dog", "eel"))
    assert {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in out.rglob("*.tar")} == tars
    assert contents(out.rename(tmp_path / "moved")) == contents(tmp_path / "whole")
    assert shuffle or keys(tmp_path / "moved") == keys(tmp_path / "whole")


def test_parts_from_machines_with_their_own_copies(manifest, out, tmp_path):
    copy = shutil.copytree(manifest.parent, tmp_path / "elsewhere")
    assert run("pack", manifest, out, "--part", "0/2").returncode == 0
    refused = run("merge", out)
    assert (refused.returncode, "missing or unfinished: 1/2" in refused.stderr) == (1, True)
    wdsaudio.pack(copy / manifest.name, out, part="1/2")
    assert "clips    12" in run("merge", out).stdout


def test_a_part_may_run_twice(manifest, out):
    first, files = wdsaudio.pack(manifest, out, part="0/2"), snapshot(out)
    assert (wdsaudio.pack(manifest, out, part="0/2"), snapshot(out)) == (first, files)


@pytest.mark.parametrize("change", ["seed", "labels", "manifest", "count", "tar"])
def test_merge_refuses_parts_that_do_not_fit(manifest, out, change):
    wdsaudio.pack(manifest, out, part="0/2")
    options = {"seed": {"seed": 1}, "labels": {"labels": "eel,dog,cat"}, "count": {"part": "1/3"}}.get(
        change, {}
    )
    if change == "manifest":
        manifest.write_text(manifest.read_text().split("\n", 1)[1])
    wdsaudio.pack(manifest, out, **{"part": "1/2"} | options)
    if change == "tar":
        os.remove(out / "part-0000-of-0002" / "shard-000000.tar")
    message = {"count": r"N = \[2, 3\]", "tar": "unfinished: 0/2"}.get(
        change, "different manifests, files or options"
    )
    with pytest.raises(wdsaudio.Error, match=message):
        wdsaudio.merge(out)
    assert not (out / "index.json").exists()


def test_merge_needs_parts_and_no_dataset(manifest, out):
    with pytest.raises(wdsaudio.NotFoundError, match="no parts"):
        wdsaudio.merge(out)
    wdsaudio.pack(manifest, out)
    with pytest.raises(wdsaudio.SettingsError, match="already holds a dataset"):
        wdsaudio.merge(out)
    with pytest.raises(wdsaudio.SettingsError, match="already holds a dataset"):
        wdsaudio.pack(manifest, out, part="0/2")


def test_rejected_rows_are_listed_once(manifest, out):
    (manifest.parent / "clips/5.wav").write_bytes(b"not audio")
    (manifest.parent / "clips/7.wav").unlink()
    for part in range(3):
        wdsaudio.pack(manifest, out, part=(part, 3), on_error="skip")
    summary = wdsaudio.merge(out)
    assert (summary.clips, summary.skipped) == (10, 2)
    assert sorted(row["row"] for row in rejected(summary)) == ["clips/5.wav", "clips/7.wav"]


def test_a_merged_dataset_can_grow_and_be_replaced(manifest, out, tmp_path):
    for part in range(2):
        wdsaudio.pack(manifest, out, part=(part, 2))
    wdsaudio.merge(out)
    wdsaudio.pack(rows(["dog"]), out, append=True)
    assert len(keys(out)) == 13
    wdsaudio.pack(rows("ab"), out, overwrite=True)
    wdsaudio.pack(rows("ab"), tmp_path / "fresh")
    assert sorted(os.listdir(out)) == sorted(os.listdir(tmp_path / "fresh"))


LOCAL_RAY = """
import ray, sys
ray.init(
    address="local", _node_ip_address="127.0.0.1", include_dashboard=False, num_cpus=2,
    object_store_memory=100_000_000, _temp_dir=sys.argv[1],
    resources={"TPU": 0},  # Where Ray finds a TPU, it asks the metadata service for its type.
)
assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
"""


def run_on_ray(recipe, tmp_path):
    # Even with usage stats off, Ray asks the clouds' metadata services where it runs, unless this file says.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    alone = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "0"}
    # On Linux too, this keeps Ray from swapping the loopback address for one that it finds by a public route.
    alone["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # A socket's path must be short. The listener would get any web request that Ray still made.
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets, socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        alone |= {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
        alone["RAY_USAGE_STATS_REPORT_URL"] = url
        script = [sys.executable, "-c", LOCAL_RAY + recipe, sockets]
        done = subprocess.run(script, cwd=tmp_path, env=os.environ | alone, capture_output=True, timeout=300)
        assert not select.select([proxy], [], [], 0)[0]
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
def test_the_manual_s_ray_recipe(tmp_path):
    manifest = make_set(tmp_path, 20, name="train.txt")
    run_on_ray(*code_blocks("docs/packing.md", "Many machines"), tmp_path)
    wdsaudio.pack(manifest, tmp_path / "whole")
    assert contents(tmp_path / "shards") == contents(tmp_path / "whole")
