"""Reads obstore's exceptions. Most are of one class, and only their text tells them apart."""

import re

from obstore.exceptions import InvalidPathError

from .._base.wording import storage_option
from .client import TLS_FAILED, Doubtful, Fault, Missing, PastEnd, Transient, status_fault
from .options import Options

_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>([A-Za-z]{1,60})</Code>")
# Azurite answers a range that starts at the very end with 206, and not with 416.
_EMPTY_RANGE = re.compile(r'error: Wanted range starting at|CONTENT_RANGE header: "bytes 0--1/0"')
_TOKEN_REQUEST = re.compile(
    r"/latest/(api/token|meta-data)|/computeMetadata/|/oauth2/|TokenRequest|Error performing token request"
)
_NO_LENGTH = "the answer had no Content-Length, so its end could not be checked"
_KNOWN: dict[str, tuple[type[Fault], str]] = {
    "BareRedirect": (Fault, "the bucket is in another region. Set AWS_REGION or the storage option region."),
    "InvalidCertificate": (Fault, TLS_FAILED),
    "InvalidContentType": (Fault, TLS_FAILED),
    "TimedOut": (Transient, "the server stalled"),
    "ConnectionRefused": (Transient, "the connection was refused"),
    "ConnectionReset": (Transient, "the connection was reset"),
    "dns error": (Transient, "the host name was not found"),
    "Incomplete": (Transient, "the answer was cut short"),
    "MissingContentLength": (Transient, _NO_LENGTH),
    "NotPartial": (Transient, "the server sent a web page or the whole object in place of a range"),
}


def classify(error: Exception, options: Options, has_worked: bool) -> Fault:
    text = str(error)
    summary, _, debug = text.partition("\nDebug source:")
    status, code = _STATUS.search(summary), _CODE.search(summary)
    answered = status_fault(int(status[1]), code[1] if code else "") if status else None
    if _TOKEN_REQUEST.search(text):
        # A service that is busy, or that has given credentials before, has an outage like any other.
        if has_worked or isinstance(answered, Transient):
            return Transient("credentials could not be fetched")
        return Doubtful(
            "no credentials were found, or they were refused. Set the provider's standard variables, or for "
            f"a public bucket pass {storage_option('anon', on=True)}."
        )
    if answered:
        return answered
    if isinstance(error, FileNotFoundError):  # Azure deletes in batches, whose errors have no status.
        return Missing("the server has no such object")
    if _EMPTY_RANGE.search(summary):
        return PastEnd()
    if isinstance(error, InvalidPathError | ValueError):
        return Fault("the name has an empty part or a control character. Rename the object.")
    # URLs and quoted paths are left out, so that an object's name cannot pass for a cause.
    debug = re.sub(r'\S+://\S+|(path|href): ".*', "", debug)
    for sign, (kind, cause) in _KNOWN.items():
        if sign in debug:
            return kind(cause)
    return Transient(options.scrub(error))
