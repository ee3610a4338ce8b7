#include "copy.h"

#include "lanes.h"
#include "read.h"

static bool copy_member(Member *member, Buffer output) {
    if ((uint64_t)member->place.size != output.size) return false;
    for (int64_t at = 0; at < member->place.size; at += USUAL_FETCH) {
        int64_t stop = MIN(at + USUAL_FETCH, member->place.size);
        const uint8_t *bytes = fetch(member, at, stop);
        if (!bytes) return false;
        memcpy(output.data + at, bytes, (size_t)(stop - at));
    }
    return true;
}

int64_t copy(const Argument *arguments, Scratch scratch) {
    Buffer places = arguments[0].buffers[0], statuses = arguments[1].buffers[0];
    Argument outputs = arguments[2], pages = arguments[3], sources = arguments[4];
    size_t count = statuses.size;
    uint8_t *room = take_scratch(&scratch, FETCH_ROOM);
    if (!room || !is_aligned(places, 8) || places.size != count * sizeof(Place) || outputs.count != count ||
        pages.count != count || sources.count != count)
        return BAD_ARGUMENTS;
    int64_t bytes_read = 0;
    for (size_t at = 0; at < count; at++) {
        Member member;
        Place place = ((const Place *)places.data)[at];
        bool copied = open_member(&member, place, pages.buffers[at], sources.buffers[at], room) &&
                      copy_member(&member, outputs.buffers[at]);
        close_member(&member);
        statuses.data[at] = copied ? DONE : LEFT_TO_PYTHON;
        bytes_read += member.bytes_read;
    }
    return bytes_read;
}
