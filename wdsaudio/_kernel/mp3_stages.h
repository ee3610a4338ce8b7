// The stages of the MP3 decoder, and what passes between them. The names are those of ISO/IEC 11172-3.
//
// A granule is 576 frames, coded as 576 lines of a spectrum. The stages work on a group of consecutive granules,
// one in each lane. A group has the same size in every build, so all builds skip the same work.
#pragma once

#include "mp3.h"

#define GRANULE 576
#define GROUP 16
#define VECTORS (GROUP / LANES)
#define SLOTS 18  // A subband's lines in a granule, and also its samples.
#define LONG_BANDS 22
#define SHORT_BANDS 13
#define GAINS (LONG_BANDS + 3 * SHORT_BANDS)
#define MAX_CODE_ENTRIES 16384
#define PI 3.14159265358979323846

enum { NORMAL_BLOCK, START_BLOCK, SHORT_BLOCKS, STOP_BLOCK };

// The side information of one channel of a granule. All zeros stand for silence.
typedef struct {
    uint32_t start, end;  // Of its bits in the main data. Reading the scale factors moves `start` past them.
    uint16_t big_values, scalefac_compress, region_ends[2];
    uint8_t global_gain, block_type, scfsi, tables[3], subblock_gains[3];
    bool mixed, preflag, scalefac_scale, count1_table, mid_side, intensity;
    uint8_t scale_factors[3 * SHORT_BANDS];  // Those of long bands first. A short band has one for each window.
} Granule;

// One channel of a group.
typedef struct {
    Granule granules[GROUP];
    Floats gains[VECTORS][GAINS];  // Of each long band, then of each short band's windows; 0 for those not in use.
    Floats lines[VECTORS][GRANULE];
} Spectra;

// The scale factor bands of one sample rate.
typedef struct {
    int rate;
    bool is_mpeg1;
    uint16_t long_starts[LONG_BANDS + 1], short_starts[SHORT_BANDS + 1];
    uint8_t long_gain[GRANULE / 2], short_gain[GRANULE / 2];  // Which of `gains` a pair of lines takes.
    uint16_t short_line[GRANULE / 3][3];                      // Where each window's lines are in the stream's order.
} Bands;

// The next 57 bits or more, from the top.
INLINE uint64_t bits_at(const uint8_t *bytes, uint32_t position) {
    uint64_t bits;
    memcpy(&bits, bytes + position / 8, sizeof bits);
    return __builtin_bswap64(bits) << position % 8;
}

INLINE unsigned shift_out(uint64_t *bits, unsigned count) {
    unsigned value = (unsigned)(*bits >> 1 >> (63 - count));
    *bits <<= count;
    return value;
}

// mp3_tables.c
extern const uint32_t HUFFMAN_CODES[];
extern const int32_t SYNTHESIS_WINDOW[257];
extern const uint8_t LONG_WIDTHS[9][LONG_BANDS], SHORT_WIDTHS[9][SHORT_BANDS];

// mp3_scaling.c
void prepare_bands(Bands *bands, int rate, int rate_index);
void read_scale_factors(Spectra *spectra, const Bands *bands, const uint8_t *main_data, int channel);
// Restores left and right. With `to_mono` their mean is the sum of what the two spectra then hold, and the second
// is zero wherever both have the same kind of block.
void restore_channels(Spectra spectra[2], const Bands *bands, int lines, bool to_mono);

static inline bool has_same_blocks(const Granule *left, const Granule *right) {
    return left->block_type == right->block_type && left->mixed == right->mixed;
}

// mp3_huffman.c
// Look-up tables for the codes.
typedef struct {
    uint32_t tables[34];  // For pairs, and then the two for quadruples.
    float powers[16];     // magnitude ^ (4 / 3)
    uint32_t entries[MAX_CODE_ENTRIES];
} Huffman;

void prepare_huffman(Huffman *huffman);
// Decodes and scales the first `lines` lines. False if a granule's codes pass its end.
bool read_lines(const Huffman *huffman, Spectra *spectra, const Bands *bands, const uint8_t *main_data, int lines);

// mp3_synthesis.c
#define TAPS 16

// The constants of the transforms, and their working memory.
typedef struct {
    float alias[8][2], long_turns[3][9][2], short_turns[2][3][2];
    float long_windows[2 * SLOTS][16], short_window[12];  // The first by block type.
    float secants[SUBBANDS], taps[SUBBANDS / 2 + 1][TAPS][2];
    Floats subbands[SUBBANDS + 1][TAPS - 1 + SLOTS];  // Earlier slots come first. The last row stays zero.
    Floats frames[GRANULE];
} Synthesis;

// What one channel's last granule leaves for the next.
typedef struct {
    float overlap[SUBBANDS][SLOTS], history[SUBBANDS][TAPS - 1];
} Carry;

void prepare_synthesis(Synthesis *synthesis);
// The frames of one vector's granules, in their order: every `bandwidth.step`th from `phase`.
// `added` is NULL, or a second channel that is added in the lanes where its kind of block differs.
void synthesise(Synthesis *synthesis, Carry *carry, Spectra *spectra, Spectra *added, int vector, const Bands *bands,
                Bandwidth bandwidth, int phase, float *out);
