"""Objects that a server sends with a Content-Encoding, though none was asked for."""

import gzip
import io
import zlib

from .backend import Bytes
from .client import Answer, Fault, Transient

MAX_DECODED_BYTES = 1 << 29
_GZIP = ("gzip", "x-gzip")
# Other values, such as "aws-chunked" and "utf-8", are common in buckets and leave the bytes as they are.
_COMPRESSIONS = (*_GZIP, "br", "compress", "deflate", "zstd")
_CURE = "Store it plain, or turn off the server's compression for it."


def compression(path: str, encoding: str) -> str:
    """What the bytes of an answer were compressed with on top of the object's own; "" if nothing."""
    names = [name for name in encoding.lower().replace(",", " ").split() if name in _COMPRESSIONS]
    if len(names) == 1 and names[0] in _GZIP and path.lower().endswith((".gz", ".tgz")):
        return ""  # Many servers describe a .gz file so, and send it as it is.
    return ", ".join(names)


def decoded(path: str, answer: Answer) -> Bytes:
    """The object, from an answer that holds all of it."""
    method = compression(path, answer.encoding)
    if not method:
        return answer.data
    if method not in _GZIP:
        raise Fault(f"the server compresses it with {method} (Content-Encoding). {_CURE}")
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(answer.data)).read(MAX_DECODED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Transient("the answer is not the gzip that its Content-Encoding claims") from None
    if len(data) > MAX_DECODED_BYTES:
        raise Fault(
            f"the server compresses it, and it is over the limit of {MAX_DECODED_BYTES:,} bytes. {_CURE}"
        )
    return data


def no_ranges(method: str) -> str:
    return (
        f"the server compresses it with {method} (Content-Encoding), so it cannot be read by range. {_CURE}"
    )
