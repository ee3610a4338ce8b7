"""What a state outlives: appends that add classes, and annotations."""

import json
from itertools import islice

import pytest

import wdsaudio
from tests.loading.data import assert_same, number_of, row

CLASSES = {0: "cat", 1: "dog", 2: "eel", 3: "fox", 4: "yak", 5: "ant", 6: "gnu"}


def add(folder, classes, several=False):
    names = {n: CLASSES[n // 10] for kind in classes for n in range(10 * kind, 10 * kind + 6)}
    rows = [row(n, 80) | {"label": [name] if several else name} for n, name in names.items()]
    wdsaudio.pack(rows, folder, append=folder.exists())


def ids_of(batches):
    labels = [pair for batch in batches for pair in zip(batch["key"], batch["label"], strict=True)]
    return {
        (CLASSES[number_of(key) // 10], int(label.argmax() if label.ndim else label)) for key, label in labels
    }


@pytest.mark.parametrize(
    ("several", "version", "options"),
    [(False, 2, {}), (True, 2, {}), (False, 1, {}), (False, 2, {"worker_type": "process", "num_workers": 1})],
)
def test_class_ids_never_move_under_a_state(tmp_path, several, version, options):
    def resumed(state, **more):
        loader = wdsaudio.Loader([tmp_path / "a", tmp_path / "b"], 4, **more)
        next(iter(loader))  # So that workers have seen the ids of a loader with no state.
        loader.load_state_dict(json.loads(json.dumps(state)))
        return loader

    add(tmp_path / "a", [0, 1], several)
    add(tmp_path / "b", [2, 3], several)
    first = wdsaudio.Loader([tmp_path / "a", tmp_path / "b"], 4)
    next(iter(first))
    state = first.state_dict()
    if version == 1:
        state = {name: state[name] for name in ("epoch", "history", "data", "settings")} | {"version": 1}
    add(tmp_path / "a", [4], several)
    with resumed(state, **options) as second:
        names = ["cat", "dog", "eel", "fox", "yak"]
        assert second.dataset.labels == names
        assert ids_of([*second, *second]) == {(name, number) for number, name in enumerate(names)}
    add(tmp_path / "a", [5], several)
    add(tmp_path / "b", [6], several)
    third = resumed(second.state_dict())
    assert ids_of(third) == {(name, number) for number, name in enumerate([*names, "ant", "gnu"])}


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("labels", [["owl", "dog", "cat"], {"cat": 2, "owl": 0, "dog": 1}])
def test_given_labels_set_the_ids(tmp_path, labels, several):
    add(tmp_path / "a", [0, 1], several)
    dataset = wdsaudio.Dataset(tmp_path / "a")
    loader = wdsaudio.Loader(dataset, 12, labels=labels)
    (batch,) = loader
    assert ids_of([batch]) == {("dog", 1), ("cat", 2)} and batch["label"].shape == (
        (12, 3) if several else (12,)
    )
    assert loader.dataset.labels == ["owl", "dog", "cat"] and dataset.labels == ["cat", "dog"]
    wdsaudio.Loader(dataset, 12, labels=["owl", "dog", "cat", "new"]).load_state_dict(loader.state_dict())
    with pytest.raises(wdsaudio.StateError, match="Pass the labels="):
        wdsaudio.Loader(dataset, 12).load_state_dict(loader.state_dict())


def test_given_labels_must_name_each_class_of_the_chosen_clips_once(tmp_path):
    add(tmp_path / "a", [0, 1])
    for labels, message in [
        (["dog"], "lacks 1 classes.*cat"),
        (["cat", "cat"], "twice"),
        ({"cat": 1, "dog": 2}, "from 0 to 1"),
        ("cat", "a list"),
    ]:
        with pytest.raises(wdsaudio.SettingsError, match=message):
            wdsaudio.Loader(tmp_path / "a", 4, labels=labels)
    dogs = wdsaudio.Dataset(tmp_path / "a").filter(labels=["dog"])
    assert ids_of(wdsaudio.Loader(dogs, 4, labels=["dog"])) == {("dog", 0)}


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"batch_size": 4, "weights": "score"}, {"score": 9.0}, "column that weights= reads"),
        ({"batch_size": 4, "balance": "speaker"}, {"speaker": "s1"}, "column that balance= reads"),
        ({"batch_size": 4, "balance": True}, {"label": "class1"}, "column that balance= reads"),
        ({"batch_tokens": 40, "length": "count"}, {"count": 9}, "column that length= reads"),
        (
            {"batch_size": 4, "rows": wdsaudio.Groups("speaker", 2)},
            {"speaker": "s1"},
            "column that rows= reads",
        ),
        ({"batch_size": 4}, {"score": 0.0}, "annotation has changed its column"),
    ],
)
def test_a_state_outlives_an_annotation_unless_that_changes_the_clips_or_their_order(
    tmp_path, options, change, message
):
    def resumed():
        chosen = wdsaudio.Dataset(tmp_path).filter(where={"score": lambda score: score > 0.5})
        loader = wdsaudio.Loader(chosen, columns=["label"], **options)
        loader.load_state_dict(state or loader.state_dict())
        return loader

    rows = [
        row(n, 80, speaker=f"s{n % 3}", score=1.0 + n % 4, count=5 + n % 3, text="old") for n in range(30)
    ]
    wdsaudio.pack(rows, tmp_path)
    state = None
    whole, loader = list(resumed()), resumed()
    list(islice(loader, 2))
    state = loader.state_dict()
    wdsaudio.annotate(tmp_path, [{"key": "clip00000", "text": "new", "snr": 3.0}])
    assert_same(resumed(), whole[2:])
    wdsaudio.annotate(tmp_path, [{"key": "clip00000", **change}])
    with pytest.raises(wdsaudio.StateError, match=message):
        resumed()


def test_a_balanced_state_of_version_1_does_not_outlive_corrected_labels(tmp_path):
    wdsaudio.pack([row(n, 80) for n in range(30)], tmp_path)
    saved = wdsaudio.Loader(tmp_path, 4, balance=True).state_dict()
    state = {name: saved[name] for name in ("epoch", "history", "data", "settings")} | {"version": 1}
    wdsaudio.annotate(tmp_path, [{"key": "clip00000", "snr": 3.0}])
    wdsaudio.Loader(tmp_path, 4, balance=True).load_state_dict(state)
    wdsaudio.annotate(tmp_path, [{"key": "clip00000", "label": "class1"}])
    with pytest.raises(wdsaudio.StateError, match="column that balance= reads"):
        wdsaudio.Loader(tmp_path, 4, balance=True).load_state_dict(state)
