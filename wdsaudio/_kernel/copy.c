// The call that copies stored arrays to their places in a batch.
#include "lanes.h"
#include "read.h"

// As COPY in tables.py.
typedef struct {
    Place place;
    int64_t skip, out_offset, width;
} Copy;

static bool copy_member(Member *member, int64_t skip, Buffer opening, uint8_t *out) {
    for (int64_t at = 0; at < member->place.size; at += USUAL_FETCH) {
        int64_t stop = MIN(at + USUAL_FETCH, member->place.size), first = MAX(at, skip);
        const uint8_t *bytes = fetch(member, at, stop);
        if (!bytes || (!at && opening.size && memcmp(bytes, opening.data, opening.size))) return false;
        if (stop > first) memcpy(out + (first - skip), bytes + (first - at), (size_t)(stop - first));
    }
    return true;
}

static void repeat(uint8_t *out, size_t size, Buffer pad) {
    if (!memcmp(pad.data, pad.data + 1, pad.size - 1)) {  // As for 0 and -1.
        memset(out, pad.data[0], size);
        return;
    }
    size_t done = MIN(size, pad.size);
    if (done) memcpy(out, pad.data, done);
    for (; done < size; done *= 2) memcpy(out + done, out, MIN(done, size - done));
}

static bool is_possible(Copy row, Buffer output, Buffer opening) {
    return within(row.place.size, 0, MAX_COUNT) && within(row.skip, 0, MIN(row.place.size, USUAL_FETCH)) &&
           opening.size <= (uint64_t)row.skip && row.place.size - row.skip <= row.width &&
           holds(output, row.out_offset, row.width);
}

int64_t copy(const Argument *arguments, Scratch scratch) {
    Buffer copies = arguments[0].buffers[0], statuses = arguments[1].buffers[0], output = arguments[2].buffers[0];
    Argument pages = arguments[3], sources = arguments[4];
    Buffer opening = arguments[5].buffers[0], pad = arguments[6].buffers[0];
    size_t count = statuses.size;
    uint8_t *fetch_buffer = take_scratch(&scratch, FETCH_BUFFER_BYTES);
    if (!fetch_buffer || !is_aligned(copies, 8) || copies.size != count * sizeof(Copy) || pages.count != count ||
        sources.count != count || !pad.size)
        return BAD_ARGUMENTS;
    int64_t bytes_read = 0;
    for (size_t at = 0; at < count; at++) {
        Copy row = ((const Copy *)copies.data)[at];
        statuses.data[at] = LEFT_TO_PYTHON;
        if (!is_possible(row, output, opening)) continue;
        uint8_t *out = output.data + row.out_offset;
        int64_t size = row.place.size - row.skip;
        Member member;
        if (open_member(&member, row.place, pages.buffers[at], sources.buffers[at], fetch_buffer) &&
            copy_member(&member, row.skip, opening, out)) {
            repeat(out + size, (size_t)(row.width - size), pad);
            statuses.data[at] = DONE;
        }
        close_member(&member);
        bytes_read += member.bytes_read;
    }
    return bytes_read;
}
