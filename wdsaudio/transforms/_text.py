"""From text to tokens, and from tokens to ids."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from .._base.arguments import whole
from .._base.errors import SettingsError
from . import _arguments as check
from ._base import Transform
from ._work import Work

# Many tokenizers must not be called from two threads at once: Hugging Face's fast ones change their own
# truncation settings during a call, and phonemizers wrap C libraries with global state.
_TOKENIZING = threading.RLock()


class _TextTransform(Transform):
    def _converted(self, value: Any, subject: str) -> Any:
        raise NotImplementedError

    def _run(self, work: Work) -> None:
        value = work.require(self._column, self._name)
        if work.is_batch:
            raise SettingsError(
                f"{self._name} works on one clip. Move it from batch_transform= to transform=."
            )
        output = self._output or self._column
        work.sample[output] = self._converted(
            value.tolist() if hasattr(value, "tolist") else value, work.subject
        )
        work.private.discard(output)


class Tokenize(_TextTransform):
    """Writes `tokenizer(text)` to `output`: ids as an int64 tensor, string tokens as a list.

    It reads "text", or under a mapping any column, and runs only as `transform=`.

    Args:
        tokenizer: Any callable that returns a sequence of ids or strings, a mapping with "input_ids", or an
            object with `ids`. It is never called from two threads at once.
        output: The column to write.
    """

    _column = "text"
    _output: str

    def __init__(self, tokenizer: Callable[[str], Any], *, output: str = "tokens") -> None:
        if not callable(tokenizer):
            raise SettingsError(
                f"Tokenize needs a callable, not a {type(tokenizer).__name__}. "
                "For a tokenizer object that cannot be called, pass tokenizer.encode."
            )
        self._tokenizer = tokenizer
        self._output = check.output_column(output)

    def _converted(self, value: Any, subject: str) -> Any:
        if not isinstance(value, str):
            raise SettingsError(
                f"Tokenize needs text, but {self._column!r} of {subject} is {value!r:.80}. "
                "Filter such clips out, or convert the column first."
            )
        with _TOKENIZING:
            result = self._tokenizer(value)
        tokens = _unwrapped(result)
        if isinstance(tokens, list):
            if all(hasattr(token, "__index__") for token in tokens):
                return _ids(tokens)
            if all(isinstance(token, str) for token in tokens):
                return tokens
        raise SettingsError(
            f"The tokenizer returned {result!r:.80} for {subject}. It must return a sequence of ids "
            "or of strings, a mapping with 'input_ids', or an object with `ids`."
        )


def _ids(tokens: list[Any]) -> torch.Tensor:
    """On the CPU, whatever torch's default device is."""
    return torch.from_numpy(np.array(tokens, np.int64))


def _unwrapped(result: Any) -> Any:
    tokens: Any = result.get("input_ids") if isinstance(result, Mapping) else getattr(result, "ids", result)
    if getattr(tokens, "ndim", 0) == 2 and len(tokens) == 1:
        tokens = tokens[0]  # return_tensors= gives a batch of one.
    if hasattr(tokens, "tolist"):
        return tokens.tolist()
    return list(tokens) if isinstance(tokens, Iterable) and not isinstance(tokens, str) else tokens


class Vocabulary(_TextTransform):
    """Replaces a list of tokens with an int64 tensor of their ids, or a single token with its id.

    It works on "tokens", or under a mapping on any column, and runs only as `transform=`.

    Args:
        tokens: The tokens in the order of their ids, or a mapping from each token to its id.
        unknown: The token to use for one that is not listed. Without it, such a token is a `SettingsError`.
    """

    _column = "tokens"

    def __init__(self, tokens: Iterable[str] | Mapping[str, int], *, unknown: str | None = None) -> None:
        # A set's order differs between processes, and a string is more likely a file's name than an alphabet.
        if isinstance(tokens, str | set | frozenset) or not isinstance(tokens, Iterable):
            raise SettingsError(
                f"tokens must be a list of tokens or a mapping to their ids, not a {type(tokens).__name__}."
            )
        if not isinstance(tokens, Mapping):
            listed = list(tokens)
            for token, count in Counter(listed).most_common(1):
                if count > 1:
                    raise SettingsError(
                        f"The vocabulary lists {token!r} {count} times. List each token once."
                    )
            tokens = {token: position for position, token in enumerate(listed)}
        self._ids = {token: whole(f"The id of {token!r}", id_, 0) for token, id_ in tokens.items()}
        if not self._ids:
            raise SettingsError("The vocabulary is empty. Give it at least one token.")
        if unknown is not None and unknown not in self._ids:
            raise SettingsError(f"unknown must be a token of the vocabulary, and {unknown!r} is not. Add it.")
        self._unknown = None if unknown is None else self._ids[unknown]

    def _converted(self, value: Any, subject: str) -> Any:
        several = isinstance(value, list | tuple)
        ids = []
        for token in value if several else [value]:
            ids.append(self._ids.get(token, self._unknown))
            if ids[-1] is None:
                raise SettingsError(
                    f"{self._column!r} of {subject} holds {token!r}, which is not in the vocabulary. "
                    "Add it, or pass unknown= with the token to use in its place."
                )
        return _ids(ids) if several else ids[0]
