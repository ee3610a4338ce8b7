// What an MP3 granule says for each band of lines: its gain, and how it shares the two channels.
#include "mp3_stages.h"

#define HALF_ROOT 0.70710678118654752f
#define FIRST_MIXED_BAND 3  // The short band with which a mixed block goes on.

// The scale factors come in four runs, each with a width of its own. These are the lengths of the runs in long, short
// and mixed blocks: for MPEG-2's three ranges of scalefac_compress, for its three with intensity, and for MPEG-1.
static const uint8_t RUNS[7][3][4] = {
    {{6, 5, 5, 5}, {9, 9, 9, 9}, {6, 9, 9, 9}},     {{6, 5, 7, 3}, {9, 9, 12, 6}, {6, 9, 12, 6}},
    {{11, 10, 0, 0}, {18, 18, 0, 0}, {15, 18, 0, 0}}, {{7, 7, 7, 0}, {12, 12, 12, 0}, {6, 15, 12, 0}},
    {{6, 6, 6, 3}, {12, 9, 9, 6}, {6, 12, 9, 6}},   {{8, 8, 5, 0}, {15, 12, 9, 0}, {6, 18, 9, 0}},
    {{6, 5, 5, 5}, {9, 9, 9, 9}, {8, 9, 9, 9}},
};
static const uint8_t PREEMPHASIS[2][LONG_BANDS] = {{0}, {[11] = 1, 1, 1, 1, 2, 2, 3, 3, 3, 2}};

void prepare_bands(Bands *bands, int rate, int rate_index) {
    *bands = (Bands){.rate = rate, .is_mpeg1 = rate >= 32000};
    for (int band = 0, line = 0; band < LONG_BANDS; bands->long_starts[++band] = (uint16_t)line)
        for (int at = 0; at < LONG_WIDTHS[rate_index][band]; at++) bands->long_gain[line++ / 2] = (uint8_t)band;
    for (int band = 0, line = 0; band < SHORT_BANDS; bands->short_starts[++band] = (uint16_t)(line / 3))
        for (int window = 0; window < 3; window++)
            for (int at = 0; at < SHORT_WIDTHS[rate_index][band]; at++, line++) {
                bands->short_gain[line / 2] = (uint8_t)(LONG_BANDS + 3 * band + window);
                bands->short_line[bands->short_starts[band] + at][window] = (uint16_t)line;
            }
}

static int long_bands_in(const Granule *granule, const Bands *bands) {
    return granule->block_type != SHORT_BLOCKS ? LONG_BANDS : !granule->mixed ? 0 : bands->is_mpeg1 ? 8 : 6;
}

static int first_short_band(const Granule *granule) {
    return granule->block_type != SHORT_BLOCKS ? SHORT_BANDS : granule->mixed ? FIRST_MIXED_BAND : 0;
}

// Gives the runs' widths in bits, a byte each from the lowest, and their row of RUNS.
static uint32_t widths_of(Granule *granule, bool is_mpeg1, bool holds_positions, int *row) {
    static const uint8_t FIRST[16] = {0, 0, 0, 0, 3, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4};
    static const uint8_t SECOND[16] = {0, 1, 2, 3, 0, 1, 2, 3, 1, 2, 3, 1, 2, 3, 2, 3};
    uint32_t code = granule->scalefac_compress >> (holds_positions && !is_mpeg1);
#define DIGITS(ROW, value, b, c, d) \
    (*row = ROW, (value) / (b * c * d) | (value) / (c * d) % b << 8 | (value) / d % c << 16 | (value) % d << 24)
    if (is_mpeg1) return *row = 6, FIRST[code] * 0x101u + SECOND[code] * 0x1010000u;
    if (holds_positions)
        return code < 180   ? DIGITS(3, code, 6, 6, 1)
               : code < 244 ? DIGITS(4, code - 180, 4, 4, 1)
                            : DIGITS(5, code - 244, 3, 1, 1);
    granule->preflag = code >= 500;
    return code < 400   ? DIGITS(0, code, 5, 4, 4)
           : code < 500 ? DIGITS(1, code - 400, 5, 4, 1)
                        : DIGITS(2, code - 500, 3, 1, 1);
}

// A frame's second granule may take runs from the first, which lies just before it.
static void read_granule(Granule *granule, const Bands *bands, const uint8_t *main_data, int channel) {
    int row, kind = granule->block_type == SHORT_BLOCKS ? 1 + granule->mixed : 0;
    uint32_t widths = widths_of(granule, bands->is_mpeg1, channel && granule->intensity, &row);
    for (int run = 0, band = 0; run < 4; run++, widths >>= 8) {
        int stop = band + RUNS[row][kind][run];
        unsigned width = widths & 255;
        if (!kind && granule->scfsi & 8 >> run)
            for (; band < stop; band++) granule->scale_factors[band] = granule[-1].scale_factors[band];
        for (; width && band < stop; band++, granule->start += width)
            granule->scale_factors[band] = (uint8_t)(bits_at(main_data, granule->start) >> (64 - width));
        band = stop;
    }
    if (granule->start <= granule->end) return;
    granule->start = granule->end;  // Some encoders state widths for a granule that has no bits.
    memset(granule->scale_factors, 0, sizeof granule->scale_factors);
}

// 2 ^ (quarters / 4) in the lanes where `quarters` is not UNUSED, and 0 in the others.
#define UNUSED INT32_MIN
INLINE Floats gain_of(Ints quarters) {
    static const float ROOTS[16] = {1, 1.18920711500272107f, 1.41421356237309505f, 1.68179283050742909f};
    Words gain = (Words)look_up(ROOTS, (Words)quarters & 3) + ((Words)(quarters >> 2) << 23);
    return (Floats)(gain & (Words)(quarters != UNUSED));
}

void read_scale_factors(Spectra *spectra, const Bands *bands, const uint8_t *main_data, int channel) {
    for (int vector = 0; vector < VECTORS; vector++) {
        Ints *quarters = (Ints *)spectra->gains[vector];
        int count = LONG_BANDS;
        for (int at = 0; at < GAINS; at++) quarters[at] = UNUSED + (Ints){0};
        for (int lane = 0; lane < LANES; lane++) {
            Granule *granule = &spectra->granules[vector * LANES + lane];
            if (granule->start == granule->end) continue;
            read_granule(granule, bands, main_data, channel);
            const uint8_t *factor = granule->scale_factors, *added = PREEMPHASIS[granule->preflag];
            int global = granule->global_gain - 210, shift = 1 + granule->scalefac_scale;
            for (int band = 0, stop = long_bands_in(granule, bands); band < stop; band++)
                quarters[band][lane] = global - ((*factor++ + added[band]) << shift);
            for (int band = first_short_band(granule); band < SHORT_BANDS; band++, count = GAINS)
                for (int window = 0; window < 3; window++)
                    quarters[LONG_BANDS + 3 * band + window][lane] =
                        global - 8 * granule->subblock_gains[window] - (*factor++ << shift);
        }
        for (int at = 0; at < GAINS; at++)
            spectra->gains[vector][at] = at < count ? gain_of(quarters[at]) : (Floats){0};
    }
}

// One band of a granule with intensity stereo. Above the right channel's last line, its scale factors are positions
// that share out the left channel. Returns whether the right channel has a line here or above.
static bool restore_band(Spectra spectra[2], const Bands *bands, int number, int start, int stop, int position,
                         bool has_right) {
    static const float SHARES[7] = {0, .211324865f, .366025404f, .5f, .633974596f, .788675135f, 1};
    const Granule *granule = &spectra[1].granules[number];
    Floats *left = spectra[0].lines[number / LANES], *right = spectra[1].lines[number / LANES];
    int lane = number % LANES;
    for (int line = start; line < stop; line++) has_right |= right[line][lane] != 0;
    float weights[2][2] = {{1, 0}, {0, 1}};
    if (!has_right && position < (bands->is_mpeg1 ? 7 : 16)) {  // MPEG-2's limit is the one that FFmpeg applies.
        float lowered = gain_of((Ints){0} - ((position + 1) / 2 << granule->scalefac_compress % 2))[0];
        weights[0][0] = bands->is_mpeg1 ? SHARES[position] : position % 2 ? lowered : 1;
        weights[1][0] = bands->is_mpeg1 ? SHARES[6 - position] : position % 2 ? 1 : lowered;
    } else if (granule->mid_side) {
        weights[0][0] = weights[0][1] = weights[1][0] = HALF_ROOT;
        weights[1][1] = -HALF_ROOT;
    }
    for (int line = start; line < stop; line++) {
        float first = left[line][lane], second = right[line][lane];
        left[line][lane] = first * weights[0][0] + second * weights[0][1];
        right[line][lane] = first * weights[1][0] + second * weights[1][1];
    }
    return has_right;
}

// It is rare, so it works on one lane. The highest band has no scale factor, and takes that of the one below.
static void restore_intensity(Spectra spectra[2], const Bands *bands, int number) {
    const Granule *right = &spectra[1].granules[number];
    int long_bands = long_bands_in(right, bands), first_short = first_short_band(right);
    bool has_right[3] = {false};
    for (int band = SHORT_BANDS - 1; band >= first_short; band--)
        for (int window = 0; window < 3; window++) {
            int width = bands->short_starts[band + 1] - bands->short_starts[band];
            int start = 3 * bands->short_starts[band] + window * width;
            int position = right->scale_factors[long_bands + 3 * (MIN(band, SHORT_BANDS - 2) - first_short) + window];
            has_right[window] = restore_band(spectra, bands, number, start, start + width, position, has_right[window]);
        }
    bool has_any = has_right[0] || has_right[1] || has_right[2];
    for (int band = long_bands - 1; band >= 0; band--)
        has_any = restore_band(spectra, bands, number, bands->long_starts[band], bands->long_starts[band + 1],
                               right->scale_factors[MIN(band, LONG_BANDS - 2)], has_any);
}

void restore_channels(Spectra spectra[2], const Bands *bands, int lines, bool to_mono) {
    for (int vector = 0; vector < VECTORS; vector++) {
        Floats weights[2][2];
        for (int lane = 0; lane < LANES; lane++) {
            int number = vector * LANES + lane;
            const Granule *left = &spectra[0].granules[number], *right = &spectra[1].granules[number];
            if (right->intensity) restore_intensity(spectra, bands, number);
            float own[2][2] = {{1, 0}, {0, 1}}, sums[2][2] = {{HALF_ROOT, HALF_ROOT}, {HALF_ROOT, -HALF_ROOT}};
            float(*chosen)[2] = right->mid_side && !right->intensity ? sums : own, scale = to_mono ? .5f : 1;
            bool is_joined = to_mono && has_same_blocks(left, right);
            for (int from = 0; from < 2; from++) {
                weights[0][from][lane] = scale * (is_joined ? chosen[0][from] + chosen[1][from] : chosen[0][from]);
                weights[1][from][lane] = is_joined ? 0 : scale * chosen[1][from];
            }
        }
        Floats *left = spectra[0].lines[vector], *right = spectra[1].lines[vector];
        for (int line = 0; line < lines; line++) {
            Floats first = left[line], second = right[line];
            left[line] = first * weights[0][0] + second * weights[0][1];
            right[line] = first * weights[1][0] + second * weights[1][1];
        }
    }
}
