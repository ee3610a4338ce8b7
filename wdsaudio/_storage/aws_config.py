"""The region and the S3 endpoint in AWS's config files.

They count wherever the keys come from, and also where boto3 is not installed. So they are read here,
by botocore's rules.
"""

import configparser
import logging
import os
import shlex

_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}

_log = logging.getLogger("wdsaudio")


def aws_file(variable: str) -> str:
    return os.path.expanduser(os.path.expandvars(os.getenv(variable, _FILES[variable])))


def profile_name(chosen: str | None) -> str:
    return chosen or os.getenv("AWS_DEFAULT_PROFILE") or os.getenv("AWS_PROFILE") or "default"


def profile_settings(chosen: str | None) -> dict[str, str]:
    """Under obstore's names. A region in the variables wins over the profile's."""
    name, config = profile_name(chosen), _sections(aws_file("AWS_CONFIG_FILE"))
    profile = config.get(f"profile {name}", config.get("default", {}) if name == "default" else {})
    profile |= _sections(aws_file("AWS_SHARED_CREDENTIALS_FILE")).get(name, {})
    # A service's settings are indented lines, which arrive as one value.
    s3 = config.get(f"services {profile.get('services')}", {}).get("s3", "")
    of_s3 = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in s3.split("\n"))}
    ignore = os.getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS") or profile.get(
        "ignore_configured_endpoint_urls"
    )
    found = {"region": os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or profile.get("region")}
    if str(ignore).lower() != "true":
        found["endpoint"] = of_s3.get("endpoint_url") or profile.get("endpoint_url")
    return {key: value for key, value in found.items() if value}


def _sections(path: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser()
    try:
        parser.read(path)
        return {" ".join(shlex.split(title)): dict(parser[title]) for title in parser.sections()}
    except (configparser.Error, ValueError):  # The message would quote a line, perhaps with a key.
        _log.warning("%s cannot be parsed, so its region and endpoint are not used. Correct it.", path)
        return {}
