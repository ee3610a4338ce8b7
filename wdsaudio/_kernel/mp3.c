// Finds the MP3 frames of a read, parses them, and takes groups of their granules through the stages.
#include "mp3_stages.h"

#define SEEK_STRIDE 4  // MP3 frames from one entry of the seek table to the next.
#define MAX_RESERVOIR 511
#define MAX_FRAME_BYTES 1441
#define SPARE_BYTES 64  // Scale factors are read before it is known that they lie inside the main data.
#define PART_FRAMES (1024 * GRANULE)  // Their bytes fit one fetch at any bit rate.
#define EDGE_GRANULES 3

enum { JOINT_STEREO = 1, MONO = 3 };

struct Mp3Decoder {
    bool is_prepared;
    Huffman huffman;
    Bands bands;
    Synthesis synthesis;
    Spectra spectra[2];
    Carry carries[2];
    // The MP3 frames that are left to parse, and what their headers must say.
    const uint8_t *next, *end;
    int rate_index, channels;
    // The main data of the MP3 frames that were parsed. Granules have used it up to bit `used`.
    int32_t size, used;
    uint8_t main_data[MAX_RESERVOIR + GROUP * MAX_FRAME_BYTES + SPARE_BYTES];
    float samples[LANES * GRANULE];
};

static const int RATES[9] = {44100, 48000, 32000, 22050, 24000, 16000, 11025, 12000, 8000};
static const uint16_t KILOBITS[2][16] = {
    {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
    {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
};

Mp3Decoder *new_mp3_decoder(Scratch *scratch) {
    Mp3Decoder *decoder = take_scratch(scratch, sizeof *decoder);
    if (decoder) decoder->is_prepared = false;
    return decoder;
}

// Tables are made when a call first meets MP3, since the kernel keeps nothing between calls.
static bool prepare(Mp3Decoder *decoder, const Read *read) {
    int index = 0;
    while (index < 9 && RATES[index] != read->stored_rate) index++;
    if (index == 9 || read->channels > 2) return false;
    if (!decoder->is_prepared) {
        prepare_huffman(&decoder->huffman);
        prepare_synthesis(&decoder->synthesis);
    }
    if (!decoder->is_prepared || decoder->rate_index != index) prepare_bands(&decoder->bands, RATES[index], index);
    decoder->is_prepared = true;
    decoder->rate_index = index;
    decoder->channels = (int)read->channels;
    return true;
}

static int granules_in_frame(const Mp3Decoder *decoder) { return 1 + decoder->bands.is_mpeg1; }

static int side_info_size(const Mp3Decoder *decoder) {
    return decoder->bands.is_mpeg1 ? 2 + 15 * decoder->channels : 1 + 8 * decoder->channels;
}

// The fields from big_values on. False for values that the standard forbids, or that are left to FFmpeg.
static bool parse_granule(Granule *granule, uint64_t bits, const Bands *bands) {
    granule->big_values = (uint16_t)shift_out(&bits, 9);
    granule->global_gain = (uint8_t)shift_out(&bits, 8);
    granule->scalefac_compress = (uint16_t)shift_out(&bits, bands->is_mpeg1 ? 4 : 9);
    if (shift_out(&bits, 1)) {
        granule->block_type = (uint8_t)shift_out(&bits, 2);
        granule->mixed = shift_out(&bits, 1);
        for (int region = 0; region < 2; region++) granule->tables[region] = (uint8_t)shift_out(&bits, 5);
        for (int window = 0; window < 3; window++) granule->subblock_gains[window] = (uint8_t)shift_out(&bits, 3);
        bool is_short = granule->block_type == SHORT_BLOCKS;
        granule->region_ends[0] = is_short ? 3 * bands->short_starts[3] : bands->long_starts[8];
        granule->region_ends[1] = GRANULE;
        // At 8 kHz no band ends where a mixed block changes from long to short, and decoders disagree.
        if (granule->block_type == NORMAL_BLOCK || (is_short && granule->mixed && bands->rate == 8000)) return false;
    } else {
        for (int region = 0; region < 3; region++) granule->tables[region] = (uint8_t)shift_out(&bits, 5);
        unsigned first = shift_out(&bits, 4) + 1, second = first + shift_out(&bits, 3) + 1;
        granule->region_ends[0] = bands->long_starts[first];
        granule->region_ends[1] = bands->long_starts[MIN(second, LONG_BANDS)];
    }
    granule->preflag = shift_out(&bits, bands->is_mpeg1);
    granule->scalefac_scale = shift_out(&bits, 1);
    granule->count1_table = shift_out(&bits, 1);
    return granule->big_values <= GRANULE / 2;
}

// Fills in the granules from `lane` on. Their main data begins in the reservoir, before byte `own`.
static bool parse_side_info(Mp3Decoder *decoder, const uint8_t *side_info, unsigned stereo, int32_t own, int lane) {
    bool is_mpeg1 = decoder->bands.is_mpeg1;
    uint64_t head = bits_at(side_info, 0);
    int32_t position = 8 * (own - (int32_t)shift_out(&head, 8 + is_mpeg1));
    unsigned private_bits = (unsigned)(is_mpeg1 ? 7 - 2 * decoder->channels : decoder->channels);
    shift_out(&head, private_bits);
    uint32_t at = 8 + is_mpeg1 + private_bits + 4 * is_mpeg1 * (unsigned)decoder->channels;
    for (int number = 0; number < granules_in_frame(decoder); number++) {
        // Where a file was cut or spliced, the bits are gone or another granule's. FFmpeg too gives silence there.
        bool is_lost = position < decoder->used;
        for (int channel = 0; channel < decoder->channels; channel++, at += is_mpeg1 ? 59 : 63) {
            Granule *granule = &decoder->spectra[channel].granules[lane + number];
            *granule = (Granule){.start = (uint32_t)position, .mid_side = stereo & 2, .intensity = stereo & 1};
            position += (int32_t)(bits_at(side_info, at) >> 52);
            granule->end = (uint32_t)position;
            granule->scfsi = (uint8_t)shift_out(&head, number ? 4 : 0);
            if (!parse_granule(granule, bits_at(side_info, at + 12), &decoder->bands)) return false;
            if (is_lost) *granule = (Granule){.block_type = granule->block_type, .mixed = granule->mixed};
        }
    }
    decoder->used = MAX(decoder->used, position);
    return position <= 8 * decoder->size;
}

// Takes the next MP3 frame: its main data, and its granules for the lanes from `lane` on.
static bool parse_frame(Mp3Decoder *decoder, int lane) {
    const uint8_t *header = decoder->next;
    if (decoder->end - header < 4) return false;
    static const uint8_t SECOND_BYTES[3] = {0xFA, 0xF2, 0xE2};  // The version and layer, without the CRC's bit.
    int kilobits = KILOBITS[decoder->bands.is_mpeg1][header[2] >> 4], mode = header[3] >> 6;
    int size = granules_in_frame(decoder) * 72000 * kilobits / decoder->bands.rate + (header[2] >> 1 & 1);
    int side_start = header[1] & 1 ? 4 : 6, payload = size - side_start - side_info_size(decoder);
    if (header[0] != 0xFF || (header[1] & 0xFE) != SECOND_BYTES[decoder->rate_index / 3] ||
        (header[2] >> 2 & 3) != decoder->rate_index % 3 || (mode == MONO) != (decoder->channels == 1) || payload < 0 ||
        size > decoder->end - header)
        return false;
    // The side information is read eight bytes at a time, which only the last bytes that were fetched forbid.
    uint8_t copy[32 + 8];
    const uint8_t *side_info = header + side_start;
    if (decoder->end - side_info < (ptrdiff_t)sizeof copy)
        side_info = memcpy(memset(copy, 0, sizeof copy), side_info, (size_t)side_info_size(decoder));
    int32_t own = decoder->size;
    memcpy(decoder->main_data + own, header + size - payload, (size_t)payload);
    decoder->size += payload;
    decoder->next += size;
    return parse_side_info(decoder, side_info, mode == JOINT_STEREO ? header[3] >> 4 & 3 : 0, own, lane);
}

static void keep_only_reservoir(Mp3Decoder *decoder) {
    int32_t dropped = MAX(0, decoder->size - MAX_RESERVOIR);
    decoder->size -= dropped;
    decoder->used = MAX(0, decoder->used - 8 * dropped);
    memmove(decoder->main_data, decoder->main_data + dropped, (size_t)decoder->size);
}

// Fetches MP3 frames `first` to `stop` with those that hold their reservoir, and parses up to `first`.
// `extent_of_span` in _audio/mp3.py finds the same bytes.
static bool seek(Mp3Decoder *decoder, const Read *read, Member *member, int64_t first, int64_t stop) {
    int64_t entry = first / SEEK_STRIDE, end = (stop + SEEK_STRIDE - 1) / SEEK_STRIDE;
    if (!has_seek_words(read, member, end)) return false;
    for (int64_t wanted = decoder->bands.is_mpeg1 ? MAX_RESERVOIR : MAX_RESERVOIR / 2; entry && wanted > 0; entry--)
        wanted -= seek_word(read, member, entry) - seek_word(read, member, entry - 1) -
                  SEEK_STRIDE * (6 + side_info_size(decoder));
    int64_t low = seek_word(read, member, entry);
    int64_t high = end < read->seek_words ? seek_word(read, member, end) : read->detail >> 16;
    if (!(decoder->next = fetch(member, low, high))) return false;
    decoder->end = decoder->next + (high - low);
    decoder->size = decoder->used = 0;
    for (int64_t number = entry * SEEK_STRIDE; number < first; number++) {
        keep_only_reservoir(decoder);
        if (!parse_frame(decoder, 0)) return false;
    }
    return true;
}

// The lines that these subbands depend on.
static int lines_needed(const Mp3Decoder *decoder, int subbands) {
    bool has_short = false, has_intensity = false;
    for (int channel = 0; channel < decoder->channels; channel++)
        for (int lane = 0; lane < GROUP; lane++) {
            has_short |= decoder->spectra[channel].granules[lane].block_type == SHORT_BLOCKS;
            has_intensity |= decoder->spectra[channel].granules[lane].intensity;
        }
    if (has_intensity) return GRANULE;  // It begins above the right channel's last line, wherever that is.
    int lines = MIN(GRANULE, SLOTS * subbands + 8), band = 0;  // Alias reduction reaches into the next subband.
    while (has_short && 3 * decoder->bands.short_starts[band] < SLOTS * subbands) band++;
    return MAX(lines, 3 * decoder->bands.short_starts[band]);
}

// The mean of left and right is the mid channel, so the side channel's bits need not even be read. That holds for
// both granules of an MP3 frame or for neither, since they may share scale factors.
static void skip_side_channel(Mp3Decoder *decoder) {
    Granule *mid = decoder->spectra[0].granules, *side = decoder->spectra[1].granules;
    for (int lane = 0; lane < GROUP; lane++) {
        int other = lane ^ decoder->bands.is_mpeg1;
        if (side[lane].mid_side && !side[lane].intensity && has_same_blocks(&mid[lane], &side[lane]) &&
            has_same_blocks(&mid[other], &side[other]))
            side[lane].start = side[lane].end;
    }
}

// The spectra of the next `count` granules. The other lanes are silent.
static bool read_group(Mp3Decoder *decoder, int count, int subbands, bool to_mono) {
    keep_only_reservoir(decoder);
    int lane = 0;
    for (; lane < count; lane += granules_in_frame(decoder))
        if (!parse_frame(decoder, lane)) return false;
    for (; lane < GROUP; lane++) decoder->spectra[0].granules[lane] = decoder->spectra[1].granules[lane] = (Granule){0};
    if (to_mono) skip_side_channel(decoder);
    int lines = lines_needed(decoder, subbands);
    for (int channel = 0; channel < decoder->channels; channel++) {
        Spectra *spectra = &decoder->spectra[channel];
        read_scale_factors(spectra, &decoder->bands, decoder->main_data, channel);
        if (!read_lines(&decoder->huffman, spectra, &decoder->bands, decoder->main_data, lines)) return false;
    }
    if (decoder->channels == 2) restore_channels(decoder->spectra, &decoder->bands, lines, to_mono);
    return true;
}

// The resampler takes all beyond a clip's ends as silence, and that step spreads high subbands over all frequencies.
static bool is_near_an_end(const Read *read, int64_t group) {
    int64_t start = (read->detail & 0xFFFF) + read->origin;
    int64_t least = group - EDGE_GRANULES, most = group + GROUP + EDGE_GRANULES;
    return within(start / GRANULE, least, most) || within((start + read->frames) / GRANULE, least, most);
}

// Frames count from the stream's start here, with the encoder's delay.
static bool decode_part(Mp3Decoder *decoder, const Read *read, Member *member, int64_t start, int64_t count,
                        Bandwidth bandwidth, Target target) {
    int per_frame = granules_in_frame(decoder), step = bandwidth.step;
    // A granule's frames depend on the two granules before it, through the overlap and the filter bank.
    int64_t first = MAX(0, start / GRANULE - 2) / per_frame, stop = (start + (count - 1) * step) / GRANULE + 1;
    if (!seek(decoder, read, member, first, (stop + per_frame - 1) / per_frame)) return false;
    memset(decoder->carries, 0, sizeof decoder->carries);
    bool to_mono = target.channels < decoder->channels;
    for (int64_t group = first * per_frame; group < stop; group += GROUP) {
        Bandwidth own = {step == 1 && is_near_an_end(read, group) ? SUBBANDS : bandwidth.subbands, step};
        int granules = (int)MIN(GROUP, stop - group);
        if (!read_group(decoder, granules, own.subbands, to_mono)) return false;
        for (int channel = 0; channel < target.channels; channel++)
            for (int vector = 0; vector * LANES < granules; vector++) {
                int64_t size = LANES * GRANULE / step, at = (group + vector * LANES) * GRANULE / step - start / step;
                int64_t from = MAX(at, 0), to = MIN(at + size, count);
                float *row = target.samples + channel * target.stride;
                bool in_place = to - from == size && !target.streamed;
                synthesise(&decoder->synthesis, &decoder->carries[channel], &decoder->spectra[channel],
                           to_mono ? &decoder->spectra[1] : NULL, vector, &decoder->bands, own, (int)(start % step),
                           in_place ? row + at : decoder->samples);
                if (!in_place && from < to)
                    copy_floats(row + from, decoder->samples + (from - at), to - from, target.streamed);
            }
    }
    return true;
}

bool decode_mp3(Mp3Decoder *decoder, const Read *read, Member *member, int64_t first, int64_t count,
                Bandwidth bandwidth, Target target) {
    if (!prepare(decoder, read)) return false;
    for (int64_t done = 0, size; done < count; done += size) {
        size = MIN(PART_FRAMES / bandwidth.step, count - done);
        int64_t start = (read->detail & 0xFFFF) + first + done * bandwidth.step;
        if (!decode_part(decoder, read, member, start, size, bandwidth, advanced(target, done))) return false;
    }
    return true;
}
