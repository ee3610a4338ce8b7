// MP3's Huffman codes. Each lane reads a granule of its own, and all take the same pair of lines in each step.
//
// The upper lines are coded four at a time. Such a code gives its first pair, and names an entry of no length that
// gives the second pair in the next step.
#include <math.h>

#include "mp3_stages.h"

#define ROOT_BITS 10    // A longer code takes a second look-up.
#define PEEKED_BITS 25  // The longest code with its two signs takes 21.
#define SIGN 0x80000000u

// The fields of an entry, by their lowest bit. An entry of 0 stands for a lane that has ended.
enum {
    X = 0,           // The pair's first magnitude,
    Y = 4,           // and its second.
    LENGTH = 8,      // Of the code.
    NEEDED = 13,     // The bits that the granule must have left, or else it has ended.
    SECOND = 17,     // The number of the entry for a quadruple's second pair, or 0.
    IS_SECOND = 20,  // Set in those entries, so that none of them is 0.
    ESCAPES = 25,    // A magnitude of 15 goes on in further bits, the linbits.
    TOTAL = 26,      // The length with the pair's signs.
    IS_LINK = 31,    // The entry is instead a table, for the code's bits after the first ROOT_BITS.
};
// A table is the number of its first entry, and these fields.
enum { SHIFT = 16, LINBITS = 21 };

static uint32_t length_of(uint32_t code) { return 31 - (uint32_t)__builtin_clz(code); }

static uint32_t entry_of_pair(uint32_t x, uint32_t y, uint32_t length) {
    return x << X | y << Y | length << LENGTH | (length + !!x + !!y) << TOTAL;
}

// `side` is the number of magnitudes, or 0 in a table of quadruples.
static uint32_t entry_of(uint32_t value, uint32_t length, uint32_t side, bool has_linbits) {
    if (!side) {
        uint32_t needed = length + (uint32_t)__builtin_popcount(value);
        return entry_of_pair(value >> 3, value >> 2 & 1, length) | needed << NEEDED | (1 + value % 4) << SECOND;
    }
    uint32_t x = value / side, y = value % side;
    return entry_of_pair(x, y, length) | 1u << NEEDED | (uint32_t)(has_linbits && MAX(x, y) == 15) << ESCAPES;
}

// Adds a table after the first `*used` entries, and moves `*codes` past its codes.
static uint32_t add_table(uint32_t *entries, uint32_t *used, const uint32_t **codes, uint32_t side, bool has_linbits) {
    uint32_t count = side ? side * side : 16, longest = 0;
    for (uint32_t value = 0; value < count; value++) longest = MAX(longest, length_of((*codes)[value]));
    uint32_t width = MIN(longest, ROOT_BITS), root = *used;
    uint8_t widths[1 << ROOT_BITS] = {0};  // Of the second tables.
    for (uint32_t value = 0; value < count; value++) {
        uint32_t code = (*codes)[value], rest = MAX(length_of(code), width) - width;
        uint8_t *widest = &widths[(code >> rest) % (1 << ROOT_BITS)];
        *widest = (uint8_t)MAX(*widest, rest);
    }
    *used += 1u << width;
    for (uint32_t prefix = 0; longest > width && prefix < 1u << width; prefix++)
        if (widths[prefix]) {
            entries[root + prefix] = 1u << IS_LINK | (32u - widths[prefix]) << SHIFT | *used;
            *used += 1u << widths[prefix];
        }
    for (uint32_t value = 0; value < count; value++) {
        uint32_t length = length_of((*codes)[value]), code = (*codes)[value] - (1u << length), first = root;
        uint32_t free_bits = width - length;
        if (length > width) {
            uint32_t rest = length - width, prefix = code >> rest;
            first = entries[root + prefix] & 0xFFFF;
            code -= prefix << rest;
            free_bits = widths[prefix] - rest;
        }
        uint32_t entry = entry_of(value, length, side, has_linbits), *place = entries + first + (code << free_bits);
        for (uint32_t at = 0; at < 1u << free_bits; at++) place[at] = entry;
    }
    *codes += count;
    return root | (32 - width) << SHIFT;
}

void prepare_huffman(Huffman *huffman) {
    static const uint8_t SIDES[16] = {0, 2, 3, 3, 0, 4, 4, 6, 6, 6, 8, 8, 8, 16, 0, 16};
    static const uint8_t LINBITS_FROM_16[16] = {1, 2, 3, 4, 6, 8, 10, 13, 4, 5, 6, 7, 8, 9, 11, 13};
    uint32_t *entries = huffman->entries, used = 0, table = 0;
    const uint32_t *codes = HUFFMAN_CODES;
    entries[used++] = 0;
    for (uint32_t pair = 0; pair < 4; pair++) entries[used++] = entry_of_pair(pair >> 1, pair & 1, 0) | 1u << IS_SECOND;
    uint32_t zeros = used | 31 << SHIFT;  // Table 0 has no codes. The unused numbers 4 and 14 are read as it is.
    for (int at = 0; at < 2; at++) entries[used++] = 1u << NEEDED;
    for (int number = 0; number < 16; number++) {
        huffman->tables[number] = SIDES[number] ? add_table(entries, &used, &codes, SIDES[number], false) : zeros;
        huffman->powers[number] = (float)(number * cbrt(number));
    }
    for (int number = 0; number < 16; number++) {  // Tables 16 to 23 share their codes, and so do 24 to 31.
        if (number % 8 == 0) table = add_table(entries, &used, &codes, 16, true);
        huffman->tables[16 + number] = table | (uint32_t)LINBITS_FROM_16[number] << LINBITS;
    }
    for (int number = 32; number < 34; number++) huffman->tables[number] = add_table(entries, &used, &codes, 0, false);
}

// Where the lanes of one vector stand.
typedef struct {
    Words position, end;
    Words bits, entry, linbits, second;  // Of the present step.
    Words tables[4];  // Of the three regions of pairs, and of the quadruples.
    Ints stops[3];    // The lines at which those regions end.
} Cursor;

INLINE Words field(Words entries, int lowest, int width) { return entries >> lowest & ((1u << width) - 1); }

INLINE Words index_in(Words tables, Words bits) {
    return (tables & 0xFFFF) + shift_right(bits, field(tables, SHIFT, 5));
}

INLINE Words peek(const uint8_t *main_data, Words positions) {
    return shift_left(swap_bytes(gather(main_data, positions >> 3, 1)), positions & 7);
}

// magnitude ^ (4 / 3). Newton's method finds the inverse cube root, from a guess that divides the exponent by -3.
INLINE Floats power_of(const Huffman *huffman, Words magnitudes) {
    Floats value = to_floats((Ints)magnitudes), third = value * (1.f / 3);
    Floats root = (Floats)(0x54A2FA8C - __builtin_convertvector(to_floats((Ints)value) * (1.f / 3), Ints));
    Words is_large = (Words)((Ints)magnitudes > 15);
    root = (Floats)((Words)root & is_large);
    UNROLL for (int turn = 0; turn < 3; turn++) root *= 4.f / 3 - third * root * (root * root);
    root *= value;
    return (Floats)choose(is_large, (Words)(root * root), (Words)look_up(huffman->powers, magnitudes));
}

#define EACH_CURSOR UNROLL for (Cursor *cursor = cursors; cursor < cursors + VECTORS; cursor++)

// Looks up every lane's next code. The vectors go in step, so that they share branches and overlap their loads.
INLINE void find_entries(const Huffman *huffman, Cursor cursors[VECTORS], const uint8_t *main_data, int line) {
    Words links = {0};
    EACH_CURSOR cursor->bits = peek(main_data, cursor->position);
    EACH_CURSOR {
        Words table = cursor->tables[3];
        UNROLL for (int region = 2; region >= 0; region--)
            table = choose((Words)(cursor->stops[region] > line), cursor->tables[region], table);
        cursor->linbits = table >> LINBITS;
        Words index = choose((Words)(cursor->second == 0), index_in(table, cursor->bits), cursor->second);
        links |= cursor->entry = gather(huffman->entries, index, 4);
    }
    if (!top_bits(links)) return;
    EACH_CURSOR {
        Words is_link = (Words)((Ints)cursor->entry >> IS_LINK);
        Words index = index_in(cursor->entry, cursor->bits << ROOT_BITS);
        cursor->entry = choose(is_link, gather(huffman->entries, index & is_link, 4), cursor->entry);
    }
}

// A zero has no sign in the stream, so it takes any bit, which does no harm.
INLINE Floats with_sign(Floats magnitudes, Words bits) { return (Floats)((Words)magnitudes | (bits & SIGN)); }

INLINE void take_small_pair(const Huffman *huffman, Cursor *cursor, Floats pair[2]) {
    Words entry = cursor->entry, total = entry >> TOTAL;
    pair[0] = with_sign(look_up(huffman->powers, entry >> X), shift_left(cursor->bits, field(entry, LENGTH, 5)));
    pair[1] = with_sign(look_up(huffman->powers, entry >> Y), shift_left(cursor->bits, total - 1));
    cursor->position += total;
}

INLINE void take_any_pair(const Huffman *huffman, Cursor *cursor, const uint8_t *main_data, Floats pair[2]) {
    Words entry = cursor->entry, x = field(entry, X, 4), y = field(entry, Y, 4);
    Words x_width = cursor->linbits & (Words)(x == 15), y_width = cursor->linbits & (Words)(y == 15);
    Words x_start = field(entry, LENGTH, 5), y_start = x_start + x_width + ((Words)(x != 0) & 1);
    Words x_bits = shift_left(cursor->bits, x_start), y_bits = shift_left(cursor->bits, y_start);
    Words total = (entry >> TOTAL) + x_width + y_width;
    if (top_bits(PEEKED_BITS - total)) {
        x_bits = peek(main_data, cursor->position + x_start);
        y_bits = peek(main_data, cursor->position + y_start);
    }
    pair[0] = with_sign(power_of(huffman, x + shift_right(x_bits, 32 - x_width)), shift_left(x_bits, x_width));
    pair[1] = with_sign(power_of(huffman, y + shift_right(y_bits, 32 - y_width)), shift_left(y_bits, y_width));
    cursor->position += total;
}

// False if every lane has ended.
INLINE bool read_pairs(const Huffman *huffman, Cursor cursors[VECTORS], Spectra *spectra, const Bands *bands,
                       const uint8_t *main_data, int line) {
    find_entries(huffman, cursors, main_data, line);
    Words all = {0};
    EACH_CURSOR {
        cursor->entry &= (Words)((Ints)field(cursor->entry, NEEDED, 4) <= (Ints)(cursor->end - cursor->position));
        cursor->second = field(cursor->entry, SECOND, 3);
        all |= cursor->entry;
    }
    Floats pairs[VECTORS][2];
    if (top_bits(all << (31 - ESCAPES))) {
        EACH_CURSOR take_any_pair(huffman, cursor, main_data, pairs[cursor - cursors]);
    } else {
        EACH_CURSOR take_small_pair(huffman, cursor, pairs[cursor - cursors]);
    }
    UNROLL for (int vector = 0; vector < VECTORS; vector++) {
        const Floats *gains = spectra->gains[vector];
        Floats gain = gains[bands->long_gain[line / 2]] + gains[bands->short_gain[line / 2]];
        UNROLL for (int at = 0; at < 2; at++) spectra->lines[vector][line + at] = pairs[vector][at] * gain;
    }
    return top_bits((Words)(all != 0));
}

bool read_lines(const Huffman *huffman, Spectra *spectra, const Bands *bands, const uint8_t *main_data, int lines) {
    Cursor cursors[VECTORS];
    for (int number = 0; number < GROUP; number++) {
        const Granule *granule = &spectra->granules[number];
        Cursor *cursor = &cursors[number / LANES];
        int lane = number % LANES, big_lines = 2 * granule->big_values;
        cursor->position[lane] = granule->start;
        cursor->end[lane] = granule->end;
        cursor->second[lane] = 0;
        for (int region = 0; region < 3; region++) {
            cursor->tables[region][lane] = huffman->tables[granule->tables[region]];
            cursor->stops[region][lane] = region < 2 ? MIN(granule->region_ends[region], big_lines) : big_lines;
        }
        cursor->tables[3][lane] = huffman->tables[32 + granule->count1_table];
    }
    int line = 0;
    while (line < lines && read_pairs(huffman, cursors, spectra, bands, main_data, line)) line += 2;
    for (int vector = 0; vector < VECTORS; vector++) {
        const Cursor *cursor = &cursors[vector];
        Floats *own = spectra->lines[vector];
        memset(own + line, 0, (size_t)(lines - line) * sizeof *own);
        // A quadruple that would pass the last line is not part of the granule.
        for (int at = GRANULE - 2; at < line; at++) own[at] = (Floats)((Words)own[at] & (Words)(cursor->second == 0));
        if (top_bits(cursor->end - cursor->position)) return false;
    }
    return true;
}
