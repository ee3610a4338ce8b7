"""What web servers do beside sending files: redirects, Retry-After, compression and odd paths."""

import gzip
import time
from contextlib import ExitStack
from email.utils import formatdate
from types import SimpleNamespace

import pytest

import wdsaudio
from tests.packing.helpers import keys, rows
from tests.storage.servers import scripted_server
from tests.storage.support import DATA, everything_in
from wdsaudio import SettingsError, StorageError
from wdsaudio._storage import open_store, remote, split

SECRET = "hunter2secret"


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(scripted_server(answer))


def redirect(target, status=302):
    return status, {"Location": target}, b"Moved."


@pytest.mark.parametrize("status", [301, 302, 307])
def test_no_secret_follows_a_redirect_to_another_origin(serve, status):
    other = serve(lambda path: redirect("/b") if path != "/b" else (200, {}, b"data"))
    home = serve(
        lambda path: redirect("/moved" if path.startswith("/a") else f"{other.url}/a?theirs", status)
    )
    options = {"headers": {"X-Api-Key": SECRET}, "client_options": {"default_headers": {"X-Also": SECRET}}}
    store = open_store(home.url.replace("//", "//me:password@") + f"?token={SECRET}", options)
    assert (store.read("a"), store.read("a", 1, 3)) == (b"data", b"at")
    assert [path for path, _ in other.seen[:2]] == ["/a?theirs", "/b"]
    assert {name for _, headers in other.seen for name in headers} == {
        *("Host", "User-Agent", "Accept-Encoding", "Range")
    }
    path, headers = home.seen[1]
    assert (path, headers["X-Api-Key"], headers["X-Also"]) == ("/moved", SECRET, SECRET)


def test_default_headers_stay_away_from_a_host_that_an_index_names(serve):
    home, other = (serve(lambda _: (200, {}, b"data")) for _ in range(2))
    store = open_store(home.url, {"client_options": {"default_headers": {"X-Api-Key": SECRET}}})
    assert store.read(f"{other.url}/a") == b"data"
    assert SECRET not in str(other.seen)


@pytest.mark.parametrize(
    ("target", "cause"),
    [("/a", "more than 10 times"), ("file:///a", "not on the web"), ("http://[", "malformed")],
)
def test_a_redirect_that_leads_nowhere_is_an_error(serve, target, cause):
    with pytest.raises(StorageError, match=cause) as caught:
        open_store(f"{serve(lambda _: redirect(target)).url}?token={SECRET}").read("a")
    assert SECRET not in everything_in(caught.value)


@pytest.fixture
def clock(monkeypatch):
    """Makes the retries' pauses pass at once."""
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(remote, "time", clock)
    monkeypatch.setattr(remote, "pause", lambda seconds: setattr(clock, "now", clock.now + seconds))
    return clock


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_retry_after_is_honoured_past_the_deadline(serve, clock, caplog, status, as_date):
    header = formatdate(time.time() + 302, usegmt=True) if as_date else "300"
    server = serve(
        lambda _: (status, {"Retry-After": header}, b"") if clock.now < 200 else (200, {}, b"data")
    )
    assert open_store(server.url).read("a") == b"data"
    assert (len(server.seen), 280 < clock.now < 304) == (2, True)
    assert "as it asks" in caplog.text


@pytest.mark.parametrize(
    "header", ['"resolvers";r=0;t=250', '"a";r=9;t=3000, "b";r=0;t=250', "limit=9, reset=250"]
)
def test_a_rate_limit_is_waited_out(serve, clock, header):
    server = serve(lambda _: (429, {"RateLimit": header}, b"") if clock.now < 251 else (200, {}, b"data"))
    assert open_store(server.url).read("a") == b"data"
    assert (len(server.seen), clock.now < 254) == (2, True)


def test_ranges_go_to_a_redirects_target_until_it_expires(serve):
    signature = "1"
    cdn = serve(lambda path: (200, {}, b"data") if path.endswith(signature) else (403, {}, b""))
    home = serve(lambda _: redirect(f"{cdn.url}/a?sig={signature}"))
    store = open_store(home.url, {"headers": {"X-Key": SECRET}})
    for signature in "1", "2":
        assert [store.read("a", at, at + 1) for at in range(3)] == [b"d", b"a", b"t"]
        assert len(home.seen) == int(signature)
    assert store.retries == 0
    assert SECRET not in str(cdn.seen)


@pytest.mark.parametrize(("header", "ends"), [("86400", 720), ("100", 720), ("soon", 120), ("-5", 120)])
def test_retry_after_has_a_cap(serve, clock, header, ends):
    with pytest.raises(StorageError, match="429"):
        open_store(serve(lambda _: (429, {"Retry-After": header}, b"")).url).read("a")
    assert clock.now == pytest.approx(1 + ends)


@pytest.mark.parametrize(
    "path", ["/refs%2Fmain/a.tar", "/o/set%2Fa.tar?alt=media", "/a%2Bb/c%3Ad", "/a+b/c:d", "/a//b", "/a%2525"]
)
def test_a_url_is_asked_for_as_it_was_given(serve, path):
    server = serve(lambda _: (200, {}, b"data"))
    folder, name = split(server.url + path)
    assert open_store(folder).read(name) == open_store(".").read(server.url + path) == b"data"
    assert [asked for asked, _ in server.seen] == [path, path]


def test_escaped_slashes_reach_a_dataset_and_an_index_of_its_tars(serve, tmp_path):
    wdsaudio.pack(rows("ab"), tmp_path / "set")
    files = {f"/a%2Fb/{path.name}": path.read_bytes() for path in (tmp_path / "set").iterdir()}
    files["/c%2Fd.tar"] = files["/a%2Fb/shard-000000.tar"]
    server = serve(lambda path: (200, {}, files[path]) if path in files else (404, {}, b""))
    wdsaudio.index(f"{server.url}/c%2Fd.tar", tmp_path / "index")
    for source in f"{server.url}/a%2Fb", f"{server.url}/c%2Fd.tar", tmp_path / "index":
        assert keys(source) == keys(tmp_path / "set")


def test_a_compressed_answer_gives_the_object_or_says_why_not(serve):
    packed = gzip.compress(DATA)
    store = open_store(serve(lambda _: (200, {"Content-Encoding": "gzip"}, packed)).url)
    assert (store.read("a"), store.size("a"), store.reader("a").read()) == (DATA, len(DATA), DATA)
    with pytest.raises(StorageError, match=r"/a: the server compresses it with gzip .* Store it plain"):
        store.read("a", 0, 9)
    assert (store.read("a.gz"), store.read("a.gz", 0, 9)) == (packed, packed[:9])
    with pytest.raises(StorageError, match="compresses it with br"):
        open_store(serve(lambda _: (200, {"Content-Encoding": "br"}, b"?")).url).read("a")


def test_a_bucket_object_with_a_content_encoding_is_treated_alike(s3):
    for name, encoding, body in ("zipped", "gzip", gzip.compress(DATA)), ("plain", "utf-8", DATA):
        s3.client.put_object(Bucket=s3.bucket, Key=f"encoded/{name}", Body=body, ContentEncoding=encoding)
    store = open_store(f"s3://{s3.bucket}/encoded", s3.options)
    assert store.read("zipped") == store.read("plain") == store.read("plain", 0, len(DATA)) == DATA
    with pytest.raises(StorageError, match="compresses it with gzip"):
        store.read("zipped", 0, 9)


def test_another_range_than_was_asked_for_is_never_taken(serve):
    server = serve(lambda _: (206, {"Content-Range": "bytes 0-3/100"}, b"data"))
    with pytest.raises(StorageError, match="another range"):
        open_store(server.url, {"retry_deadline": 0.01}).read("a", 4, 8)


@pytest.mark.parametrize("named_by", ["option", "variable"])
def test_requests_go_through_a_proxy(serve, monkeypatch, named_by):
    direct, proxy = serve(lambda _: (200, {}, b"direct")), serve(lambda _: (200, {}, b"proxied"))
    address = proxy.url.replace("//", "//me:password@")
    for excluded, expected in ("", b"proxied"), ("127.0.0.1", b"direct"):
        options = {"proxy_url": address, "proxy_excludes": excluded} if named_by == "option" else {}
        monkeypatch.setenv("http_proxy", address if named_by == "variable" else "")
        monkeypatch.setenv("no_proxy", excluded)
        assert open_store(direct.url, {"client_options": options}).read("a") == expected
    ((path, headers),) = proxy.seen
    assert (path, headers["proxy-authorization"][:6]) == (f"{direct.url}/a", "Basic ")


def test_a_certificate_given_as_a_path_is_refused(web):
    store = open_store(
        web.endpoint.replace("http", "https"), {"client_options": {"root_certificate": "ca.pem"}}
    )
    with pytest.raises(SettingsError, match="text of a PEM file"):
        store.read("a")
