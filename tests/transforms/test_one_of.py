from collections import Counter

import pytest
import torch

from tests.transforms.samples import batch, clip, clips
from wdsaudio import SettingsError
from wdsaudio import transforms as T


def test_each_clip_gets_one_choice_as_often_as_its_weight():
    choices = [T.Rescale(0, 1), [T.Rescale(0, 1), T.Rescale(2)], T.Rescale(0, 3), T.Rescale(0, 4)]
    sample = batch(clips([2] * 2000)) | {"audio": torch.zeros(2000, 1, 2)}
    counts = Counter(T.OneOf(choices, [1, 3, 0, 4], 0.8)(sample)["audio"][:, 0, 0].tolist())
    assert counts == pytest.approx({0: 400, 1: 200, 2: 600, 4: 800}, abs=55)


def test_a_clip_may_choose_among_functions_and_columns():
    transform = T.Compose({"text": T.OneOf([str.upper, [str.title, lambda text: text + "!"], []])})
    assert {transform(clip(1, seed=seed, text="hi"))["text"] for seed in range(20)} == {"HI", "Hi!", "hi"}


def test_a_function_of_the_whole_batch_is_refused():
    with pytest.raises(SettingsError, match="Wrap a function"):
        T.OneOf([T.Gain(), {"audio": torch.neg}])(batch(clips([5, 5])))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "at least one"),
        ((T.Gain(),), "needs a list"),
        (([T.Gain(), 3],), "not 3"),
        (([T.Gain(), [T.Fbank()]],), "Fbank cannot be inside"),
        (([T.Gain()], [1, 2]), "each of the 1 steps"),
        (([T.Gain()], 0.5), "each of the 1 steps"),
        (([T.Gain()], [0]), "not all of them 0"),
        (([T.Gain(), T.Gain()], [2, -1]), "A weight"),
        (([T.Gain()], None, 2), "p must"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(SettingsError, match=message):
        T.OneOf(*arguments)
