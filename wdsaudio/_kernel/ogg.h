// The packets in a run of Ogg pages (RFC 3533). ogg.py in _audio describes a page.
//
// A page's own CRC is not checked here: packing did that, and the index's checksums vouch for the bytes since.
#pragma once

#include "member.h"

#define MAX_PACKET_BYTES (1 << 17)

// Where the next packet begins. It holds no pointer, so a copy serves as a bookmark.
typedef struct {
    int64_t page, page_size;    // The page's offset in the member.
    int64_t segment, segments;  // The next of its lacing values, and their count.
    int64_t body;               // The offset in the page of that segment's bytes.
} OggCursor;

typedef struct {
    Member *member;
    int64_t end;      // No page reaches past this offset.
    uint8_t *joined;  // MAX_PACKET_BYTES, for a packet that lies on several pages.
    const uint8_t *window;
    int64_t window_start, window_stop;  // The bytes of the member that were last fetched.
} OggReader;

// Moves the cursor past a packet, whose bytes are good until the next call. False if the pages end or are broken.
bool next_packet(OggReader *reader, OggCursor *cursor, Buffer *packet);
