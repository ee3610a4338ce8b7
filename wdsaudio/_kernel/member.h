// Checked bytes of one member of a shard, from a local file or from memory.
#pragma once

#include "calls.h"

#define CHUNK 16384
#define MAX_COUNT ((int64_t)1 << 40)  // Of bytes or frames. Sums and small multiples of such counts cannot overflow.
// One fetch holds the largest FLAC frame that the format allows without waste, and a chunk on each side.
#define MAX_FETCH (2 << 20)
#define FETCH_BUFFER_BYTES (MAX_FETCH + 2 * CHUNK)
#define USUAL_FETCH (256 << 10)  // Few calls of the system, and the bytes stay in the processor's cache.

enum { IN_MEMORY = -1, BY_PATH = -2 };
enum { UNCHECKED = -1 };

// As _PLACE in tables.py.
typedef struct {
    int64_t descriptor, offset, size, hashes_at;
} Place;

typedef struct {
    Place place;
    Buffer page, source;
    int descriptor;
    uint8_t *fetch_buffer;  // FETCH_BUFFER_BYTES bytes.
    int64_t bytes_read;
} Member;

// False if the member cannot be read. Close it either way.
bool open_member(Member *member, Place place, Buffer page, Buffer source, uint8_t *fetch_buffer);
void close_member(Member *member);

// Up to MAX_FETCH bytes, good until the next fetch. NULL if they are missing or fail their checksums.
const uint8_t *fetch(Member *member, int64_t start, int64_t stop);
