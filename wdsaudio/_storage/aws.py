"""The keys of AWS profiles and SSO, which obstore leaves to boto3."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from .._base.errors import SettingsError
from .._base.wording import storage_option
from .aws_config import aws_file, profile_name
from .client import Doubtful, Transient
from .credentials import Credentials


def wants_profile(config: dict[str, Any]) -> bool:
    """Follows the AWS command line: options, then variables, then the files in ~/.aws."""
    if str(config.get("skip_signature", os.getenv("AWS_SKIP_SIGNATURE"))).lower() in ("true", "1"):
        return False
    if "profile" in config:
        return True
    if "access_key_id" in config or os.getenv("AWS_ACCESS_KEY_ID"):
        return False
    if os.getenv("AWS_PROFILE") or os.path.isfile(aws_file("AWS_SHARED_CREDENTIALS_FILE")):
        return True
    # A config file often holds only a region, and the machine's role works without boto3.
    return os.path.isfile(aws_file("AWS_CONFIG_FILE")) and find_spec("boto3") is not None


class Profile:
    def __init__(self, name: str | None) -> None:
        try:
            from botocore.session import Session
        except ImportError:
            raise SettingsError(
                "The credentials are in an AWS profile, and reading one needs boto3. Run "
                "pip install 'wdsaudio[aws]', or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            ) from None
        self._session = Session(profile=name)
        self._name = profile_name(name)

    def credentials(self) -> Credentials:
        """Cheap, but for the times when boto3 renews keys that are about to expire."""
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
