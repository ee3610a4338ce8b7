// One row of the table of reads. tables.py explains the fields.
#pragma once

#include <string.h>

#include "member.h"

#define MAX_CHANNELS 256

enum { PCM = 1, FLAC = 2, MP3 = 3, OPUS = 16 };
enum { NO_FILTER = -1 };
// Python does again whatever is not DONE: it knows the other codecs, and how to word an error.
enum { DONE = 0, LEFT_TO_PYTHON = 1 };

typedef struct {
    Place place;
    int64_t codec, detail, stored_frames, stored_rate, channels, seek_at, seek_words;
    int64_t origin, frames, rate, filter, source_start, source_stop;
    int64_t start, count, period, length, width;
    int64_t output, out_offset, out_stride, out_channels;
    double pad;
    int64_t clip, member;
} Read;

// Whether the read's page holds its seek table, and that has at least `count` words.
static inline bool has_seek_words(const Read *read, const Member *member, int64_t count) {
    return within(read->seek_words, count, MAX_COUNT) && holds(member->page, read->seek_at, 4 * read->seek_words);
}

static inline int64_t seek_word(const Read *read, const Member *member, int64_t number) {
    uint32_t word;
    memcpy(&word, member->page.data + read->seek_at + 4 * number, sizeof word);
    return word;
}
