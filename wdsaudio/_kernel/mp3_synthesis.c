// From the lines of MP3 granules to frames: alias reduction, the inverse MDCT, and the polyphase filter bank.
//
// What a granule needs of the one before it comes from the lane below, through `delayed`.
#include <math.h>

#include "fft.h"
#include "mp3_stages.h"

#define PAST (TAPS - 1)
#define MIXED_SUBBANDS 2  // In a mixed block, these have a normal block.
#define SLOTS_AT_ONCE 6

static void set_turn(float turn[2], double angle) {
    turn[0] = (float)cos(angle);
    turn[1] = (float)-sin(angle);
}

static float window_tap(int at) {
    return (float)(at <= 256 ? SYNTHESIS_WINDOW[at] : SYNTHESIS_WINDOW[512 - at] * (at % 64 ? -1 : 1)) / 65536;
}

void prepare_synthesis(Synthesis *synthesis) {
    static const double ALIAS[8] = {-.6, -.535, -.33, -.185, -.095, -.041, -.0142, -.0037};
    for (int at = 0; at < 8; at++) set_turn(synthesis->alias[at], -atan(ALIAS[at]));
    for (int at = 0; at < 9; at++) {
        set_turn(synthesis->long_turns[0][at], PI * (at + .25) / 18);
        set_turn(synthesis->long_turns[1][at], PI * at / 18);
        set_turn(synthesis->long_turns[2][at], 2 * PI * at / 9);
    }
    for (int at = 0; at < 3; at++) {
        set_turn(synthesis->short_turns[0][at], PI * (at + .25) / 6);
        set_turn(synthesis->short_turns[1][at], PI * at / 6);
    }
    for (int at = 0; at < 12; at++) synthesis->short_window[at] = (float)sin(PI / 12 * (at + .5));
    memset(synthesis->long_windows, 0, sizeof synthesis->long_windows);
    for (int at = 0; at < 36; at++) {
        float sine = (float)sin(PI / 36 * (at + .5));
        float start = at < 18 ? sine : at < 24 ? 1 : at < 30 ? synthesis->short_window[at - 18] : 0;
        synthesis->long_windows[at][NORMAL_BLOCK] = sine;
        synthesis->long_windows[at][START_BLOCK] = synthesis->long_windows[35 - at][STOP_BLOCK] = start;
    }
    for (int half = 1; half < SUBBANDS; half *= 2)
        for (int at = 0; at < half; at++)
            synthesis->secants[half + at] = (float)(.5 / cos(PI * (at + .5) / (2 * half)));
    // Frames j and 32 - j of a slot weigh the same values. The signs are those of the standard's vector V.
    for (int j = 0; j <= SUBBANDS / 2; j++)
        for (int tap = 0; tap < TAPS; tap++) {
            synthesis->taps[j][tap][0] = window_tap(32 * tap + j) * (tap % 2 ? -1 : 1);
            synthesis->taps[j][tap][1] = -window_tap(32 * tap + 32 - j);
        }
    memset(synthesis->subbands[SUBBANDS], 0, sizeof synthesis->subbands[SUBBANDS]);
}

INLINE void fft_3(Complex *a, Complex *b, Complex *c) {
    Complex sum = {b->re + c->re, b->im + c->im};
    Complex odd = {(b->im - c->im) * .866025403784438647f, (c->re - b->re) * .866025403784438647f};
    Complex even = {a->re - sum.re * .5f, a->im - sum.im * .5f};
    *a = (Complex){a->re + sum.re, a->im + sum.im};
    *b = (Complex){even.re + odd.re, even.im + odd.im};
    *c = (Complex){even.re - odd.re, even.im - odd.im};
}

INLINE Complex turned(Complex value, const float turn[2]) { return times(value, turn[0], turn[1]); }

// The inverse MDCT of 18 or 6 lines, which is a DCT-IV unfolded to twice the size. That in turn is a Fourier transform
// of half the size, between two turns.
INLINE void inverse_mdct(const Synthesis *synthesis, const Floats *lines, int size, Floats *block) {
    int half = size / 2;
    const float(*before)[2] = size == SLOTS ? synthesis->long_turns[0] : synthesis->short_turns[0];
    const float(*after)[2] = size == SLOTS ? synthesis->long_turns[1] : synthesis->short_turns[1];
    Complex z[9];
    Floats folded[SLOTS];
    UNROLL for (int at = 0; at < half; at++)
        z[at] = turned((Complex){lines[2 * at], lines[size - 1 - 2 * at]}, before[at]);
    UNROLL for (int at = 0; at < 3; at++) {
        if (size != SLOTS) break;
        fft_3(&z[at], &z[at + 3], &z[at + 6]);
        UNROLL for (int bin = 1; bin < 3; bin++)
            if (at) z[at + 3 * bin] = turned(z[at + 3 * bin], synthesis->long_turns[2][at * bin]);
    }
    UNROLL for (int at = 0; at < half; at += 3) fft_3(&z[at], &z[at + 1], &z[at + 2]);
    UNROLL for (int bin = 0; bin < half; bin++) {
        Complex value = z[size == SLOTS ? bin % 3 * 3 + bin / 3 : bin];
        if (bin) value = turned(value, after[bin]);
        folded[2 * bin] = value.re;
        folded[size - 1 - 2 * bin] = -value.im;
    }
    UNROLL for (int at = 0; at < 2 * size; at++)
        block[at] = at < half ? folded[half + at] : -folded[at < 3 * half ? 3 * half - 1 - at : at - 3 * half];
}

// The blocks of one vector: for the lowest subbands, and for the others.
typedef struct {
    Floats *lines;
    Words is_short[2];
    Floats windows[2][2 * SLOTS];  // Zero in the lanes that have short blocks.
} Blocks;

static void open_blocks(Blocks *blocks, const Synthesis *synthesis, Spectra *spectra, int vector, int subbands) {
    Words types[2];
    for (int lane = 0; lane < LANES; lane++) {
        const Granule *granule = &spectra->granules[vector * LANES + lane];
        types[0][lane] = granule->mixed ? NORMAL_BLOCK : granule->block_type;
        types[1][lane] = granule->block_type;
    }
    blocks->lines = spectra->lines[vector];
    for (int upper = 0; upper < 2; upper++) {
        blocks->is_short[upper] = (Words)(types[upper] == SHORT_BLOCKS);
        for (int at = 0; at < 2 * SLOTS; at++)
            blocks->windows[upper][at] = look_up(synthesis->long_windows[at], types[upper]);
        // Alias reduction, between two subbands that both have a long block.
        for (int at = 0; at < 8; at++) {
            const float *turn = synthesis->alias[at];
            Floats ones = 1 + (Floats){0};
            Floats cosine = (Floats)choose(blocks->is_short[upper], (Words)ones, (Words)(ones * turn[0]));
            Floats sine = (Floats)(~blocks->is_short[upper] & (Words)(ones * turn[1]));
            for (int edge = 1 + upper; edge <= (upper ? MIN(subbands, SUBBANDS - 1) : 1); edge++) {
                Floats *low = &blocks->lines[SLOTS * edge - 1 - at], *high = &blocks->lines[SLOTS * edge + at];
                Floats below = *low, above = *high;
                *low = below * cosine - above * sine;
                *high = above * cosine + below * sine;
            }
        }
    }
}

static void add_short_blocks(const Synthesis *synthesis, const Blocks *blocks, const Bands *bands, int subband,
                             Floats sum[2 * SLOTS]) {
    Words is_short = blocks->is_short[subband >= MIXED_SUBBANDS];
    for (int window = 0; window < 3; window++) {
        Floats lines[6], block[12];
        UNROLL for (int at = 0; at < 6; at++)
            lines[at] = (Floats)((Words)blocks->lines[bands->short_line[6 * subband + at][window]] & is_short);
        inverse_mdct(synthesis, lines, 6, block);
        UNROLL for (int at = 0; at < 12; at++) sum[6 + 6 * window + at] += block[at] * synthesis->short_window[at];
    }
}

static NOT_INLINE void windowed_block(const Synthesis *synthesis, const Blocks *blocks, const Bands *bands, int subband,
                                      Floats *restrict out) {
    int upper = subband >= MIXED_SUBBANDS;
    Floats block[2 * SLOTS];
    inverse_mdct(synthesis, blocks->lines + SLOTS * subband, SLOTS, block);
    UNROLL for (int at = 0; at < SLOTS; at++) {
        out[at] = block[at] * blocks->windows[upper][at];
        out[SLOTS + at] = block[SLOTS + at] * blocks->windows[upper][SLOTS + at];
    }
    if (top_bits(blocks->is_short[upper])) add_short_blocks(synthesis, blocks, bands, subband, out);
}

// A DCT-II is two of half the size: the sums give its even outputs, and the scaled differences its odd ones.
#define dct_1(secants, values)
#define DCT(SIZE, HALF)                                                                                    \
    INLINE void dct_##SIZE(const float *secants, Floats *values) {                                         \
        Floats even[HALF], odd[HALF];                                                                      \
        UNROLL for (int at = 0; at < HALF; at++) {                                                         \
            even[at] = values[at] + values[SIZE - 1 - at];                                                 \
            odd[at] = (values[at] - values[SIZE - 1 - at]) * secants[HALF + at];                           \
        }                                                                                                  \
        dct_##HALF(secants, even);                                                                         \
        dct_##HALF(secants, odd);                                                                          \
        UNROLL for (int at = 0; at < HALF; at++) {                                                         \
            values[2 * at] = even[at];                                                                     \
            values[2 * at + 1] = at + 1 < HALF ? odd[at] + odd[(at + 1) % HALF] : odd[at];                 \
        }                                                                                                  \
    }
DCT(2, 1) DCT(4, 2) DCT(8, 4) DCT(16, 8)

// The standard's matrixing of one slot, which is a DCT-II across its subbands, in place. Even frames need only its even
// outputs, and odd frames its odd ones.
INLINE void matrix_slot(Synthesis *synthesis, int slot, bool wants_even, bool wants_odd) {
    Floats even[16], odd[16];
    UNROLL for (int at = 0; at < 16; at++) {
        Floats low = synthesis->subbands[at][slot], high = synthesis->subbands[31 - at][slot];
        bool has_high = wants_even && wants_odd;
        even[at] = has_high ? low + high : low;
        odd[at] = (has_high ? low - high : low) * synthesis->secants[16 + at];
    }
    if (wants_even) {
        dct_16(synthesis->secants, even);
        UNROLL for (int at = 0; at < 16; at++) synthesis->subbands[2 * at][slot] = even[at];
    }
    if (wants_odd) {
        dct_16(synthesis->secants, odd);
        UNROLL for (int at = 0; at < 16; at++)
            synthesis->subbands[2 * at + 1][slot] = at < 15 ? odd[at] + odd[(at + 1) % 16] : odd[at];
    }
}

// Frames j and 32 - j of every slot. The sums begin at +0, so that no zero keeps a sign that depends on other lanes.
static NOT_INLINE void window_slots(Synthesis *synthesis, int j, int step) {
    const Floats *rows[2] = {synthesis->subbands[16 + j] + PAST, synthesis->subbands[16 - j] + PAST};
    int per_slot = SUBBANDS / step, place = j / step, mirrored = (SUBBANDS - j) / step;
    for (int first = 0; first < SLOTS; first += SLOTS_AT_ONCE) {
        Floats sums[SLOTS_AT_ONCE][2] = {0};
        NOT_UNROLL for (int tap = 0; tap < TAPS; tap++)
            UNROLL for (int at = 0; at < SLOTS_AT_ONCE; at++) {
                Floats value = rows[tap % 2][first + at - tap];
                sums[at][0] += value * synthesis->taps[j][tap][0];
                sums[at][1] += value * synthesis->taps[j][tap][1];
            }
        UNROLL for (int at = 0; at < SLOTS_AT_ONCE; at++) {
            synthesis->frames[(first + at) * per_slot + place] = sums[at][0];
            if (j % 16) synthesis->frames[(first + at) * per_slot + mirrored] = sums[at][1];
        }
    }
}

static bool has_other_blocks(const Spectra *spectra, const Spectra *added, int vector) {
    for (int number = vector * LANES; added && number < (vector + 1) * LANES; number++)
        if (!has_same_blocks(&spectra->granules[number], &added->granules[number])) return true;
    return false;
}

static NOT_INLINE void fill_subbands(Synthesis *synthesis, Carry *carry, Spectra *spectra, Spectra *added, int vector,
                          const Bands *bands, Bandwidth bandwidth) {
    Blocks blocks, added_blocks;
    bool adds = has_other_blocks(spectra, added, vector);
    open_blocks(&blocks, synthesis, spectra, vector, bandwidth.subbands);
    if (adds) open_blocks(&added_blocks, synthesis, added, vector, bandwidth.subbands);
    for (int subband = 0; subband < bandwidth.subbands; subband++) {
        Floats block[2 * SLOTS], other[2 * SLOTS], *slots = synthesis->subbands[subband] + PAST;
        windowed_block(synthesis, &blocks, bands, subband, block);
        if (adds) windowed_block(synthesis, &added_blocks, bands, subband, other);
        for (int at = 0; adds && at < 2 * SLOTS; at++) block[at] += other[at];
        float odd_sign = subband % 2 ? -1 : 1;  // Odd subbands are mirrored in frequency.
        UNROLL for (int at = 0; at < SLOTS; at++) {
            Floats sample = block[at] + delayed(block[SLOTS + at], &carry->overlap[subband][at]);
            slots[at] = at % 2 ? sample * odd_sign : sample;
        }
    }
    for (int subband = bandwidth.subbands; subband < SUBBANDS / bandwidth.step; subband++) {
        UNROLL for (int at = 0; at < SLOTS; at++) synthesis->subbands[subband][PAST + at] = (Floats){0};
        memset(carry->overlap[subband], 0, sizeof carry->overlap[subband]);
    }
}

static NOT_INLINE void store_granules(const Floats *frames, int count, float *out) {
    void *rows[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) rows[lane] = out + lane * count;
    for (int at = 0; at < count; at += 4) {
        Words quad[4];
        UNROLL for (int frame = 0; frame < 4; frame++) quad[frame] = (Words)frames[at + frame];
        store_quads(rows, (size_t)at, quad);
    }
}

void synthesise(Synthesis *synthesis, Carry *carry, Spectra *spectra, Spectra *added, int vector, const Bands *bands,
                Bandwidth bandwidth, int phase, float *out) {
    int step = bandwidth.step;
    fill_subbands(synthesis, carry, spectra, added, vector, bands, bandwidth);
    for (int slot = PAST; slot < PAST + SLOTS; slot++)
        if (step == 1)
            matrix_slot(synthesis, slot, true, true);
        else if (phase)
            matrix_slot(synthesis, slot, false, true);
        else
            matrix_slot(synthesis, slot, true, false);
    for (int row = phase; row < SUBBANDS; row += step)
        UNROLL for (int at = 0; at < PAST; at++)
            synthesis->subbands[row][at] = delayed(synthesis->subbands[row][SLOTS + at], &carry->history[row][at]);
    for (int j = phase; j <= SUBBANDS / 2; j += step) {
        // `out` is seldom in the cache, and its lanes are more streams than the processor would follow by itself.
        for (int at = j / step * LANES * GRANULE / 16, end = at + LANES * GRANULE / 16; at < end; at += 16)
            __builtin_prefetch((const void *)((uintptr_t)out + 4 * (size_t)at), 1);
        window_slots(synthesis, j, step);
    }
    store_granules(synthesis->frames, GRANULE / step, out);
}
