// Convolution for rooms and filters, by overlap-save, with two blocks as the real and imaginary part of one transform.
//
// A clip has too few blocks to give each a lane. So a block is read as a table with eight phases across, where
// sample n is in row n / 8. Its transform is then one down each phase, with a phase in each lane, followed by a
// turn and one of size eight along each row, with a row in each lane.
#include "column.h"
#include "fft.h"
#include "target.h"
#include "transforms.h"

#define PHASES 8
#define GROUPS (PHASES / LANES)  // Tables of one vector's width, which together hold all phases.
#define MAX_ROWS (1 << 15)

typedef struct {
    Fft fft;
    float *turns_re, *turns_im;  // exp(-2 pi i k / size), for the bin k that each row holds.
    int64_t rows, size;
    Complex *block, *response;
} Convolver;

static bool open_convolver(Convolver *convolver, Buffer plan, Scratch scratch) {
    if (!take_fft(&convolver->fft, &plan)) return false;
    int64_t rows = convolver->rows = convolver->fft.size;
    convolver->size = PHASES * rows;
    const float *turns = take_words(&plan, 2 * rows);
    convolver->turns_re = take_scratch(&scratch, 2 * (size_t)rows * sizeof(float));
    convolver->block = take_scratch(&scratch, (size_t)rows * GROUPS * sizeof(Complex));
    convolver->response = take_scratch(&scratch, (size_t)rows * GROUPS * sizeof(Complex));
    if (rows % 8 || rows > MAX_ROWS || !turns || !convolver->turns_re || !convolver->block || !convolver->response)
        return false;
    convolver->turns_im = convolver->turns_re + rows;
    set_floats(convolver->turns_re, 0, 2 * rows, false);
    for (int64_t bin = 0; bin < rows; bin++) {
        convolver->turns_re[convolver->fft.positions[bin]] = turns[2 * bin];
        convolver->turns_im[convolver->fft.positions[bin]] = turns[2 * bin + 1];
    }
    return true;
}

INLINE Complex sum(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
INLINE Complex difference(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }
INLINE Complex product(Complex a, Complex b) { return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
INLINE Complex over_i(Complex a) { return (Complex){a.im, -a.re}; }

INLINE void transform_four(Complex a, Complex b, Complex c, Complex d, Complex *every_other) {
    every_other[0] = sum(sum(a, c), sum(b, d));
    every_other[2] = sum(difference(a, c), over_i(difference(b, d)));
    every_other[4] = difference(sum(a, c), sum(b, d));
    every_other[6] = difference(difference(a, c), over_i(difference(b, d)));
}

INLINE void transform_eight(Complex row[PHASES]) {
    const float root_half = 0.70710678f;
    Complex sums[4], rests[4];
    UNROLL for (int at = 0; at < 4; at++) {
        sums[at] = sum(row[at], row[at + 4]);
        rests[at] = difference(row[at], row[at + 4]);
    }
    transform_four(sums[0], sums[1], sums[2], sums[3], row);
    transform_four(rests[0], times(rests[1], root_half, -root_half), over_i(rests[2]),
                   times(rests[3], -root_half, -root_half), row + 1);
}

// Moves the rows from `first` on between the block and `row`, where each is in a lane.
INLINE void move_rows(const Convolver *convolver, int64_t first, Complex row[PHASES], bool to_block) {
    UNROLL for (int phase = 0; phase < PHASES; phase += 4) {
        void *rows[LANES];
        Words re[4], im[4];
        UNROLL for (int lane = 0; lane < LANES; lane++)
            rows[lane] = convolver->block + phase / LANES * convolver->rows + first + lane;
        if (to_block) {
            UNROLL for (int at = 0; at < 4; at++) {
                re[at] = (Words)row[phase + at].re;
                im[at] = (Words)row[phase + at].im;
            }
            store_quads(rows, (size_t)phase % LANES, re);
            store_quads(rows, (size_t)phase % LANES + LANES, im);
        } else {
            load_quads((const void *const *)rows, (size_t)phase % LANES, re);
            load_quads((const void *const *)rows, (size_t)phase % LANES + LANES, im);
            UNROLL for (int at = 0; at < 4; at++) row[phase + at] = (Complex){(Floats)re[at], (Floats)im[at]};
        }
    }
}

// Transforms the block. A response's spectrum is kept. Any other is multiplied by that one and conjugated, so
// that a second forward transform leads back, to the conjugate of the convolution times the size.
INLINE void transform_block(const Convolver *convolver, bool is_response) {
    for (int group = 0; group < GROUPS; group++)
        fft_to_scrambled(&convolver->fft, convolver->block + group * convolver->rows);
    for (int64_t first = 0; first < convolver->rows; first += LANES) {
        Complex row[PHASES], turns[PHASES], *response = convolver->response + first / LANES * PHASES;
        turns[1] = (Complex){load_floats(convolver->turns_re + first), load_floats(convolver->turns_im + first)};
        UNROLL for (int at = 2; at < PHASES; at++) turns[at] = product(turns[at / 2], turns[at - at / 2]);
        move_rows(convolver, first, row, false);
        UNROLL for (int at = 1; at < PHASES; at++) row[at] = product(row[at], turns[at]);
        transform_eight(row);
        if (is_response) {
            UNROLL for (int at = 0; at < PHASES; at++) response[at] = row[at];
            continue;
        }
        UNROLL for (int at = 0; at < PHASES; at++) {
            row[at] = product(row[at], response[at]);
            row[at].im = -row[at].im;
        }
        transform_eight(row);
        UNROLL for (int at = 1; at < PHASES; at++) row[at] = product(row[at], turns[at]);
        move_rows(convolver, first, row, true);
    }
    for (int group = 0; !is_response && group < GROUPS; group++)
        fft_from_scrambled(&convolver->fft, convolver->block + group * convolver->rows);
}

// The vector of a signal that begins at `at`, with zeros outside the signal.
INLINE Floats load_padded(const float *signal, int64_t count, int64_t at) {
    if (at >= 0 && at + LANES <= count) return load_floats(signal + at);
    float values[LANES] = {0};
    for (int64_t from = MAX(0, at); from < MIN(count, at + LANES); from++) values[from - at] = signal[from];
    return load_floats(values);
}

INLINE Complex *at_sample(const Convolver *convolver, size_t sample) {
    return convolver->block + (int64_t)(sample % PHASES / LANES) * convolver->rows + sample / PHASES;
}

static void load_block(const Convolver *convolver, const float *signal, int64_t count, int64_t start, int64_t other) {
    for (int64_t at = 0; at < convolver->size; at += LANES)
        *at_sample(convolver, (size_t)at) =
            (Complex){load_padded(signal, count, start + at), load_padded(signal, count, other + at)};
}

INLINE void add_within(float *signal, int64_t count, int64_t at, Floats values) {
    if (at + LANES <= count)
        store_floats(signal + at, load_floats(signal + at) + values);
    else
        for (int64_t lane = 0; lane < count - at; lane++) signal[at + lane] += values[lane];
}

// Adds to `wet` the convolution with some taps, of which the first would give `dry` as it is `advance` frames later.
static void add_convolution(const Convolver *convolver, Clip dry, Clip wet, const float *taps, int64_t count,
                            int64_t advance) {
    int64_t overlap = (count - 1 + PHASES - 1) / PHASES * PHASES, hop = convolver->size - overlap;
    float scale = 1.f / (float)convolver->size;
    load_block(convolver, taps, count, 0, count);
    transform_block(convolver, true);
    for (int64_t channel = 0; channel < dry.channels; channel++)
        for (int64_t start = 0; start < dry.frames; start += 2 * hop) {
            float *out = wet.values + channel * wet.stride;
            int64_t first = start + advance - overlap;
            load_block(convolver, dry.values + channel * dry.stride, dry.frames, first, first + hop);
            transform_block(convolver, false);
            for (int64_t at = 0; at < hop; at += LANES) {
                Complex values = *at_sample(convolver, (size_t)(overlap + at));
                add_within(out, wet.frames, start + at, values.re * scale);
                add_within(out, wet.frames, start + hop + at, values.im * -scale);
            }
        }
}

// The first frame at which any channel is highest.
static int64_t peak_frame(Clip response) {
    float highest = peak_of(response);
    for (int64_t at = 0; at < response.frames; at++)
        for (int64_t channel = 0; channel < response.channels; channel++)
            if (__builtin_fabsf(response.values[channel * response.stride + at]) == highest) return at;
    return 0;
}

// Every `step`th channel, from `first` on.
static Clip some_channels(Clip clip, int64_t first, int64_t step) {
    return (Clip){clip.values + first * clip.stride, clip.channels / step, clip.stride * step, clip.frames, 1};
}

static void convolve_clip(const Convolver *convolver, Clip clip, Clip response, float *gain, float *room) {
    Clip wet = {room, clip.channels, clip.frames, clip.frames, 1};
    set_floats(room, 0, clip.channels * clip.frames, false);
    // Taps further from the peak than the clip is long reach none of it. A response too long for a block goes in parts.
    int64_t peak = peak_frame(response), stop = MIN(response.frames, peak + clip.frames), part = convolver->size / 4 * 3;
    for (int64_t channel = 0, step = response.channels; channel < step; channel++)
        for (int64_t start = MAX(0, peak - clip.frames); start < stop; start += part)
            add_convolution(convolver, some_channels(clip, channel, step), some_channels(wet, channel, step),
                            response.values + channel * response.stride + start, MIN(part, stop - start), peak - start);
    if (*gain < 0) {
        double power = power_of(wet);
        *gain = (float)root_of(power_of(clip) / MAX(SILENCE, power));
    }
    float scale = *gain;
    for (int64_t channel = 0; channel < clip.channels; channel++)
        for (int64_t at = 0; at < clip.frames; at++)
            clip.values[channel * clip.stride + at] = room[channel * wet.stride + at] * scale;
}

int64_t convolve(const Argument *arguments, Scratch scratch) {
    Column column;
    Buffer room = arguments[6].buffers[0];
    if (!open_column(&column, arguments) || column.bins != 1 || arguments[5].count != (size_t)column.count ||
        !is_aligned(room, 4))
        return BAD_ARGUMENTS;
    for (int64_t at = 0; at < column.count; at++) {
        Clip clip = clip_at(&column, at), response;
        Convolver convolver;
        float *gain;
        if (!open_wave(&response, &gain, &column, arguments, at) ||
            !open_convolver(&convolver, arguments[5].buffers[at], scratch) ||
            !holds(room, 0, 4 * clip.channels * clip.frames))
            return BAD_ARGUMENTS;
        if (clip.frames) convolve_clip(&convolver, clip, response, gain, (float *)room.data);
    }
    return 0;
}
