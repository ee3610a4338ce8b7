"""Credentials that Python code gives: keys in the options, a user's `credential_provider`, an AWS profile.

obstore would call a provider on its own threads, where it must not block or log, and would put its
exceptions into messages. So the provider is called here, and obstore gets only the result.
"""

import inspect
import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._base.errors import SettingsError
from .._base.wording import storage_option
from .client import Doubtful, Transient

_RENEW_BEFORE = 300.0  # Seconds before they expire.


@dataclass(frozen=True)
class Credentials:
    """One set of keys or one token, as it is handed to obstore."""

    values: Mapping[str, Any] = field(repr=False)  # Under obstore's names.

    @classmethod
    def of_s3(cls, access_key_id: str, secret_access_key: str, token: str | None) -> "Credentials":
        return cls({"access_key_id": access_key_id, "secret_access_key": secret_access_key, "token": token})

    def provider(self) -> Callable[[], dict[str, Any]]:
        return {**self.values, "expires_at": None}.copy


class Provider:
    """Keeps a provider's answer until shortly before it expires."""

    def __init__(self, provide: Any) -> None:
        if not callable(provide):
            raise SettingsError("credential_provider must be a function or an object that can be called.")
        self._provide = provide
        self._renew_at = -math.inf

    def credentials(self) -> Credentials:
        if time.time() >= self._renew_at:
            values = dict(self._ask())
            expiry = values.pop("expires_at", None)
            left = expiry.timestamp() - time.time() if expiry else math.inf
            self._current = Credentials(values)
            self._renew_at = time.time() + max(left / 2, left - _RENEW_BEFORE)
        return self._current

    def _ask(self) -> Mapping[str, Any]:
        try:
            answer = self._provide()
        except Exception as error:  # Only the class is named: the message may quote a secret.
            raise Doubtful(
                f"credential_provider raised {type(error).__name__}. Call it to see why."
            ) from None
        if inspect.iscoroutine(answer):
            answer.close()
        if not isinstance(answer, Mapping):
            raise SettingsError(
                "credential_provider must return a dict of credentials, as obstore defines it, and must "
                "not be async."
            )
        return answer


class AwsProfile:
    """What the files in ~/.aws say, as botocore reads them: keys, SSO, the region and the endpoint."""

    def __init__(self, name: str | None) -> None:
        from botocore.session import Session  # It is slow to import.

        self._session = Session(profile=name)
        self._name = self._session.profile or "default"

    @staticmethod
    def is_set_up(name: str | None) -> bool:
        return bool(name or os.getenv("AWS_PROFILE")) or any(map(os.path.isfile, _aws_files()))

    def settings(self, needs_endpoint: bool) -> dict[str, str]:
        """The region and the endpoint, under obstore's names.

        Files that cannot be read may name a private server. So unless the endpoint is known from elsewhere,
        they are an error: the request, with its keys, would go to Amazon.
        """
        from botocore.exceptions import BotoCoreError, ProfileNotFound

        try:
            for path in filter(os.path.isfile, _aws_files()):
                os.close(os.open(path, os.O_RDONLY))  # botocore takes a file that it may not read as empty.
            profile = self._session.get_scoped_config()
            services = (
                self._session.full_config["services"][profile["services"]] if "services" in profile else {}
            )
            endpoint = services.get("s3", {}).get("endpoint_url") or profile.get("endpoint_url")
            if self._session.get_config_variable("ignore_configured_endpoint_urls"):
                endpoint = None
        except (BotoCoreError, OSError, LookupError, AttributeError, ValueError) as error:
            if not needs_endpoint:
                return {}
            # The library's message is left out, since it may quote a line with a key.
            fault = "is in neither of" if isinstance(error, ProfileNotFound) else "cannot be read from"
            raise SettingsError(
                f"The AWS profile {self._name!r} {fault} {' and '.join(_aws_files())}, so it is unknown "
                f"which server is meant. Correct that, or give {storage_option('endpoint')}."
            ) from None
        found = {"region": profile.get("region"), "endpoint": endpoint}
        return {name: value for name, value in found.items() if value}

    def credentials(self) -> Credentials:
        """Cheap, but for the times when botocore renews keys that are about to expire."""
        credentials = self._ask(self._session.get_credentials)
        if credentials is None:  # So it is too when the machine's role was asked for and did not answer.
            raise Doubtful(
                f"the AWS profile {self._name!r} has no credentials. Run aws configure, or for a public "
                f"bucket pass {storage_option('anon', on=True)}."
            )
        frozen = self._ask(credentials.get_frozen_credentials)
        return Credentials.of_s3(frozen.access_key, frozen.secret_key, frozen.token)

    def _ask(self, question: Callable[[], Any]) -> Any:
        from botocore import exceptions

        # Only the class is named: the message may quote the output of a credential process.
        try:
            return question()
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise Transient(f"credentials could not be fetched ({type(error).__name__})") from None
        except (exceptions.BotoCoreError, exceptions.ClientError, OSError, RuntimeError, ValueError) as error:
            raise Doubtful(
                f"the AWS profile {self._name!r} gave no credentials ({type(error).__name__}). Check its "
                "name and ~/.aws/config; with SSO, run aws sso login."
            ) from None


def _aws_files() -> list[str]:
    files = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
    return [os.path.expanduser(os.path.expandvars(os.getenv(*named))) for named in files.items()]
