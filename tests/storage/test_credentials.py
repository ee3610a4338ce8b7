import base64
import json
import logging
import re
import sys
import traceback
from contextlib import closing
from datetime import UTC, datetime, timedelta

import botocore.session
import pytest

from tests.storage.proxy import Proxy
from tests.storage.servers import ACCESS_KEY, SECRET_KEY, WebServer, scripted_server
from tests.storage.support import DATA, everything_in
from wdsaudio import Error, SettingsError, StorageError
from wdsaudio._storage import open_store, split

SECRET = "hunter2secret"


def signer(proxy):
    return proxy.traffic()[-1].headers.get("authorization", "")


@pytest.fixture
def filled(bucket):
    bucket.put("a", DATA)
    return bucket


def test_the_standard_variables_are_enough(filled, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", filled.proxy.endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    assert open_store(filled.url).read("a") == DATA
    assert ACCESS_KEY in signer(filled.proxy)


def test_options_beat_variables_and_may_use_the_names_of_s3fs(filled, web, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", web.endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "other")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "other")
    options = {
        "key": ACCESS_KEY,
        "secret": SECRET_KEY,
        "client_kwargs": {"endpoint_url": filled.proxy.endpoint},
    }
    assert open_store(filled.url, options).read("a") == DATA
    assert ACCESS_KEY in signer(filled.proxy)
    assert "x-amz-security-token" not in filled.proxy.traffic()[-1].headers


def test_an_anonymous_bucket_gets_no_signature(website):
    website.put("a", DATA)
    store = open_store(f"s3://{split(website.url)[1]}", {"anon": True, "endpoint": website.proxy.endpoint})
    assert store.read("a") == DATA
    assert signer(website.proxy) == ""


@pytest.mark.parametrize("chosen_by", ["default", "variable", "option"])
def test_a_profile_gives_keys_region_and_endpoint(filled, tmp_path, monkeypatch, chosen_by):
    name = "default" if chosen_by == "default" else "work"
    keys = f"aws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}"
    (tmp_path / "aws-credentials").write_text(f"[{name}]\n{keys}")
    section = name if chosen_by == "default" else f"profile {name}"
    (tmp_path / "aws-config").write_text(
        f"[{section}]\nregion=eu-west-3\nendpoint_url={filled.proxy.endpoint}"
    )
    if chosen_by != "option":
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    if chosen_by == "variable":
        monkeypatch.setenv("AWS_PROFILE", name)
    assert open_store(filled.url, {"profile": name} if chosen_by == "option" else {}).read("a") == DATA
    assert ACCESS_KEY in signer(filled.proxy)
    assert "/eu-west-3/" in signer(filled.proxy)


def test_keys_that_expire_are_renewed(website, tmp_path):
    website.put("a", DATA)
    (tmp_path / "aws-config").write_text(f"[profile work]\ncredential_process=cat {tmp_path / 'keys'}")
    store = open_store(
        f"s3://{split(website.url)[1]}", {"profile": "work", "endpoint": website.proxy.endpoint}
    )
    for key in "first", "second":
        soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "dummy", "Expiration": soon}
        (tmp_path / "keys").write_text(json.dumps(keys))
        assert store.read("a", 0, 9) == DATA[:9]
        assert f"Credential={key}/" in signer(website.proxy)


def test_sso_without_a_login_says_to_log_in(web, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.endpoint)
    settings = f"sso_start_url={web.endpoint}\nsso_region=us-east-1\nsso_account_id=1\nsso_role_name=r"
    (tmp_path / "aws-config").write_text(f"[profile work]\n{settings}")
    with pytest.raises(StorageError, match=r"'work'.*aws sso login"):
        open_store("s3://audio", {"profile": "work"}).read("a")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(SettingsError, match=r"wdsaudio\[fsspec\]"):
        open_store("memory://a").read("a")


CONFIGS = {
    "services": "[default]\nregion=eu-west-3\nservices=mine\nendpoint_url=OTHER\n"
    "[services mine]\nsts =\n  endpoint_url = OTHER\ns3 =\n  endpoint_url = HERE\n",
    "services of others": "[profile default]\nregion = eu-west-3\nservices = mine\nendpoint_url = HERE\n"
    "[services mine]\nsts =\n  endpoint_url = OTHER\n",
}


@pytest.mark.parametrize("keys_in", ["variables", "options", "file"])
@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_region_and_endpoint_are_those_of_botocore(website, web, tmp_path, monkeypatch, config, keys_in):
    website.put("a", DATA)
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    (tmp_path / "aws-config").write_text(
        config.replace("HERE", website.proxy.endpoint).replace("OTHER", web.endpoint)
    )
    with closing(botocore.session.Session().create_client("s3", **keys)) as theirs:
        assert (theirs.meta.endpoint_url, theirs.meta.region_name) == (website.proxy.endpoint, "eu-west-3")
    if keys_in == "file":
        (tmp_path / "aws-credentials").write_text("\n".join(["[default]", *map("=".join, keys.items())]))
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    # Should the file be ignored, the request ends at this proxy and does not go to Amazon.
    options = {
        "client_options": {"proxy_url": web.endpoint, "proxy_excludes": "127.0.0.1"},
        "retry_deadline": 1,
    }
    store = open_store(f"s3://{split(website.url)[1]}", options | (keys if keys_in == "options" else {}))
    assert store.read("a") == DATA
    assert "/eu-west-3/" in signer(website.proxy)


@pytest.mark.parametrize(
    ("config", "profile"),
    [
        (f"[default]\nendpoint_url=HERE\n{SECRET}", None),
        ("[default]\nservices=typo\n[services mine]\ns3 =\n  endpoint_url = HERE", None),
        ("[profile work]\nendpoint_url=HERE", "wrok"),
    ],
)
def test_a_broken_config_file_never_leads_to_another_server(website, tmp_path, monkeypatch, config, profile):
    website.put("a", DATA)
    (tmp_path / "aws-config").write_text(config.replace("HERE", website.proxy.endpoint))
    if profile:
        monkeypatch.setenv("AWS_PROFILE", profile)
    url = f"s3://{split(website.url)[1]}"
    with scripted_server(lambda _: (403, {}, b"")) as catcher:  # A request meant for Amazon would end here.
        options = {"client_options": {"proxy_url": catcher.url}, "retry_deadline": 0.01}
        with pytest.raises(SettingsError, match=r"aws-config.*which server is meant") as caught:
            open_store(url, options).read("a")
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert open_store(url, {"endpoint": website.proxy.endpoint}).read("a") == DATA


def test_googles_external_account_file_stands_in_nobodys_way(website, tmp_path, monkeypatch):
    website.put("a", DATA)
    (tmp_path / "adc.json").write_text(json.dumps({"type": "external_account", "audience": "a"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "adc.json"))
    url, endpoint = f"gs://{split(website.url)[1]}", {"endpoint": website.proxy.endpoint}
    with pytest.raises(SettingsError, match=r"adc.json .*'external_account'.*credential_provider"):
        open_store(url, endpoint).read("a")
    for options, sent in ({"anon": True}, ""), ({"credential_provider": lambda: {"token": "t"}}, "Bearer t"):
        assert (open_store(url, endpoint | options).read("a"), signer(website.proxy)) == (DATA, sent)


@pytest.mark.parametrize("named_by", ["option", "variable"])
def test_azures_connection_string_gives_server_account_and_key(website, monkeypatch, named_by):
    website.put("a", DATA)
    url, options = f"az://{split(website.url)[1]}", {"retry_deadline": 1}
    # Should the string be ignored, the request would end at this proxy.
    options["client_options"] = {"proxy_url": website.proxy.endpoint, "proxy_excludes": "127.0.0.1"}
    options["msi_endpoint"] = website.proxy.endpoint
    for secret in "AccountKey=ZHVtbXk=", "SharedAccessSignature=sv=1&sig=dummy":
        text = (
            f"DefaultEndpointsProtocol=http;AccountName=mine;{secret};BlobEndpoint={website.proxy.endpoint}/;"
        )
        if named_by == "variable":
            monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
        assert (
            open_store(url, options | {"connection_string": text} if named_by == "option" else options).read(
                "a"
            )
            == DATA
        )
        request = website.proxy.traffic()[-1]
        assert (
            signer(website.proxy).startswith("SharedKey mine:")
            if "Key" in secret
            else "sig=dummy" in request.query
        )


def test_options_under_a_schemes_name_count_for_it_alone(website):
    website.put("a", DATA)
    options = {"s3": {"endpoint": website.proxy.endpoint}, "http": {"headers": {"X-Key": "web"}}}
    store = open_store(
        ".",
        options | {"client_options": {"proxy_url": website.proxy.endpoint, "proxy_excludes": "127.0.0.1"}},
    )
    for url, sent in (f"s3://{split(website.url)[1]}", None), (website.url, "web"):
        assert store.read(f"{url}/a") == DATA
        assert website.proxy.traffic()[-1].headers.get("x-key") == sent


def test_a_region_in_the_variables_beats_the_config_file(filled, tmp_path, monkeypatch):
    (tmp_path / "aws-config").write_text("[default]\nregion=eu-west-3")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-north-1")
    assert filled.open(region=None).read("a") == DATA
    assert "/eu-north-1/" in signer(filled.proxy)


def test_a_credential_provider_is_asked_again_after_a_blip_and_before_expiry(website):
    website.put("a", DATA)
    now = datetime.now(UTC)
    answers = [("third", None), ("second", now + timedelta(hours=1)), ("first", now), None]

    def provide():
        key, expiry = answers.pop()
        return {"access_key_id": key, "secret_access_key": "dummy", "token": None, "expires_at": expiry}

    provide.config = {"region": "eu-west-3"}
    options = {"credential_provider": provide, "endpoint": website.proxy.endpoint}
    store = open_store(f"s3://{split(website.url)[1]}", options)
    for key in "first", "second", "second":
        assert store.read("a", 0, 9) == DATA[:9]
        assert re.search(f"Credential={key}/[0-9]+/eu-west-3/", signer(website.proxy))


@pytest.mark.parametrize(("scheme", "options"), [("gs", {}), ("az", {"account_name": "dummy"})])
def test_a_credential_provider_serves_the_other_buckets(website, scheme, options):
    website.put("a", DATA)
    options = options | {
        "credential_provider": lambda: {"token": "dummy"},
        "endpoint": website.proxy.endpoint,
    }
    assert open_store(f"{scheme}://{split(website.url)[1]}", options).read("a") == DATA
    assert signer(website.proxy) == "Bearer dummy"


def test_a_credential_provider_that_cannot_work_is_named(bucket):
    def failing():
        raise KeyError(SECRET)

    async def waiting():
        return {}

    for provider, cause in (failing, "raised KeyError"), (waiting, "async"), ("text", "function"):
        with pytest.raises(Error, match=f"credential_provider .*{cause}") as caught:
            bucket.open(credential_provider=provider).read("a")
        assert SECRET not in everything_in(caught.value)


@pytest.fixture
def role(website, tmp_path, monkeypatch):
    """A store without keys, and the proxy before a mock that gives it those of a machine's role."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    website.put("a", DATA)
    expiry = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    keys = {"AccessKeyId": "role", "SecretAccessKey": "dummy", "Token": "dummy", "Expiration": expiry}
    with (
        scripted_server(
            lambda path: (200, {}, json.dumps(keys).encode() if path.endswith("/name") else b"name")
        ) as mock,
        Proxy(mock.url) as proxy,
    ):
        options = {"endpoint": website.proxy.endpoint, "metadata_endpoint": proxy.endpoint}
        yield open_store(f"s3://{split(website.url)[1]}", options), proxy


@pytest.mark.parametrize("script", [["drop"], ["503"] * 5])
def test_a_blip_at_the_first_fetch_of_credentials_is_retried(role, website, script):
    store, service = role
    service.set(script=script)
    assert store.read("a") == DATA
    assert "Credential=role/" in signer(website.proxy)


def test_having_no_credentials_is_soon_final(role):
    store, service = role
    service.set(failure_rate=1, faults=["404"])
    with pytest.raises(StorageError, match=r'no credentials.*"anon": True'):
        store.read("a")
    assert len(service.traffic()) == 4


def test_a_credential_process_that_fails_once_is_run_again(website, tmp_path):
    website.put("a", DATA)
    (tmp_path / "keys").write_text(
        json.dumps({"Version": 1, "AccessKeyId": "key", "SecretAccessKey": "dummy"})
    )
    (tmp_path / "script").write_text(f"cd {tmp_path}; mkdir tried && exit 1; cat keys")
    (tmp_path / "aws-config").write_text(f"[profile work]\ncredential_process=sh {tmp_path / 'script'}")
    options = {"profile": "work", "endpoint": website.proxy.endpoint}
    assert open_store(f"s3://{split(website.url)[1]}", options).read("a") == DATA


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"acess_key": SECRET}, "acess_key"),
        ({"endpoint": "127.0.0.1:1"}, "http://"),
        ({"session_token": f"{SECRET}\n"}, "line break"),
        ({"headers": SECRET}, "must be a dict"),
        ({"retry_deadline": "soon"}, "retry_deadline"),
        ({"stall_timeout": 0}, "stall_timeout"),
    ],
)
def test_bad_options_are_refused(bucket, options, cause):
    with pytest.raises(SettingsError, match=cause) as caught:
        bucket.open(**options).read("a")
    assert SECRET not in everything_in(caught.value)


def test_a_header_that_cannot_be_sent_is_refused(web):
    with pytest.raises(SettingsError, match="storage_options") as caught:
        open_store(web.endpoint, {"headers": {"Authorization": f"{SECRET}\n"}}).read("a")
    assert SECRET not in everything_in(caught.value)


def test_https_to_a_plain_server_fails_at_once(web):
    with pytest.raises(StorageError, match="TLS"):
        open_store(web.endpoint.replace("http", "https"), {"retry_deadline": 5}).read("a")


def test_a_presigned_url_is_read(s3):
    s3.client.put_object(Bucket=s3.bucket, Key="signed/a b+c", Body=DATA)
    url = s3.client.generate_presigned_url("get_object", {"Bucket": s3.bucket, "Key": "signed/a b+c"})
    folder, name = split(url)
    store = open_store(folder)
    assert (store.size(name), store.read(name, 5, 99)) == (len(DATA), DATA[5:99])
    assert "Signature" not in store.locate(name)


BASIC = base64.b64encode(f"me:{SECRET}@".encode()).decode()
WAYS = {
    "basic": (BASIC, f"http://me:{SECRET}%40@HOST/set", {}),
    "signed": (SECRET, f"http://HOST/set?sig={SECRET}", {}),
    "query": (SECRET, "http://HOST/set", {"query": f"sig={SECRET}"}),
    "token": (SECRET, "http://HOST/set", {"headers": {"Authorization": f"Bearer {SECRET}"}}),
    "text": (SECRET, "http://HOST/set", {"headers": f"Authorization: Bearer {SECRET}"}),
    "sas": (SECRET, f"az://set?sv=1&sig={SECRET}", {"account_name": "dummy"}),
}


@pytest.mark.parametrize("way", WAYS)
def test_secrets_reach_the_server_and_nothing_else(tmp_path, caplog, way):
    caplog.set_level(logging.DEBUG)
    wanted, url, options = WAYS[way]
    with WebServer(tmp_path / "root", wanted) as server, Proxy(server.endpoint) as proxy:
        (server.folder / "set").mkdir()
        (server.folder / "set" / "a").write_bytes(DATA)
        url = url.replace("HOST", proxy.endpoint.removeprefix("http://"))
        options = {**options, "endpoint": proxy.endpoint, "retry_deadline": 0.05}
        store = open_store(url, options)
        assert store.read("a", 0, 9) == DATA[:9]
        seen = [repr(store), store.locate("a")]
        for fault in "403", "404", "400", "503", "drop", "short", "html":
            proxy.set(failure_rate=1, faults=[fault])
            with pytest.raises(Error) as caught:
                store.read("a", 0, 99)
            seen.append(everything_in(caught.value))
    assert SECRET not in str(seen) + caplog.text
    assert BASIC not in str(seen) + caplog.text


def test_credentials_that_a_server_echoes_stay_out_of_the_error(tmp_path):
    with (
        WebServer(tmp_path / "root", "another") as server,
        pytest.raises(StorageError, match="403") as caught,
    ):
        open_store(server.endpoint, {"headers": {"Authorization": SECRET}}).read("a")
    assert SECRET not in everything_in(caught.value)


def test_a_web_folder_lends_its_secrets_only_to_its_own_host(web, website):
    website.put("a", DATA)
    store = open_store(f"{website.url}?sig={SECRET}", {"headers": {"X-Token": SECRET}})
    store.read(f"{website.url}/a")
    (request,) = website.proxy.traffic()
    assert (request.query, request.headers["x-token"]) == (f"sig={SECRET}", SECRET)
    with Proxy(web.endpoint) as other:
        store.read(f"{website.url}/a".replace(website.proxy.endpoint, other.endpoint))
        assert SECRET not in str(other.traffic())
