"""Whole datasets on Azurite, on a stand-in for Google Cloud Storage, and over HTTPS."""

import shutil
import uuid

import pytest
import torch
import trustme

import wdsaudio
from tests.packing.helpers import keys, make_set, rows, snapshot
from tests.storage.servers import WebServer
from wdsaudio._storage import open_store


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return make_set(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def local(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    wdsaudio.pack(manifest, folder, shard_clips=5)
    return folder


def assert_loads_alike(url, options, local):
    loaders = wdsaudio.Loader(url, 4, storage_options=options), wdsaudio.Loader(local, 4)
    pairs = list(zip(*loaders, strict=True))
    assert len(pairs) == 3
    for there, here in pairs:
        assert there["key"] == here["key"]
        assert torch.equal(there["audio"], here["audio"])


@pytest.mark.parametrize("scheme", ["az", "gs"])
def test_every_writing_command(request, scheme, manifest, local):
    access = request.getfixturevalue("azure").options if scheme == "az" else request.getfixturevalue("google")
    url, options = f"{scheme}://audio/{uuid.uuid4().hex}", {"storage_options": access}
    wdsaudio.pack(manifest, url, shard_clips=5, **options)
    store = open_store(url, access)
    assert {name: store.read(name) for name in store.names()[1:]} == snapshot(local)
    assert_loads_alike(url, access, local)

    wdsaudio.index(f"{url}/shard-{{000000..000002}}.tar", f"{url}-index", **options)
    assert_loads_alike(f"{url}-index", access, local)

    wdsaudio.pack(rows("ab"), url, append=True, **options)
    assert len(keys(url, **options)) == 14
    wdsaudio.pack(rows("a"), url, overwrite=True, **options)
    assert keys(url, **options) == ["c0"]
    assert store.names()[2:] == ["index.json", "shard-000004.clips", "shard-000004.tar"]

    for part in range(2):
        wdsaudio.pack(manifest, f"{url}-parts", part=(part, 2), **options)
    assert wdsaudio.merge(f"{url}-parts", **options).clips == 12
    assert sorted(keys(f"{url}-parts", **options)) == sorted(keys(local))


def test_azure_refuses_a_wrong_key(azure):
    with pytest.raises(wdsaudio.StorageError, match=r"403.*credentials"):
        wdsaudio.Dataset(
            f"az://{azure.container}/a", storage_options=azure.options | {"account_key": "d3Jvbmc="}
        )


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def https(authority, local, tmp_path_factory):
    folder = tmp_path_factory.mktemp("https")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    shutil.copytree(local, folder / "root" / "set")
    with WebServer(folder / "root", certificate=folder / "server.pem") as server:
        yield server


@pytest.fixture(params=["web", "bucket"])
def secure(request, https):
    if request.param == "web":
        return f"{https.endpoint}/set", {}
    return "s3://set", {"endpoint": https.endpoint, "access_key_id": "dummy", "secret_access_key": "dummy"}


@pytest.mark.parametrize("trusted_by", ["option", "variable"])
def test_loading_over_https(secure, authority, local, tmp_path, monkeypatch, trusted_by):
    url, options = secure
    if trusted_by == "option":
        options["client_options"] = {"root_certificate": authority.cert_pem.bytes().decode()}
    else:
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert_loads_alike(url, options, local)


def test_a_certificate_of_an_unknown_authority_is_refused_with_the_cure(secure):
    url, options = secure
    options["client_options"] = {"root_certificate": trustme.CA().cert_pem.bytes()}
    with pytest.raises(wdsaudio.StorageError, match=r"TLS handshake failed.*root_certificate"):
        wdsaudio.Dataset(url, storage_options=options | {"retry_deadline": 5})


def test_a_certificate_for_another_name_is_refused(https, authority):
    options = {"client_options": {"root_certificate": authority.cert_pem.bytes()}, "retry_deadline": 5}
    with pytest.raises(wdsaudio.StorageError, match="TLS handshake failed"):
        wdsaudio.Dataset(https.endpoint.replace("127.0.0.1", "localhost") + "/set", storage_options=options)
