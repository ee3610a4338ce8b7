// FLAC's frames (RFC 9639, section 9). `detail` is the block size << 8 | bits a sample, and the seek table has the
// offset of every frame. In this file a frame is FLAC's: a block of samples in each channel.
#include "flac.h"

#include "flac_crc.h"
#include "flac_predictor.h"
#include "flac_rice.h"

#define MAX_BLOCK 65535
#define MAX_DEPTH 24
#define MAX_FLAC_CHANNELS 8
#define MAX_WORDS (MAX_FETCH / 4 + RESTING_WORDS + SPARE_WORDS + 1)
#define MAX_SAMPLES (1 << 20)
#define SYNC_CODE 0xFFF8

enum { LEFT_SIDE = 8, SIDE_RIGHT = 9, MID_SIDE = 10 };

typedef struct {
    Bits bits;
    uint32_t first_word, block, depth, channels, assignment;
    uint32_t skip, count;  // The samples that are wanted.
    bool is_checked;       // A checksum of the index has passed, which makes the frame's own needless.
    Target target;
    uint8_t *status;
} Frame;

struct FlacQueue {
    Frame frames[FLAC_LANES];
    uint32_t count, used_words, longest, most_channels;
    uint32_t *words;
    int32_t *samples;
    Crc crc;
};

static void empty(FlacQueue *queue) {
    queue->count = queue->longest = queue->most_channels = 0;
    queue->used_words = RESTING_WORDS;
}

FlacQueue *new_flac_queue(Scratch *scratch) {
    FlacQueue *queue = take_scratch(scratch, sizeof *queue);
    uint32_t *words = take_scratch(scratch, 4 * MAX_WORDS);
    int32_t *samples = take_scratch(scratch, 4 * MAX_SAMPLES);
    if (!queue || !words || !samples) return NULL;
    queue->words = memset(words, 0xFF, 4 * RESTING_WORDS);
    queue->samples = samples;
    queue->crc.ready = false;
    empty(queue);
    return queue;
}

// A line more than a power of two, or the lanes would fight for one set of the cache.
static uint32_t stride_for(uint32_t block) { return (block + STRIP - 1) / STRIP * STRIP + 16; }

static uint32_t take_frame_number(Bits *bits) {  // Coded as UTF-8 codes a character.
    uint32_t number = take(bits, 8), ones = (uint32_t)__builtin_clz(~(number << 24));
    bits->failed |= ones == 1 || ones > 6;
    if (!ones || bits->failed) return number;
    number &= 0x7Fu >> ones;
    while (--ones) number = number << 6 | (take(bits, 8) & 63);
    return number;
}

// Reads the header, and requires that it agrees with the index.
static bool take_header(Frame *frame, int64_t number) {
    static const uint8_t DEPTHS[8] = {0, 8, 12, 255, 16, 20, 24, 32};
    Bits *bits = &frame->bits;
    bool synchronised = take(bits, 16) == SYNC_CODE;
    uint32_t block_code = take(bits, 4), rate_code = take(bits, 4);
    frame->assignment = take(bits, 4);
    uint32_t depth = DEPTHS[take(bits, 3)], reserved = take(bits, 1), its_number = take_frame_number(bits);
    uint32_t block = block_code >= 8   ? 1u << block_code
                     : block_code >= 6 ? take(bits, 8 * (block_code - 5)) + 1
                     : block_code >= 2 ? 144u << block_code
                                       : 192 * block_code;
    take(bits, rate_code == 12 ? 8 : rate_code > 12 ? 16 : 0);
    take(bits, 8);  // The header's CRC; the frame's covers the header too.
    uint32_t channels = frame->assignment < LEFT_SIDE ? frame->assignment + 1 : frame->assignment <= MID_SIDE ? 2 : 0;
    return !bits->failed && synchronised && !reserved && rate_code != 15 && its_number == number &&
           block == frame->block && channels == frame->channels && (!depth || depth == frame->depth);
}

static void regroup_as_words(uint32_t *words, const uint8_t *bytes, uint32_t size) {
    for (uint32_t at = 0; at < size / 4; at++) {
        uint32_t word;
        memcpy(&word, bytes + 4 * (size_t)at, 4);
        words[at] = __builtin_bswap32(word);
    }
    memset(words + size / 4, 0, 4 * (1 + SPARE_WORDS));
    for (uint32_t at = size / 4 * 4; at < size; at++) words[at / 4] |= (uint32_t)bytes[at] << (24 - at % 4 * 8);
}

static bool add_frame(FlacQueue *queue, Frame frame, int64_t number, const uint8_t *bytes, uint32_t size) {
    // One row more than the frames need takes what idle lanes write.
    uint32_t rows = (queue->count + 1) * MAX(queue->most_channels, frame.channels) + 1;
    if (queue->count == FLAC_LANES || queue->used_words + size / 4 + 1 + SPARE_WORDS > MAX_WORDS ||
        rows * stride_for(MAX(queue->longest, frame.block)) > MAX_SAMPLES)
        flush_flac(queue);
    frame.first_word = queue->used_words;
    regroup_as_words(queue->words + frame.first_word, bytes, size);
    frame.bits = (Bits){queue->words, 32 * frame.first_word, 32 * frame.first_word + 8 * size, false};
    if (!take_header(&frame, number)) return false;
    queue->frames[queue->count++] = frame;
    queue->used_words += size / 4 + 1;
    queue->longest = MAX(queue->longest, frame.block);
    queue->most_channels = MAX(queue->most_channels, frame.channels);
    return true;
}

static int64_t frame_offset(const Read *read, const Member *member, int64_t number) {
    return number == read->seek_words ? read->place.size : seek_word(read, member, number);
}

bool queue_flac(FlacQueue *queue, const Read *read, Member *member, int64_t first, int64_t count, Target target,
                uint8_t *status) {
    int64_t block = read->detail >> 8, depth = read->detail & 255;
    if (!within(block, 1, MAX_BLOCK) || !within(depth, 4, MAX_DEPTH) || read->channels > MAX_FLAC_CHANNELS)
        return false;
    int64_t stop = first + count, end = (stop + block - 1) / block;
    if (!has_seek_words(read, member, end)) return false;
    for (int64_t number = first / block; number < end;) {
        int64_t low = frame_offset(read, member, number), fetched_end = number + 1;
        while (fetched_end < end && frame_offset(read, member, fetched_end + 1) - low <= USUAL_FETCH) fetched_end++;
        int64_t high = frame_offset(read, member, fetched_end);
        const uint8_t *bytes = fetch(member, low, high);
        if (!bytes) return false;
        for (int64_t start = low, next; number < fetched_end; number++, start = next) {
            next = frame_offset(read, member, number + 1);
            int64_t from = MAX(first, number * block), to = MIN(stop, (number + 1) * block);
            Frame frame = {
                .block = (uint32_t)MIN(block, read->stored_frames - number * block),
                .depth = (uint32_t)depth,
                .channels = (uint32_t)read->channels,
                .skip = (uint32_t)(from - number * block),
                .count = (uint32_t)(to - from),
                .is_checked = read->place.hashes_at != UNCHECKED,
                .target = advanced(target, from - first),
                .status = status,
            };
            if (!within(next, start + 1, high)) return false;
            if (!add_frame(queue, frame, number, bytes + (start - low), (uint32_t)(next - start))) return false;
        }
    }
    return true;
}

static bool is_side(const Frame *frame, uint32_t channel) {
    return frame->assignment >= LEFT_SIDE && channel == (frame->assignment != SIDE_RIGHT);
}

static void restore_wasted_bits(uint32_t *samples, uint32_t count, uint32_t wasted) {
    for (uint32_t at = 0; at < count; at++) samples[at] <<= wasted;
}

// Decodes a subframe in each lane, all from the same words. A lane with a block of 0 is idle.
// Every array of `samples` gets as many values as the longest block, rounded up to a strip, without wasted bits.
static void decode_subframes(const uint32_t *words, Subframe subframes[FLAC_LANES], void *const samples[FLAC_LANES]) {
    RiceReaders readers;
    Predictors predictors;
    Row residuals[STRIP];
    uint32_t longest = 0;
    for (int lane = 0; lane < FLAC_LANES; lane++) longest = MAX(longest, subframes[lane].block);
    begin_rice(&readers, words, subframes);
    begin_predictors(&predictors, subframes, samples);
    for (uint32_t at = 0; at < longest; at += STRIP) {
        read_strip(&readers, at, residuals);
        predict_strip(&predictors, at, residuals);
    }
    end_rice(&readers);
    for (int lane = 0; lane < FLAC_LANES; lane++) subframes[lane].bits.failed |= predictors.excess.lanes[lane] != 0;
}

// A channel's bits begin where the one before it ends, so the lanes take one channel of all frames at a time.
static void decode_channel(FlacQueue *queue, uint32_t channel, uint32_t stride) {
    Subframe subframes[FLAC_LANES];
    void *samples[FLAC_LANES];
    for (uint32_t lane = 0; lane < FLAC_LANES; lane++) {
        const Frame *frame = &queue->frames[lane];
        if (lane < queue->count && channel < frame->channels && !frame->bits.failed) {
            begin_subframe(&subframes[lane], frame->bits, frame->block, frame->depth + is_side(frame, channel));
            samples[lane] = queue->samples + (1 + lane * queue->most_channels + channel) * stride;
        } else {
            subframes[lane] = (Subframe){0};
            samples[lane] = queue->samples;
        }
    }
    decode_subframes(queue->words, subframes, samples);
    for (uint32_t lane = 0; lane < queue->count; lane++) {
        const Subframe *subframe = &subframes[lane];
        if (subframe->block) queue->frames[lane].bits = subframe->bits;
        if (subframe->wasted) restore_wasted_bits(samples[lane], subframe->block, subframe->wasted);
    }
}

static bool ends_well(FlacQueue *queue, Frame *frame) {
    Bits *bits = &frame->bits;
    uint32_t padding = take(bits, -bits->position % 8);
    take(bits, 16);
    if (bits->failed || padding) return false;
    uint32_t size = bits->position / 8 - 4 * frame->first_word;
    return frame->is_checked || crc_matches(&queue->crc, queue->words + frame->first_word, size);
}

static void restore_stereo(uint32_t assignment, int32_t *restrict left, int32_t *restrict right, uint32_t count) {
    if (assignment == LEFT_SIDE)
        for (uint32_t at = 0; at < count; at++) right[at] = left[at] - right[at];
    if (assignment == SIDE_RIGHT)
        for (uint32_t at = 0; at < count; at++) left[at] += right[at];
    if (assignment == MID_SIDE)
        for (uint32_t at = 0; at < count; at++) {
            int32_t side = right[at];
            right[at] = left[at] - (side >> 1);  // The mid lost its lowest bit, which equals the side's.
            left[at] = right[at] + side;
        }
}

// Replaces the first channel by left + right, without restoring either.
static void add_stereo(uint32_t assignment, int32_t *restrict first, const int32_t *restrict second, uint32_t count) {
    if (assignment == LEFT_SIDE)
        for (uint32_t at = 0; at < count; at++) first[at] = 2 * first[at] - second[at];
    else if (assignment == SIDE_RIGHT)
        for (uint32_t at = 0; at < count; at++) first[at] += 2 * second[at];
    else if (assignment == MID_SIDE)
        for (uint32_t at = 0; at < count; at++) first[at] = 2 * first[at] + (second[at] & 1);
    else
        for (uint32_t at = 0; at < count; at++) first[at] += second[at];
}

static void scale_samples(const int32_t *samples, float scale, int64_t count, float *out, bool streamed) {
    WRITE_FLOATS(out, count, streamed, (float)samples[at] * scale, to_floats((Ints)load_words(samples + at)) * scale);
}

static void write_frame(const Frame *frame, int32_t *samples, uint32_t stride) {
    Target target = frame->target;
    float scale = 1.0f / (float)(1 << (frame->depth - 1));
    bool mixes = target.channels < frame->channels;
    samples += frame->skip;
    if (mixes && frame->channels == 2) {  // The usual mix. It rounds once, as the sum of two floats would.
        add_stereo(frame->assignment, samples, samples + stride, frame->count);
        scale_samples(samples, scale / 2, frame->count, target.samples, target.streamed);
        return;
    }
    restore_stereo(frame->assignment, samples, samples + stride, frame->count);
    for (uint32_t channel = 0; channel < frame->channels; channel++) {
        int32_t *row = samples + channel * stride;
        float *out = mixes ? (float *)row : target.samples + channel * target.stride;
        scale_samples(row, scale, frame->count, out, target.streamed && !mixes);
    }
    if (mixes) write_frames(target, (float *)samples, frame->channels, stride, 1, frame->count);
}

void flush_flac(FlacQueue *queue) {
    uint32_t stride = stride_for(queue->longest);
    for (uint32_t channel = 0; channel < queue->most_channels; channel++) decode_channel(queue, channel, stride);
    for (uint32_t lane = 0; lane < queue->count; lane++) {
        Frame *frame = &queue->frames[lane];
        if (ends_well(queue, frame))
            write_frame(frame, queue->samples + (1 + lane * queue->most_channels) * stride, stride);
        else
            *frame->status = LEFT_TO_PYTHON;
    }
    empty(queue);
}
