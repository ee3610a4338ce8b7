#include "resample.h"

#define MAX_RATE (1 << 22)
#define AHEAD 64
#define ROW_GAP 16  // Keeps rows whose length is a power of two out of one set of the cache.

typedef struct {
    const Piece *piece;
    int64_t start;  // The output frame at which the first of its two blocks begins.
} Pair;

struct Resampler {
    Complex *values;
    float *rows;
};

static bool take_filter(Filter *filter, Buffer *buffer, int64_t step) {
    const int32_t *header = take_words(buffer, 8);
    if (!header) return false;
    for (int at = 0; at < 8; at++)
        if (!within(header[at], at < 6, MAX_RATE)) return false;
    *filter = (Filter){header[0], header[1], header[2], header[3], header[4], header[5], header[6], header[7]};
    filter->step = step;
    if (!take_fft(&filter->source_fft, buffer) || !take_fft(&filter->out_fft, buffer)) return false;
    int64_t size = filter->source_fft.size, out_size = filter->out_fft.size;
    filter->gains = take_words(buffer, MIN(size, out_size) / 2);
    filter->head = take_words(buffer, filter->head_outputs * filter->head_inputs);
    return filter->gains && filter->head && MAX(size, out_size) <= MAX_BLOCK_FRAMES && size % 4 == 0 &&
           size * filter->out_period == out_size * filter->period && filter->hop % filter->out_period == 0 &&
           filter->reach + filter->hop + 4 <= out_size;
}

bool open_filter(Filter *filter, Filter *halved, Buffer buffer) {
    if (!take_filter(filter, &buffer, 1)) return false;
    if (buffer.size) filter->halved = halved;
    return !buffer.size || take_filter(halved, &buffer, 2);
}

Resampler *new_resampler(Scratch *scratch) {
    Resampler *resampler = take_scratch(scratch, sizeof *resampler);
    Complex *values = take_scratch(scratch, 2 * MAX_BLOCK_FRAMES * sizeof(Complex));
    float *rows = take_scratch(scratch, LANES * (2 * MAX_BLOCK_FRAMES + ROW_GAP) * sizeof(float));
    if (!resampler || !values || !rows) return NULL;
    *resampler = (Resampler){values, rows};
    return resampler;
}

static int64_t in_source_frames(const Filter *filter, int64_t whole_periods_of_output) {
    return whole_periods_of_output / filter->out_period * filter->period;
}

Piece first_piece(const Filter *filter, int64_t start, int64_t stop, int64_t capacity) {
    int64_t block_start = start - filter->reach;
    block_start -= (block_start % filter->out_period + filter->out_period) % filter->out_period;
    int64_t source_hop = in_source_frames(filter, filter->hop), overlap = filter->source_fft.size - source_hop;
    int64_t wanted = (stop - block_start - filter->reach + 2 * filter->hop - 1) / (2 * filter->hop);
    int64_t pairs = MIN(wanted, (capacity - overlap) / (2 * source_hop));
    if (pairs <= 0) return (Piece){.start = start, .stop = start};
    int64_t source_start = in_source_frames(filter, block_start);
    return (Piece){
        .start = start,
        .stop = MIN(stop, block_start + filter->reach + 2 * pairs * filter->hop),
        .block_start = block_start,
        .source_start = source_start,
        .source_stop = source_start + 2 * pairs * source_hop + overlap,
    };
}

static void load_blocks(const Filter *filter, const Pair pairs[LANES], Complex *values) {
    const void *sources[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const Piece *piece = pairs[lane].piece;
        sources[lane] = piece->source + in_source_frames(filter, pairs[lane].start - piece->block_start);
    }
    size_t second = (size_t)in_source_frames(filter, filter->hop), size = (size_t)filter->source_fft.size;
    for (size_t at = 0; at < size; at += 4) {
        Words re[4], im[4];
        // These are more streams than the processor would follow by itself.
        for (size_t lane = at / 4 % 4; lane < LANES; lane += 4) {
            __builtin_prefetch((const float *)sources[lane] + at + AHEAD);
            __builtin_prefetch((const float *)sources[lane] + second + at + AHEAD);
        }
        load_quads(sources, at, re);
        load_quads(sources, second + at, im);
        UNROLL for (size_t step = 0; step < 4; step++)
            values[at + step] = (Complex){(Floats)re[step], (Floats)im[step]};
    }
}

// Bin k goes to the place of bin -k, so that a second forward transform leads back.
static void filter_bins(const Filter *filter, const Complex *spectrum, Complex *out) {
    const int32_t *from = filter->source_fft.positions, *to = filter->out_fft.positions;
    int32_t size = filter->source_fft.size, out_size = filter->out_fft.size, shared = MIN(size, out_size) / 2;
    for (int32_t bin = 0; bin < shared; bin++) {
        float gain = filter->gains[bin];
        Complex positive = spectrum[from[bin]], negative = spectrum[from[bin ? size - bin : 0]];
        out[to[bin ? out_size - bin : 0]] = (Complex){positive.re * gain, positive.im * gain};
        out[to[bin]] = (Complex){negative.re * gain, negative.im * gain};
    }
    for (int32_t bin = shared; bin <= out_size - shared; bin++) out[to[bin]] = (Complex){0};
}

static void store_blocks(const Filter *filter, const Pair *pairs, int count, const Complex *values, float *memory) {
    size_t hop = (size_t)filter->hop;
    void *rows[LANES];
    for (size_t lane = 0; lane < LANES; lane++) rows[lane] = memory + lane * (2 * hop + ROW_GAP);
    for (size_t half = 0; half < 2; half++)
        for (size_t at = 0; at < hop; at += 4) {
            Words quad[4];
            const Complex *kept = values + filter->reach + at;
            UNROLL for (int step = 0; step < 4; step++) quad[step] = (Words)(half ? kept[step].im : kept[step].re);
            store_quads(rows, half * hop + at, quad);
        }
    for (int lane = 0; lane < count; lane++) {
        const Piece *piece = pairs[lane].piece;
        int64_t first = pairs[lane].start + filter->reach;
        int64_t start = MAX(first, piece->start), stop = MIN(first + 2 * filter->hop, piece->stop);
        const float *wanted = (float *)rows[lane] + (start - first);
        copy_floats(piece->out + (start - piece->start), wanted, stop - start, piece->streamed);
    }
}

static void resample_pairs(Resampler *resampler, const Filter *filter, Pair pairs[LANES], int count) {
    Complex *spectrum = resampler->values, *out = spectrum + filter->source_fft.size;
    for (int lane = count; lane < LANES; lane++) pairs[lane] = pairs[0];
    load_blocks(filter, pairs, spectrum);
    fft_to_scrambled(&filter->source_fft, spectrum);
    filter_bins(filter, spectrum, out);
    fft_from_scrambled(&filter->out_fft, out);
    store_blocks(filter, pairs, count, out, resampler->rows);
}

static void correct_head(const Filter *filter, const Piece *piece) {
    int64_t first = MAX(0, piece->source_start), end = MIN(filter->head_inputs, piece->source_stop);
    for (int64_t frame = piece->start; frame < MIN(piece->stop, filter->head_outputs); frame++) {
        const float *weights = filter->head + frame * filter->head_inputs;
        double sum = 0;
        for (int64_t at = first; at < end; at++) sum += (double)weights[at] * piece->source[at - piece->source_start];
        piece->out[frame - piece->start] += (float)sum;
    }
}

void resample(Resampler *resampler, const Filter *filter, const Piece *pieces, size_t count) {
    Pair pairs[LANES];
    int waiting = 0;
    for (const Piece *piece = pieces; piece < pieces + count; piece++)
        for (int64_t start = piece->block_start; start + filter->reach < piece->stop; start += 2 * filter->hop) {
            pairs[waiting++] = (Pair){piece, start};
            if (waiting < LANES) continue;
            resample_pairs(resampler, filter, pairs, waiting);
            waiting = 0;
        }
    if (waiting) resample_pairs(resampler, filter, pairs, waiting);
    for (size_t at = 0; at < count; at++) correct_head(filter, &pieces[at]);
}
