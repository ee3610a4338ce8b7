"""Tells URLs from paths, takes them apart, and keeps their secrets out of sight."""

import os
import posixpath
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

Location = str | os.PathLike[str]

WEB = ("http", "https")

# A scheme has two letters or more, so that "C://clips" is a path.
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
# The second form is a password pasted in with a raw "/", as against a port or an IPv6 address.
_LOGIN = re.compile(r"[^/?]*@|[^/:?\[]+:(?!\d*(?:[/?]|$))[^@]*@")
# In these, "container@account" names a place and is no login.
_ACCOUNT_IN_HOST = ("abfs", "abfss", "wasb", "wasbs")
# In these, "?" is an ordinary character of a key.
_WITHOUT_QUERY = ("s3", "gs", "file")
# In these, escapes are decoded. A web path keeps them: to a server, "a%2Fb" need not be "a/b".
_DECODED = ("az", "file")
# Braces stay, because a pattern of shards is expanded later.
_SAFE = "/~!$&'()*+,;=:@{}"
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class Url(NamedTuple):
    """A URL in parts. `path` has no leading "/"; `login` and `query` are secret."""

    scheme: str
    login: str
    host: str
    path: str
    query: str

    @classmethod
    @lru_cache(maxsize=64)  # A row of a list has its folder and its file parsed several times.
    def parse(cls, text: str) -> "Url":
        scheme, _, rest = text.partition("://")
        scheme, login, query = scheme.lower(), "", ""
        if scheme not in _ACCOUNT_IN_HOST and (found := _LOGIN.match(rest)):
            login, rest = found[0][:-1], rest[found.end() :]
        if scheme in WEB:
            rest = rest.partition("#")[0]
        if scheme not in _WITHOUT_QUERY:
            rest, _, query = rest.partition("?")
        host, _, path = rest.partition("/")
        if scheme in WEB:
            path = quote(_LONE_PERCENT.sub("%25", path), safe=f"{_SAFE}%")
        return cls(scheme, login, host, unquote(path) if scheme in _DECODED else path, query)

    def join(self, name: str) -> "Url":
        name = quote(name, safe=_SAFE) if self.scheme in WEB else name
        return self._replace(path=posixpath.normpath(f"/{self.path}/{name}").lstrip("/"))

    def name_in(self, folder: "Url") -> str:
        """The name that leads here from `folder`: a relative one if that can be spelt, else this URL."""
        name = posixpath.relpath(f"/{self.path}", f"/{folder.path}")
        name = unquote(name) if self.scheme in WEB else name
        return name if str(folder.join(name)) == str(self) else str(self)

    def reveal(self) -> str:
        """The whole URL, secrets included."""
        path = quote(self.path, safe=_SAFE) if self.scheme in _DECODED else self.path
        login = f"{self.login}@" if self.login else ""
        query = f"?{self.query}" if self.query else ""
        return f"{self.scheme}://{login}{self.host}{'/' if path else ''}{path}{query}"

    def __repr__(self) -> str:
        return self._replace(login="", query="").reveal()


def is_url(location: object) -> bool:
    return isinstance(location, str) and "://" in location and _SCHEME.match(location) is not None


def redact(location: Location) -> str:
    """The location without its login and its query, fit for a message or an index."""
    text = os.fspath(location)
    return str(Url.parse(text)) if is_url(text) else text


def split(location: Location) -> tuple[str, str]:
    """The folder of a file, with any login and signed query, and the name by which a Store there finds it."""
    text = os.fspath(location)
    if not is_url(text):
        folder, name = os.path.split(text)
        return folder or ".", name
    url = Url.parse(text)
    folder, name = posixpath.split(url.path)
    home = url._replace(path=folder)
    return home.reveal(), url.name_in(home) if name and url.scheme in WEB else name
