"""A location with its storage options, whose secrets go to worker processes and into nothing that is saved.

An ordinary pickle may end in a checkpoint or in Lightning's hparams.yaml, so it leaves them out. They travel
only through `multiprocessing`'s own pickler, which writes to pipes, and under `revealing()`.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

from .locations import is_url, redact

WITHHELD = "secrets_withheld"  # The option by which a copy knows that it lacks them.
WITHHELD_CURE = (
    "This is a pickled copy, from which the secrets were left out. For Ray, Spark or a checkpoint, put them "
    "in environment variables, or open the dataset in the task that reads it."
)
# Any other option counts as a secret, since each file system has names of its own.
_PUBLIC = frozenset(
    [
        "account_name",
        "endpoint",
        "host",
        "port",
        "profile",
        "profile_name",
        "region",
        "region_name",
        "request_payer",
        "retry_deadline",
        "revision",
        "root_certificate",
        "proxy_ca_certificate",
        "proxy_excludes",
        "stall_timeout",
        "anon",
        "skip_signature",
        "allow_invalid_certificates",
        "user_agent",
        "username",
    ]
)
_PUBLIC_ENDINGS = ("_endpoint", "_url", "_path", "_file", "_filename", "_timeout", "_region", "_account_name")

_revealing = ContextVar("revealing", default=False)


@contextmanager
def revealing() -> Iterator[None]:
    """What this thread pickles meanwhile keeps its secrets. Only for bytes that go to a worker of ours."""
    token = _revealing.set(True)
    try:
        yield
    finally:
        _revealing.reset(token)


class Access:
    """Holds what a user gave to reach some data. `location` may also be a list or dict of locations."""

    def __init__(self, location: Any, options: Mapping[str, Any] | None = None) -> None:
        self.location, self.options = location, options

    def __repr__(self) -> str:
        return f"Access({_public_location(self.location)!r})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if _revealing.get():
            return _whole(self)
        location = _public_location(self.location)
        options = self.options and _public_options(self.options)
        if location != _public_location(self.location, keep=True) or options != self.options:
            options = {**(options or {}), WITHHELD: True}
        return Access, (location, options)


def _whole(access: Access) -> tuple[Any, ...]:
    return Access, (access.location, access.options)


ForkingPickler.register(Access, _whole)


def _public_location(location: Any, keep: bool = False) -> Any:
    """With `keep`, the same form with nothing taken out, to compare with."""
    if isinstance(location, Mapping):
        return {name: _public_location(inner, keep) for name, inner in location.items()}
    if isinstance(location, list | tuple):
        return [_public_location(inner, keep) for inner in location]
    if isinstance(location, str) and is_url(location) and not keep and ("@" in location or "?" in location):
        return redact(location)
    return location


def _public_options(options: Mapping[str, Any]) -> dict[str, Any]:
    public: dict[str, Any] = {}
    for name, value in options.items():
        known = str(name).lower()
        if isinstance(value, Mapping):
            if "headers" not in known and (inner := _public_options(value)):
                public[name] = inner
        elif value is None or isinstance(value, bool):
            public[name] = value
        elif known in _PUBLIC or known.endswith(_PUBLIC_ENDINGS):
            text = os.fspath(value) if isinstance(value, os.PathLike) else value
            if known == "proxy_url" and not is_url(text):
                text = f"http://{text}"  # So that its login is found.
            public[name] = value if (shown := _public_location(text)) == text else shown
    return public
