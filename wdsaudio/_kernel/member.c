#define _POSIX_C_SOURCE 200809L
#include "member.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lanes.h"
#include "xxh3.h"

bool open_member(Member *member, Place place, Buffer page, Buffer source, uint8_t *fetch_buffer) {
    *member = (Member){place, page, source, .descriptor = -1, .fetch_buffer = fetch_buffer};
    // In memory the offset is negative where only a later part of the member is held.
    if (!within(place.size, 0, MAX_COUNT) || !within(place.offset, -MAX_COUNT, INT64_MAX / 2)) return false;
    if (place.hashes_at != UNCHECKED && !holds(page, place.hashes_at, (place.size + CHUNK - 1) / CHUNK * 8))
        return false;
    if (place.descriptor == BY_PATH && source.size && !source.data[source.size - 1])
        member->descriptor = open((const char *)source.data, O_RDONLY | O_CLOEXEC);
    else if (within(place.descriptor, 0, INT32_MAX))
        member->descriptor = (int)place.descriptor;
    return place.descriptor == IN_MEMORY || member->descriptor >= 0;
}

void close_member(Member *member) {
    if (member->place.descriptor == BY_PATH && member->descriptor >= 0) close(member->descriptor);
}

static const uint8_t *unchecked_bytes(Member *member, int64_t start, int64_t size) {
    int64_t offset = member->place.offset + start;
    if (member->place.descriptor == IN_MEMORY)
        return holds(member->source, offset, size) ? member->source.data + offset : NULL;
    for (int64_t done = 0; done < size;) {  // Some network file systems give less than was asked.
        ssize_t count = pread(member->descriptor, member->fetch_buffer + done, (size_t)(size - done), offset + done);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) return NULL;
        done += count;
        member->bytes_read += count;
    }
    return member->fetch_buffer;
}

const uint8_t *fetch(Member *member, int64_t start, int64_t stop) {
    Place place = member->place;
    if (start < 0 || stop <= start || stop > place.size || stop - start > MAX_FETCH) return NULL;
    if (place.hashes_at == UNCHECKED) return unchecked_bytes(member, start, stop - start);
    int64_t low = start / CHUNK * CHUNK, high = MIN(place.size, (stop + CHUNK - 1) / CHUNK * CHUNK);
    const uint8_t *bytes = unchecked_bytes(member, low, high - low);
    if (!bytes) return NULL;
    for (int64_t at = low; at < high; at += CHUNK) {
        uint64_t hash = xxh3(bytes + (at - low), (size_t)MIN(CHUNK, high - at));
        if (memcmp(&hash, member->page.data + place.hashes_at + at / CHUNK * 8, 8)) return NULL;
    }
    return bytes + (start - low);
}
