// How the kernel is called: by name, with arguments that are lists of plain buffers.
//
// So Python's binding, the fuzzer and the runner for other processors need to know nothing of any call. A call
// checks the size of every buffer, allocates nothing and keeps nothing.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_ARGUMENTS 12
#define BAD_ARGUMENTS (-1)

typedef struct {
    uint8_t *data;
    size_t size;
} Buffer;

typedef struct {
    const Buffer *buffers;
    size_t count;
} Argument;

// Memory to work in, given out from its start.
typedef struct {
    uint8_t *next;
    size_t left;
} Scratch;

typedef struct {
    const char *name;
    // A letter an argument: r is one buffer that is read and w one that is written; R and W are lists of them.
    const char *arguments;
    int64_t (*run)(const Argument *arguments, Scratch scratch);
} Call;

const Call *find_call(const char *name);

// Memory aligned to a cache line, or NULL if too little is left.
void *take_scratch(Scratch *scratch, size_t size);

static inline bool is_aligned(Buffer buffer, size_t alignment) { return (uintptr_t)buffer.data % alignment == 0; }

// Whether `size` bytes from `offset` lie inside the buffer.
static inline bool holds(Buffer buffer, int64_t offset, int64_t size) {
    return offset >= 0 && size >= 0 && (size_t)offset <= buffer.size && (size_t)size <= buffer.size - (size_t)offset;
}

static inline bool within(int64_t value, int64_t least, int64_t most) { return least <= value && value <= most; }

// The next `count` 32-bit values of a buffer, which then begins after them. NULL if it has too few.
static inline const void *take_words(Buffer *buffer, int64_t count) {
    if (!is_aligned(*buffer, 4) || !within(count, 0, (int64_t)(buffer->size / 4))) return NULL;
    const uint8_t *words = buffer->data;
    *buffer = (Buffer){buffer->data + 4 * count, buffer->size - 4 * (size_t)count};
    return words;
}

// fill(reads, statuses, outputs, pages, sources, filters): carries out a table of reads, and returns the bytes that it
// read from files. Each read has a status, a page and a source of its own.
int64_t fill(const Argument *arguments, Scratch scratch);

// copy(copies, statuses, output, pages, sources, opening, pad): copies members into the output, as COPY in tables.py
// describes, and returns the bytes that it read from files. A member must begin with the bytes of `opening`.
int64_t copy(const Argument *arguments, Scratch scratch);
