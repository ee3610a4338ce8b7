"""Credentials that Python code gives: keys in the options, or a user's `credential_provider`.

obstore would call a provider on its own threads, where it must not block or log, and would put its
exceptions into messages. So the provider is called here, and obstore gets only the result.
"""

import inspect
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._base.errors import SettingsError
from .client import Doubtful

_RENEW_BEFORE = 300.0  # Seconds before they expire.


@dataclass(frozen=True)
class Credentials:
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
