"""The ids that a loader gave its classes stay with every dataset that is made from its own."""

import numpy as np

import wdsaudio


def test_derived_datasets_and_loaders_keep_the_ids(tmp_path):
    audio = {"audio": np.ones(80, np.int16), "sample_rate": 8000}
    wdsaudio.pack([audio | {"id": f"{name}{n}", "label": name} for name in "abc" for n in range(4)], tmp_path)
    ids = {"x": 0, "c": 1, "b": 2, "a": 3}
    dataset = wdsaudio.Loader(tmp_path, 4, labels=ids).dataset
    for derived in (
        dataset[:6],
        dataset.filter(labels=["b"]),
        dataset.split(0.5)[1],
        wdsaudio.Dataset(dataset),
    ):
        assert derived.labels == list(ids)
        assert [clip["label"] for clip in derived] == [ids[clip["key"][0]] for clip in derived]
        for batch in wdsaudio.Loader(derived, 4):
            assert batch["label"].tolist() == [ids[key[0]] for key in batch["key"]]
