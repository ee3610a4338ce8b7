import numpy as np
import pytest

import wdsaudio
from tests.editing.data import key, keys, make
from tests.loading.data import RATE, assert_same, keys_of, loaders, waveform

COLUMNS = ["recording", "offset", "speaker", "label"]


def windows(dataset):
    return dataset.filter(where={"take": [0, 1, 2]}).windows(0.02, hop=0.015).filter(min_seconds=0.005)


def segments(dataset):
    rows = [
        {
            "key": key(n),
            "start": at / 500,
            "end": 0.004 + at / 400,
            "speaker": f"p{at}",
            "label": "ab"[at % 2],
        }
        for n in range(0, 40, 2)
        for at in range(3)
    ]
    return dataset.segments(rows).split(0.2)[0]


def mixed(dataset):
    return wdsaudio.Dataset([windows(dataset[:9]), segments(dataset[9:])])


@pytest.mark.parametrize("batching", [{"batch_size": 7, "fetch": "blocks"}, {"batch_seconds": 0.1}])
@pytest.mark.parametrize("cut", [windows, segments, mixed])
def test_each_excerpt_comes_once_with_its_own_samples_and_columns(dataset, cut, batching):
    excerpts = cut(dataset)
    ranks = [list(loader) for loader in loaders(excerpts, 2, columns=COLUMNS, **batching)]
    assert len(ranks[0]) == len(ranks[1])
    assert sorted(keys_of(ranks[0] + ranks[1])) == sorted(keys(excerpts))
    for batch in ranks[0]:
        for row, name in enumerate(batch["key"]):
            clip, length = excerpts[name], int(batch["lengths"][row])
            assert [batch[column][row] for column in COLUMNS] == pytest.approx([clip[c] for c in COLUMNS])
            expected = waveform(clip["recording"])[round(clip["offset"] * RATE) :][: clip["audio"].shape[1]]
            assert np.array_equal(batch["audio"][row, 0, :length], expected)


@pytest.mark.parametrize("cut", [windows, segments])
def test_a_state_resumes_after_an_annotation_and_an_append(folder, cut):
    def loader(cut=cut):
        return wdsaudio.Loader(cut(wdsaudio.Dataset(folder)), 5, seconds=0.01, columns=COLUMNS, num_workers=0)

    first = loader()
    batches = iter(first)
    next(batches)
    state, rest = first.state_dict(), list(batches)
    wdsaudio.annotate(folder, {key(2): {"snr": 1}})
    make(folder, range(40, 43), append=True)
    second = loader()
    second.load_state_dict(state)
    assert_same(second, rest)
    with pytest.raises(wdsaudio.StateError):
        loader(lambda dataset: dataset.windows(0.03)).load_state_dict(state)
