#include "ogg.h"

#include "lanes.h"

#define HEADER_BYTES 27

static const uint8_t *view(OggReader *reader, int64_t start, int64_t size) {
    if (start + size > reader->end) return NULL;
    if (!reader->window || start < reader->window_start || start + size > reader->window_stop) {
        reader->window_start = start;
        reader->window_stop = MIN(start + USUAL_FETCH, reader->end);  // More than the largest page.
        reader->window = fetch(reader->member, start, reader->window_stop);
    }
    return reader->window ? reader->window + (start - reader->window_start) : NULL;
}

static bool turn_page(OggReader *reader, OggCursor *cursor) {
    int64_t offset = cursor->page + cursor->page_size;
    const uint8_t *page = view(reader, offset, HEADER_BYTES);
    if (!page || memcmp(page, "OggS", 4)) return false;
    int64_t segments = page[HEADER_BYTES - 1], body = HEADER_BYTES + segments, size = body;
    if (!(page = view(reader, offset, body))) return false;
    for (int64_t at = HEADER_BYTES; at < body; at++) size += page[at];
    *cursor = (OggCursor){.page = offset, .page_size = size, .segments = segments, .body = body};
    return true;
}

bool next_packet(OggReader *reader, OggCursor *cursor, Buffer *packet) {
    for (int64_t joined = 0;;) {
        while (cursor->segment == cursor->segments)
            if (!turn_page(reader, cursor)) return false;
        const uint8_t *page = view(reader, cursor->page, cursor->page_size);
        if (!page) return false;
        int64_t start = cursor->body, lacing = 255;
        while (lacing == 255 && cursor->segment < cursor->segments)
            cursor->body += lacing = page[HEADER_BYTES + cursor->segment++];
        int64_t size = cursor->body - start;
        // The first can happen only if the file changed between two fetches of this page.
        if (cursor->body > cursor->page_size || joined + size > MAX_PACKET_BYTES) return false;
        if (lacing < 255 && !joined) {
            *packet = (Buffer){(uint8_t *)page + start, (size_t)size};
            return true;
        }
        memcpy(reader->joined + joined, page + start, (size_t)size);
        joined += size;
        *packet = (Buffer){reader->joined, (size_t)joined};
        if (lacing < 255) return true;
    }
}
