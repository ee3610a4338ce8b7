"""A stand-in for the Hugging Face Hub on loopback: as much of it as its client needs to list and read."""

import json
import re
from contextlib import contextmanager
from urllib.parse import quote, unquote

from tests.storage.servers import scripted_server

REPOSITORY = "hf://datasets/owner/corpus"
TOKEN = "hf_dummytoken"
_API = "/api/datasets/owner/corpus"


@contextmanager
def stand_in(site):
    """Lists the folder of a `website`, and redirects downloads to it. `options` are those that reach it."""

    def entry(path):
        name = str(path.relative_to(site.folder))
        if path.is_dir():
            return {"type": "directory", "path": name, "oid": "0"}
        return {
            "type": "file",
            "path": name,
            "size": path.stat().st_size,
            "oid": str(path.stat().st_mtime_ns),
        }

    def answer(target):
        path = unquote(target.partition("?")[0])
        if (
            server.seen[-1][1].get("Authorization", server.seen[-1][1].get("authorization"))
            != f"Bearer {TOKEN}"
        ):
            return 401, {}, b""
        if found := re.fullmatch("/datasets/owner/corpus/resolve/main/(.*)", path):
            if (site.folder / found[1]).is_file():
                return 302, {"Location": f"{site.url}/{quote(found[1])}?signed"}, b""
        elif found := re.fullmatch(f"{_API}/tree/main/?(.*)", path):
            if (site.folder / found[1]).is_dir():
                return 200, {}, json.dumps(list(map(entry, (site.folder / found[1]).iterdir()))).encode()
        elif path in (_API, f"{_API}/revision/main"):
            return 200, {}, json.dumps({"id": "owner/corpus"}).encode()
        return 404, {"X-Error-Code": "EntryNotFound"}, b""

    with scripted_server(answer) as server:
        server.options = {"hf": {"endpoint": server.url, "token": TOKEN}, "retry_deadline": 1}
        yield server
