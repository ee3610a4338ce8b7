"""Which bytes of a file a span of its frames needs, for fetching them before they are decoded."""

from .layout import FLAC, PADDED_PCM, PCM, Layout


def extent_of_span(layout: Layout, start: int, stop: int) -> tuple[int, int]:
    """The whole file, for a codec whose decoder finds out only as it goes."""
    if layout.codec in (PCM, PADDED_PCM):
        offset, frame_size = layout.detail >> 8, (layout.detail & 15) * layout.channels
        return offset + start * frame_size, offset + stop * frame_size
    if layout.codec == FLAC:
        block, offsets = layout.detail >> 8, layout.seek
        end = -(-stop // block)
        return offsets[start // block], offsets[end] if end < len(offsets) else layout.size
    return 0, layout.size
