"""Builds obstore's clients from a URL, the user's options and the environment."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import AzureStore, GCSStore, S3Store

from .._base.errors import SettingsError
from .._base.wording import storage_option
from .access import WITHHELD_CURE
from .credentials import Credentials
from .locations import Url
from .options import Options

_BUCKETS: dict[str, Any] = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}
_PREFIXES = {"s3": "aws_", "gs": "google_", "az": "azure_"}
# Names that people know from s3fs and boto3.
_S3_ALIASES = {
    "key": "access_key_id",
    "secret": "secret_access_key",
    "token": "session_token",
    "endpoint_url": "endpoint",
    "region_name": "region",
    "profile_name": "profile",
}
_ENDPOINT_VARIABLES = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "gs": ("GOOGLE_BASE_URL",),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}
_HEADER_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
_AZURE_CREDENTIALS = (
    "account_key",
    "access_key",
    "sas_key",
    "token",
    "client_id",
    "credential_provider",
    "skip_signature",
)
# The stall timeout cannot see an upload move, so it has to cover sending a whole part.
_UPLOAD_PATIENCE = 6


def bucket_config(origin: Url, options: Options) -> dict[str, Any]:
    """The options under obstore's names, with the endpoint settled."""
    given = dict(options.native)
    given |= given.pop("client_kwargs", {})
    aliases = {"anon": "skip_signature", **(_S3_ALIASES if origin.scheme == "s3" else {})}
    config = {}
    for name, value in given.items():
        short = name.lower()
        if not short.startswith("azure_storage_"):
            short = short.removeprefix(_PREFIXES[origin.scheme])
        if value is not None:
            config[aliases.get(short, short)] = value
    if origin.login:
        raise SettingsError(
            f"{origin} has a login in its URL. Pass credentials in {storage_option()} instead."
        )
    if origin.scheme == "az":
        if signature := origin.query or options.query:
            config["sas_key"] = signature
        config = _with_connection_string(config)
    key = "base_url" if origin.scheme == "gs" else "endpoint"
    named = (
        config.pop("endpoint", None),
        config.get(key),
        *map(os.getenv, _ENDPOINT_VARIABLES[origin.scheme]),
    )
    if endpoint := next(filter(None, named), None):
        config[key] = endpoint
    return config


def is_anonymous(config: dict[str, Any], provider: str) -> bool:
    return str(config.get("skip_signature", os.getenv(f"{provider}_SKIP_SIGNATURE"))).lower() in ("true", "1")


def _with_connection_string(config: dict[str, Any]) -> dict[str, Any]:
    """obstore knows none. The variable's counts unless the options name another account or server."""
    given = config.pop("connection_string", None) or config.pop("azure_storage_connection_string", None)
    text = given or os.getenv("AZURE_STORAGE_CONNECTION_STRING")
    if not text:
        return config
    parts = {
        name.strip().lower(): value for name, _, value in (p.partition("=") for p in text.strip().split(";"))
    }
    endpoint = parts.get("blobendpoint")
    account = parts.get("accountname") or (endpoint and Url.parse(endpoint).host.partition(".")[0])
    if account and not endpoint:
        suffix = parts.get("endpointsuffix", "core.windows.net")
        endpoint = f"{parts.get('defaultendpointsprotocol', 'https')}://{account}.blob.{suffix}"
    found = {"account_name": account, "endpoint": endpoint and endpoint.rstrip("/")}
    if parts.get("usedevelopmentstorage", "").lower() == "true":
        found["use_emulator"] = "true"
    elif not account:
        raise SettingsError(
            "Azure's connection string has neither AccountName nor BlobEndpoint. Copy it again."
        )
    named = {name.removeprefix("azure_storage_"): value for name, value in config.items()}
    if not given and any(named.get(name, value) != value for name, value in found.items()):
        return config
    if named.keys().isdisjoint(_AZURE_CREDENTIALS):
        found |= {"account_key": parts.get("accountkey"), "sas_key": parts.get("sharedaccesssignature")}
    return {name: value for name, value in found.items() if value and name not in named} | config


@contextmanager
def _for_google(config: dict[str, Any], has_provider: bool) -> Iterator[dict[str, Any]]:
    """obstore reads the file of default credentials even if it needs none, and fails on most kinds."""
    default = os.path.expanduser("~/.config/gcloud/application_default_credentials.json")
    path = config.get("application_credentials") or os.getenv("GOOGLE_APPLICATION_CREDENTIALS", default)
    kind = None
    with suppress(OSError, ValueError, AttributeError), open(path, "rb") as file:
        kind = json.load(file).get("type")
    if kind in (None, "service_account", "authorized_user"):
        yield config
        return
    has_others = any(name.startswith(("service_account", "bearer_token")) for name in config)
    has_others |= any(name.startswith("GOOGLE_SERVICE_ACCOUNT") for name in os.environ)
    if not (has_provider or has_others or is_anonymous(config, "GOOGLE")):
        raise SettingsError(
            f"{path} holds credentials of the type {kind!r:.60}, which only google-auth can use. Install "
            "that, and give obstore.auth.google.GoogleCredentialProvider() as the storage option "
            f"credential_provider. For a public bucket, pass {storage_option('anon', on=True)}."
        )
    with tempfile.NamedTemporaryFile("w", prefix="wdsaudio-") as blank:
        json.dump(
            {"type": "authorized_user", "client_id": "", "client_secret": "", "refresh_token": ""}, blank
        )
        blank.flush()
        yield config | {"application_credentials": blank.name}


def connect(
    origin: Url, options: Options, config: dict[str, Any], credentials: Credentials | None, uploads: bool
) -> Any:
    client: Any = {
        "allow_http": True,  # It takes an endpoint that says so.
        "timeout": timedelta(days=1),  # This one covers the body, however well it moves.
        "read_timeout": timedelta(seconds=options.stall_timeout * (_UPLOAD_PATIENCE if uploads else 1)),
        **options.client_options,
    }
    # Retries are ours, except of an upload's parts, which only obstore can repeat one by one.
    retry: Any = {
        "max_retries": 10 if uploads else 0,
        "retry_timeout": timedelta(seconds=min(options.retry_deadline, 180)),
        "backoff": {"init_backoff": timedelta(seconds=0.05), "max_backoff": timedelta(seconds=2), "base": 2},
    }
    try:
        _check(origin, config)
        if origin.scheme == "s3" and "endpoint" in config:
            # Otherwise AWS_ENDPOINT_URL_S3 would win over an endpoint in the options.
            config = {**config, "aws_endpoint_url_s3": config["endpoint"]}
        if not credentials and {"access_key_id", "secret_access_key"} <= config.keys():
            # Otherwise they would be sent with the session token of the keys in the environment.
            credentials = Credentials.of_s3(
                config["access_key_id"], config["secret_access_key"], config.get("session_token")
            )
        with (
            _for_google(config, bool(credentials)) if origin.scheme == "gs" else nullcontext(config) as final
        ):
            return _BUCKETS[origin.scheme](
                origin.host,
                config=final,
                client_options=client,
                retry_config=retry,
                credential_provider=credentials.provider() if credentials else None,
            )
    except SettingsError:
        raise
    except (BaseError, ValueError, TypeError) as error:
        cause = options.scrub(error)
    raise SettingsError(
        f"Cannot set up a client for {origin}: {cause}. Check the URL and {storage_option()}."
        + f" {WITHHELD_CURE}" * options.withheld
    )


def _check(origin: Url, config: dict[str, Any]) -> None:
    """Refuses the values on which obstore would panic."""
    endpoint = config.get("endpoint") or config.get("base_url")
    if endpoint and not re.fullmatch(r"https?://[!-~]+", endpoint):
        raise SettingsError(f"The endpoint for {origin} must be a URL that starts with http:// or https://.")
    if not re.fullmatch(r"[\w.-]+", origin.host, re.ASCII):
        raise SettingsError(f"{origin} does not start with the name of a bucket. Check the URL.")
    variables = {name: os.getenv(name) for name in _HEADER_VARIABLES if origin.scheme == "s3"}
    for name, value in {**variables, **config}.items():
        if name != "service_account_key" and isinstance(value, str) and not value.isprintable():
            raise SettingsError(f"{name} holds a line break or another control character. Remove it.")
