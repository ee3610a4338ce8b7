import pickle

import numpy as np
import pytest
import torch

from tests.transforms.samples import batch, clip, clips
from wdsaudio import SettingsError
from wdsaudio import transforms as T


def tokens(transform, text):
    result = transform(clip(text=text))
    assert result["text"] == text
    assert result["tokens"].dtype == torch.int64
    return result["tokens"].tolist()


@pytest.mark.parametrize(
    "form", [list, tuple, iter, bytes, np.array, torch.tensor, lambda ids: {"input_ids": ids}]
)
def test_any_sequence_of_ids(form):
    tokenize = T.Tokenize(lambda text: form(list(text.encode())))
    assert tokens(tokenize, "ab") == [97, 98]
    assert tokens(tokenize, "") == []


def test_hugging_face_tokenizers():
    transformers = pytest.importorskip("transformers")
    tokenizers = pytest.importorskip("tokenizers")
    bare = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "one": 1, "two": 2}, "?"))
    bare.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=bare)
    for tokenizer in (bare.encode, wrapped):
        assert tokens(pickle.loads(pickle.dumps(T.Tokenize(tokenizer))), "two one six") == [2, 1, 0]
    assert tokens(T.Tokenize(lambda text: wrapped(text, return_tensors="pt")), "two") == [2]


def test_words_to_ids():
    transform = T.Compose(T.Tokenize(str.split), T.Vocabulary(["<unk>", "one", "two"], unknown="<unk>"))
    transform = pickle.loads(pickle.dumps(transform))
    assert tokens(transform, "two six one") == [2, 0, 1]
    assert tokens(transform, "") == []


def test_a_single_token_gives_a_single_id():
    assert T.Compose({"speaker": T.Vocabulary({"ann": 5, "bo": 9})})({"speaker": "bo"}) == {"speaker": 9}


def test_an_unknown_token_is_named_with_its_clip():
    with pytest.raises(SettingsError, match=r"clip 'clip0' holds 'c'.*unknown="):
        T.Compose({"text": [list, T.Vocabulary(["a", "b"])]})(clip(text="abc"))


@pytest.mark.parametrize("result", [None, "ab", 3, [0.5], [1, "a"], [[1], [2]], {"ids": [1]}])
def test_what_is_no_tokens_is_refused(result):
    with pytest.raises(SettingsError, match=r"returned .* for 'text' of clip 'clip0'"):
        T.Tokenize(lambda text: result)(clip(text="ab"))


def test_missing_text_and_batches_are_refused():
    with pytest.raises(SettingsError, match="'text' of clip 'clip0' is None"):
        T.Tokenize(list)(clip(text=None))
    with pytest.raises(SettingsError, match="to transform="):
        T.Tokenize(list)(batch(clips([5])) | {"text": ["a"]})
