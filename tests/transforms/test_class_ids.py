"""Sets that were packed apart cannot give one class two ids."""

import pytest

import wdsaudio
from tests.loading.data import row


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    for classes in "cat dog eel", "dog eel", "cat dog", "dog yak":
        rows = [row(number) | {"label": name} for number, name in enumerate(classes.split())]
        wdsaudio.pack(rows, folder / classes, shuffle=False)
    return lambda classes, **settings: wdsaudio.Loader(folder / classes, 3, num_workers=0, **settings)


@pytest.mark.parametrize(("first", "second"), [("cat dog eel", "dog eel"), ("dog eel", "cat dog eel")])
def test_classes_within_or_around_those_of_an_open_loader_need_labels(sets, first, second):
    with sets(first):
        with pytest.raises(wdsaudio.SettingsError, match=r"'dog' has the id.*labels="):
            sets(second)
        sets(second, columns=[]).close()
    sets(second).close()


def test_labels_give_the_same_ids(sets):
    with sets("cat dog eel") as train, sets("dog eel", labels=train.dataset.labels) as test:
        assert sorted(next(iter(test))["label"].tolist()) == [1, 2]


def test_the_same_ids_and_other_tasks_need_nothing(sets):
    with sets("cat dog eel"), sets("cat dog") as same, sets("dog yak") as other:
        assert (same.dataset.labels, other.dataset.labels) == (["cat", "dog"], ["dog", "yak"])


def test_a_loader_is_open_while_it_can_be_in_use(sets):
    sets("dog eel")  # Nothing refers to it.
    train = sets("cat dog eel")
    train.close()
    next(iter(train))
    with train, pytest.raises(wdsaudio.SettingsError, match="labels="):
        sets("dog eel")


def test_a_new_mix_may_drop_classes_whose_ids_it_does_not_deliver(tmp_path):
    wdsaudio.pack(map(row, range(4)), tmp_path / "classes")
    wdsaudio.pack([{"audio": row(number)["audio"]} for number in range(4)], tmp_path / "none")

    def loader(*names, **settings):
        mix = wdsaudio.Mix({name: tmp_path / name for name in names})
        return wdsaudio.Loader(mix, 2, columns=[], num_workers=0, **settings)

    with loader("classes", "none", labels=[f"class{n}" for n in (3, 2, 1, 0)]) as old, loader("none") as new:
        new.load_state_dict(old.state_dict(), new_mix=True)
        assert set(next(iter(new))["source_name"]) == {"none"}
