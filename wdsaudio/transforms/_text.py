"""From text to tokens, and from tokens to ids."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from .._base.arguments import checked_int
from .._base.errors import SettingsError
from .._batch.batch import Batch
from .._batch.column import Column, Entry
from . import _arguments as check
from ._base import Scope, Transform, require_column, subject
from ._functions import naming_the_clip

# Many tokenizers must not be called from two threads at once: Hugging Face's fast ones change their own
# truncation settings during a call, and phonemizers wrap C libraries with global state.
_TOKENIZING = threading.RLock()


class _TextTransform(Transform):
    """Converts each clip's value by itself, before collation."""

    def _converted(self, value: Any, where: Callable[[], str]) -> Any:
        """`where` names the column and the clip, for a message."""
        raise NotImplementedError

    def _apply(self, batch: Batch, scope: Scope) -> Batch:
        if not scope.per_clip:
            raise SettingsError(
                f"{self._name} works on one clip. Move it from batch_transform= to transform=."
            )
        for name in self._columns:
            require_column(batch, name, self._name)
            values = list(batch.joined(name, "list", 0).values)
            for row in self._chosen(batch, scope):
                value = values[row].tolist() if hasattr(values[row], "tolist") else values[row]
                with naming_the_clip(self._name, batch, row):
                    values[row] = self._converted(value, partial(_where, batch, name, row))
            batch.columns[self._output or name] = Column(Entry(), values)
        return batch


def _where(batch: Batch, name: str, row: int) -> str:
    return f"{name!r} of {subject(batch, row)}"


class Tokenize(_TextTransform):
    """Writes `tokenizer(text)` to `output`: ids as an int64 tensor, string tokens as a list.

    It reads "text", or under a mapping any column, and runs only as `transform=`.

    Args:
        tokenizer: Any callable that returns a sequence of ids or strings, a mapping with "input_ids", or an
            object with `ids`. It is never called from two threads at once.
        output: The column to write.
    """

    _columns = ("text",)
    _calls_users_code = True

    def __init__(self, tokenizer: Callable[[str], Any], *, output: str = "tokens") -> None:
        if not callable(tokenizer):
            raise SettingsError(
                f"Tokenize needs a callable, not a {type(tokenizer).__name__}. "
                "For a tokenizer object that cannot be called, pass tokenizer.encode."
            )
        self._tokenizer = tokenizer
        self._output = check.new_column("output", output)

    def _converted(self, value: Any, where: Callable[[], str]) -> Any:
        if not isinstance(value, str):
            raise SettingsError(
                f"Tokenize needs text, but {where()} is {value!r:.80}. "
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
            f"The tokenizer returned {result!r:.80} for {where()}. It must return a sequence of ids "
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

    _columns = ("tokens",)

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
        self._ids = {token: checked_int(f"The id of {token!r}", id_, 0) for token, id_ in tokens.items()}
        if not self._ids:
            raise SettingsError("The vocabulary is empty. Give it at least one token.")
        if unknown is not None and unknown not in self._ids:
            raise SettingsError(f"unknown must be a token of the vocabulary, and {unknown!r} is not. Add it.")
        self._unknown = None if unknown is None else self._ids[unknown]

    def _converted(self, value: Any, where: Callable[[], str]) -> Any:
        several = isinstance(value, list | tuple)
        ids = []
        for token in value if several else [value]:
            ids.append(self._ids.get(token, self._unknown))
            if ids[-1] is None:
                raise SettingsError(
                    f"{where()} holds {token!r}, which is not in the vocabulary. "
                    "Add it, or pass unknown= with the token to use in its place."
                )
        return _ids(ids) if several else ids[0]
