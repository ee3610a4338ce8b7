"""What pack shows before it starts, and in whose words."""

import logging

import pytest

import wdsaudio
from tests.manifests.helpers import write
from tests.packing.helpers import encoded, rows, run, snapshot

TABLE = 'filename,class_name,site,caption,start,end\nclips/0.wav,Aves,aaa,"Hi, you",1,2\n'


def test_a_dry_run_shows_the_parts_and_writes_nothing(manifest, out):
    done = run("pack", write(manifest, TABLE), out, "--dry-run")
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        f"Reading {manifest}",
        "  format   delimited",
        f"  options  --separator , --audio-column filename --root {manifest.parent}",
        "  audio    filename",
        "  id       none",
        "  label    class_name",
        "  text     none (or caption: --rename caption=text)",
        "  others   site, caption, start, end",
        "The first rows:",
        '  clips/0  {"path": "clips/0.wav", "label": "Aves", "site": "aaa", "caption": "Hi, you", '
        '"start": 1, "end": 2}',
        f"    audio: {manifest.parent}/clips/0.wav",
        "Checked the paths and labels of every row (1); 0 cannot be packed. Nothing was written.",
    ]
    assert not out.exists()


def test_a_dry_run_reports_missing_files_among_the_first_rows(manifest, capsys):
    write(manifest, "none.wav|x\n" + "clips/0.wav|x\n" * 1500 + "unseen.wav|x\n")
    with pytest.raises(wdsaudio.ManifestError, match=r"(?s)1 row cannot.*none\.wav"):
        wdsaudio.pack(manifest, dry_run=True)
    assert wdsaudio.pack(manifest, dry_run=True, on_error="skip").clips == 0
    assert "the first 1,000 rows; 1 cannot be packed" in capsys.readouterr().out
    with pytest.raises(wdsaudio.SettingsError, match="dry_run=True"):
        wdsaudio.pack(manifest)


def test_python_logs_the_preview_and_names_arguments(manifest, out, caplog, capsys):
    with caplog.at_level(logging.INFO, "wdsaudio"):
        wdsaudio.pack(write(manifest, TABLE), out)
    assert '(or caption: rename="caption=text")' in caplog.text
    assert "--" not in caplog.text
    assert capsys.readouterr().out == ""


def test_the_command_names_flags(manifest, out):
    assert "--shard-clips must be a whole number" in run("pack", manifest, out, "--shard-clips", 0).stderr


def test_control_characters_never_reach_the_terminal(tmp_path, out):
    write(tmp_path / "a\x1b[2J\nforged.wav", encoded(0))
    row = '{"path": "%s\\u001b[2J\\nforged.wav", "label": "\\u001b[31m\\nforged\\u009b", "\\nforged": 1}\n'
    manifest = write(tmp_path / "list\x1b.jsonl", row % "b" + row % "a" * 2)
    for options in ([], ["--on-error", "skip"]):
        done = run("pack", manifest, out, *options)
        shown = done.stdout + done.stderr
        assert not any(raw in shown for raw in ("\x1b", "\x9b", "\nforged"))
    assert r"labels   1 (\x1b[31m\nforged\x9b)" in shown
    assert "Duplicate rows" in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group_by": "speaker"}, "no column 'speaker'"),
        ({"labels": "dog,cat"}, "'eel' is not among the classes"),
        ({"labels": "ant", "on_error": "skip"}, "No clip is left"),
        ({"labels_from": "out"}, "'eel' is not among the classes"),
        ({"label_type": "number"}, "not a finite number"),
        ({"labels": "eel,dog,cat", "append": True}, "An append keeps"),
    ],
)
def test_a_dry_run_is_refused_as_the_pack_is(manifest, out, monkeypatch, options, cause):
    monkeypatch.chdir(out.parent)
    wdsaudio.pack(rows(["dog", "cat"]), out)
    before, messages = snapshot(out), []
    for dry_run in (True, False):
        with pytest.raises(wdsaudio.Error, match=cause) as refusal:
            wdsaudio.pack(manifest, out, dry_run=dry_run, overwrite="append" not in options, **options)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]
    assert snapshot(out) == before


def test_a_dry_run_refuses_nothing_that_later_rows_make_good(manifest):
    write(manifest, "path,label,take\n" + "clips/0.wav,dog,\n" * 1200 + "clips/1.wav,cat,1\n")
    assert wdsaudio.pack(manifest, dry_run=True, group_by="take").clips == 0
    assert wdsaudio.pack(manifest, dry_run=True, labels="cat", on_error="skip").clips == 0
    with pytest.raises(wdsaudio.ManifestError, match="no column 'tape'"):
        wdsaudio.pack(manifest, dry_run=True, group_by="tape")
