import os
import shutil
import uuid

import pytest

from tests.storage.hub import stand_in
from tests.storage.proxy import Proxy
from tests.storage.servers import AzureServer, S3Server, WebServer
from tests.storage.support import Site


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def web(tmp_path_factory):
    with WebServer(tmp_path_factory.mktemp("web") / "root") as server:
        yield server


@pytest.fixture(scope="session")
def azure(tmp_path_factory):
    if not shutil.which("azurite-blob"):
        pytest.skip("Azurite is not on the PATH: .ci/servers installs it.")
    with AzureServer(tmp_path_factory.mktemp("azure")) as server:
        yield server


@pytest.fixture(scope="session")
def google(tmp_path_factory):
    """The storage options of a stand-in: Google's XML API follows S3's, and moto checks no signature."""
    with S3Server(tmp_path_factory.mktemp("moto"), "moto") as server:
        yield {"endpoint": server.endpoint, "bearer_token": "dummy"}


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
    # A client with no keys at all would look for the machine's metadata service. No server takes these.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "unknown-access-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "unknown-secret-key")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def bucket(s3):
    """An empty folder on S3, behind a proxy."""
    prefix = uuid.uuid4().hex

    def put(name, data):
        s3.client.put_object(Bucket=s3.bucket, Key=f"{prefix}/{name}", Body=data)

    with Proxy(s3.endpoint) as proxy:
        yield Site(f"s3://{s3.bucket}/{prefix}", {**s3.options, "endpoint": proxy.endpoint}, proxy, put)


@pytest.fixture
def website(web):
    """An empty folder on a web server, behind a proxy."""
    folder = web.folder / uuid.uuid4().hex
    folder.mkdir()

    def put(name, data):
        (folder / "draft").write_bytes(data)
        (folder / "draft").replace(folder / name)

    with Proxy(web.endpoint) as proxy:
        yield Site(f"{proxy.endpoint}/{folder.name}", {}, proxy, put, folder)


@pytest.fixture
def hub(website, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    constants = pytest.importorskip("huggingface_hub.constants")
    with stand_in(website) as server:
        # So that no request can go to the real Hub: the client takes its addresses from these two, and
        # should it ever not, the stand-in is the proxy for all that is not on loopback.
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        for name, value in ("http_proxy", server.url), ("https_proxy", server.url), ("no_proxy", "127.0.0.1"):
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server


@pytest.fixture(params=["bucket", "website"])
def site(request):
    return request.getfixturevalue(request.param)
