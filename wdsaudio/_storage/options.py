"""The user's `storage_options`, sorted by who consumes them."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._base.errors import SettingsError
from .._base.wording import storage_option
from .access import WITHHELD
from .locations import WEB, Url, is_url

SCHEMES = ("s3", "gs", "az", "hf", "http", "https", "sftp", "ssh", "ftp", "smb", "hdfs", "oss", "webdav")


def _seconds(name: str, value: Any) -> float:
    try:
        if 0 < float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise SettingsError(f"{storage_option(name)} must be a number of seconds above zero; got {value!r}.")


def _mapping(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    # One pair as text, which is all that a command line can give.
    if isinstance(value, str) and (pair := re.fullmatch(r"([\w-]+): *(.*)", value, re.DOTALL)):
        return {pair[1]: pair[2]}
    raise SettingsError(f"{storage_option(name)} must be a dict, or one pair written as 'Name: value'.")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for inner in value.values():
            yield from _texts(inner)
    elif isinstance(value, str) and len(value) > 3:
        yield value


def for_scheme(options: Mapping[str, Any], scheme: str) -> dict[str, Any]:
    """Options under a scheme's name, as in {"hf": {"token": ...}}, count for that kind of storage alone."""
    scoped = {
        name: inner for name, inner in options.items() if isinstance(inner, Mapping) and name in SCHEMES
    }
    common = {name: value for name, value in options.items() if name not in scoped}
    return common | dict(scoped.get(scheme, {}))


def require_scoped(options: Mapping[str, Any] | None, locations: Iterable[object]) -> None:
    """An endpoint or a token must not go to two kinds of storage, of which it is meant for one."""
    schemes = sorted({Url.parse(str(place)).scheme for place in locations if is_url(place)} - {*WEB, "file"})
    shared = [name for name in Options(options or {}).native if name not in SCHEMES and name != "anon"]
    if len(schemes) > 1 and shared:
        raise SettingsError(
            f"{storage_option(shared[0])} would go to both {schemes[0]}:// and {schemes[1]}://. Put it "
            f"under the scheme that it is for, as in {storage_option(f'{schemes[1]}.{shared[0]}')}."
        )


def without_web_secrets(options: Mapping[str, Any]) -> dict[str, Any]:
    client_options = _mapping("client_options", options.get("client_options", {}))
    client_options.pop("default_headers", None)
    return {**options, "headers": {}, "query": "", "client_options": client_options}


class Options:
    """The options for one server: ours, which are checked here, and the `native` ones of its client."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.native = dict(options)
        """What is left for the bucket's client or the fsspec file system."""
        self.withheld = bool(self.native.pop(WITHHELD, False))
        self.retry_deadline = _seconds("retry_deadline", self.native.pop("retry_deadline", 120))
        self.stall_timeout = _seconds("stall_timeout", self.native.pop("stall_timeout", 20))
        self.client_options = _mapping("client_options", self.native.pop("client_options", {}))
        self.headers = _mapping("headers", self.native.pop("headers", {}))
        self.query = str(self.native.pop("query", "")).removeprefix("?")
        self._secrets = sorted([*_texts(options), *_texts(self.headers)], key=len, reverse=True)

    def scrub(self, error: BaseException) -> str:
        """A library's message without URLs, which may be signed, and without any option's value."""
        text = str(error)
        for secret in self._secrets:
            text = text.replace(secret, "...")
        return re.sub(r"\S+://\S+", "...", text.partition("\n")[0]).rstrip(". ")
