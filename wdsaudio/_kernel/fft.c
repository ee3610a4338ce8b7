#include "fft.h"

#define MAX_RADIX 19
#define MAX_COPIED_RADIX 7
#define CACHED_BYTES (16 << 10)

INLINE Complex plus(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
INLINE Complex minus(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }
INLINE Complex scaled(Complex a, float factor) { return (Complex){a.re * factor, a.im * factor}; }
INLINE Complex plus_i_times(Complex a, Complex b) { return (Complex){a.re - b.im, a.im + b.re}; }
INLINE Complex minus_i_times(Complex a, Complex b) { return (Complex){a.re + b.im, a.im - b.re}; }

// Inputs k and radix - k meet the same cosines and opposite sines, which halves the products.
INLINE void odd_butterfly(Complex *values, int radix, const float *cosines, const float *sines) {
    Complex sums[MAX_RADIX / 2 + 1], differences[MAX_RADIX / 2 + 1], first = values[0];
    UNROLL for (int at = 1; at <= radix / 2; at++) {
        sums[at] = plus(values[at], values[radix - at]);
        differences[at] = minus(values[at], values[radix - at]);
        values[0] = plus(values[0], sums[at]);
    }
    UNROLL for (int bin = 1; bin <= radix / 2; bin++) {
        Complex even = plus(first, scaled(sums[1], cosines[bin])), odd = scaled(differences[1], sines[bin]);
        UNROLL for (int at = 2; at <= radix / 2; at++) {
            even = plus(even, scaled(sums[at], cosines[at * bin % radix]));
            odd = plus(odd, scaled(differences[at], sines[at * bin % radix]));
        }
        values[bin] = plus_i_times(even, odd);
        values[radix - bin] = minus_i_times(even, odd);
    }
}

INLINE void butterfly(Complex *values, int radix, const float *cosines, const float *sines) {
    if (radix == 2) {
        Complex first = values[0];
        values[0] = plus(first, values[1]);
        values[1] = minus(first, values[1]);
    } else if (radix == 4) {
        Complex even_sum = plus(values[0], values[2]), even_difference = minus(values[0], values[2]);
        Complex odd_sum = plus(values[1], values[3]), odd_difference = minus(values[1], values[3]);
        values[0] = plus(even_sum, odd_sum);
        values[1] = minus_i_times(even_difference, odd_difference);
        values[2] = minus(even_sum, odd_sum);
        values[3] = plus_i_times(even_difference, odd_difference);
    } else {
        odd_butterfly(values, radix, cosines, sines);
    }
}

// One butterfly on values `step` apart. Value k is turned by root k * turn, before it, after it or not at all.
INLINE void turned_butterfly(const Fft *fft, Complex *first, size_t step, size_t turn, int radix, bool before,
                             bool after, const float *cosines, const float *sines) {
    Complex values[MAX_RADIX];
    UNROLL for (int at = 0; at < radix; at++) {
        const float *root = fft->roots + 2 * (size_t)at * turn;
        values[at] = first[(size_t)at * step];
        if (before && at) values[at] = times(values[at], root[0], root[1]);
    }
    butterfly(values, radix, cosines, sines);
    UNROLL for (int at = 0; at < radix; at++) {
        const float *root = fft->roots + 2 * (size_t)at * turn;
        first[(size_t)at * step] = after && at ? times(values[at], root[0], root[1]) : values[at];
    }
}

// One pass over `count` values, which are transforms of `span` values each.
INLINE void radix_pass(const Fft *plan, Complex *values, size_t count, size_t span, int radix, bool to_scrambled) {
    Fft fft = *plan;
    float cosines[MAX_RADIX], sines[MAX_RADIX];
    for (int at = 0; at < radix; at++) {
        cosines[at] = fft.roots[2 * at * (fft.size / radix)];
        sines[at] = fft.roots[2 * at * (fft.size / radix) + 1];
    }
    size_t step = span / (size_t)radix, turn = (size_t)fft.size / span;
    for (Complex *part = values; part < values + count; part += span) {
        // The first butterfly needs no turn. A large one is not worth a copy of its code for that.
        bool is_apart = radix <= MAX_COPIED_RADIX;
        if (is_apart) turned_butterfly(&fft, part, step, 0, radix, false, false, cosines, sines);
        for (size_t at = is_apart; at < step; at++) {
            bool turns = is_apart || at;
            turned_butterfly(&fft, part + at, step, at * turn, radix, turns && !to_scrambled, turns && to_scrambled,
                             cosines, sines);
        }
    }
}

#define PASS(RADIX)                                                                                             \
    static NOT_INLINE void pass_##RADIX(const Fft *fft, Complex *values, size_t count, size_t span, bool to) {  \
        if (RADIX > MAX_COPIED_RADIX)                                                                           \
            radix_pass(fft, values, count, span, RADIX, to);                                                    \
        else if (to)                                                                                            \
            radix_pass(fft, values, count, span, RADIX, true);                                                  \
        else                                                                                                    \
            radix_pass(fft, values, count, span, RADIX, false);                                                 \
    }
PASS(2) PASS(3) PASS(4) PASS(5) PASS(7) PASS(11) PASS(13) PASS(19)

static void (*const PASSES[MAX_RADIX + 1])(const Fft *, Complex *, size_t, size_t, bool) = {
    [2] = pass_2, [3] = pass_3,   [4] = pass_4,   [5] = pass_5,   [7] = pass_7,
    [11] = pass_11, [13] = pass_13, [19] = pass_19,
};

// Goes depth first until a part fits the first cache, and then takes whole passes over that part.
static void transform(const Fft *fft, Complex *values, size_t count, size_t span, int pass, bool to_scrambled) {
    if (pass == fft->passes) return;
    int radix = fft->radices[pass];
    size_t step = span / (size_t)radix, part = count * sizeof(Complex) > CACHED_BYTES ? step : count;
    if (to_scrambled) PASSES[radix](fft, values, count, span, true);
    for (size_t at = 0; at < count; at += part) transform(fft, values + at, part, step, pass + 1, to_scrambled);
    if (!to_scrambled) PASSES[radix](fft, values, count, span, false);
}

void fft_to_scrambled(const Fft *fft, Complex *values) {
    transform(fft, values, (size_t)fft->size, (size_t)fft->size, 0, true);
}

void fft_from_scrambled(const Fft *fft, Complex *values) {
    transform(fft, values, (size_t)fft->size, (size_t)fft->size, 0, false);
}

bool take_fft(Fft *fft, Buffer *plan) {
    const int32_t *header = take_words(plan, 2 + MAX_PASSES);
    if (!header || !within(header[0], 1, MAX_FFT_SIZE) || !within(header[1], 0, MAX_PASSES)) return false;
    *fft = (Fft){.size = header[0], .passes = header[1], .radices = header + 2};
    fft->positions = take_words(plan, fft->size);
    fft->roots = take_words(plan, 2 * fft->size);
    if (!fft->positions || !fft->roots) return false;
    int32_t left = fft->size;
    for (int pass = 0; pass < fft->passes; pass++) {
        int32_t radix = fft->radices[pass];
        if (!within(radix, 2, MAX_RADIX) || !PASSES[radix] || left % radix) return false;
        left /= radix;
    }
    uint32_t furthest = 0;
    for (int32_t at = 0; at < fft->size; at++) furthest = MAX(furthest, (uint32_t)fft->positions[at]);
    return left == 1 && furthest < (uint32_t)fft->size;
}
