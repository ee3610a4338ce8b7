// A call of the kernel as bytes, for the runner and the fuzzer. recording.py writes them.
//
// The call's name fills 16 bytes. For each argument follows its number of buffers, and for each buffer its size,
// the number of bytes that are given, and those bytes. The rest of a buffer is zeros. Numbers have 32 bits.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "calls.h"

#define NAME_BYTES 16
#define MAX_BUFFERS 4096
#define SCRATCH_BYTES (24 << 20)

typedef struct {
    const Call *call;
    Argument arguments[MAX_ARGUMENTS];
    Buffer buffers[MAX_BUFFERS];  // Each has an allocation of its own, so that ASan sees any step outside it.
    Buffer given[MAX_BUFFERS];    // Where their bytes stand in the input.
    size_t count;
} SerialCall;

static bool take_bytes(Buffer *input, size_t size, Buffer *bytes) {
    if (size > input->size) return false;
    *bytes = (Buffer){input->data, size};
    *input = (Buffer){input->data + size, input->size - size};
    return true;
}

static bool take_number(Buffer *input, uint32_t *number) {
    Buffer bytes;
    return take_bytes(input, 4, &bytes) && memcpy(number, bytes.data, 4);
}

// Takes one call, whose buffers have at most `room` bytes together, off the input. Release it even if this fails.
static bool take_call(SerialCall *serial, Buffer *input, size_t room) {
    Buffer name;
    serial->count = 0;
    if (!take_bytes(input, NAME_BYTES, &name) || name.data[NAME_BYTES - 1]) return false;
    if (!(serial->call = find_call((const char *)name.data))) return false;
    for (size_t at = 0; serial->call->arguments[at]; at++) {
        uint32_t count, size, given;
        if (!take_number(input, &count) || count > MAX_BUFFERS - serial->count) return false;
        if (count != 1 && !strchr("RW", serial->call->arguments[at])) return false;
        serial->arguments[at] = (Argument){serial->buffers + serial->count, count};
        for (; count; count--, room -= size) {
            Buffer *bytes = &serial->given[serial->count];
            if (!take_number(input, &size) || size > room || !take_number(input, &given)) return false;
            if (given > size || !take_bytes(input, given, bytes)) return false;
            serial->buffers[serial->count++] = (Buffer){memcpy(calloc(size, 1), bytes->data, given), size};
        }
    }
    return true;
}

static void release_call(SerialCall *serial) {
    for (size_t at = 0; at < serial->count; at++) free(serial->buffers[at].data);
}
