#include "opus.h"

#include "ogg.h"
#include "resample.h"

// Times are in frames at 48 kHz, which is how Opus counts at every rate.
#define MILLISECOND 48
#define MAX_PACKET_TIME (120 * MILLISECOND)
#define MAX_PRE_ROLL (800 * MILLISECOND)
// A crop's error lies at its start, and so weighs more in a short crop, which therefore gets a longer pre-roll.
#define SHORT_CROP (2000 * MILLISECOND)
#define SHORT_CROP_PRE_ROLL (320 * MILLISECOND)

#define MAX_OPUS_CHANNELS 8
#define STATE_BYTES (2 << 20)
#define HELD_FRAMES (2 * MAX_BLOCK_FRAMES)
#define ENTRY_BYTES 12
#define HEAD_BYTES 19
#define FROM_START 256
#define SET_GAIN 4034

Libopus libopus;

struct OpusDecoder {
    const Read *read;  // The one that is being decoded.
    void *state;
    uint8_t *joined;
    OggCursor cursor;
    int64_t end_offset;  // Of the pages that the read needs.
    int64_t end_frame;   // Of the stream.
    float *held;         // Interleaved frames, from `held_start` to `held_stop`.
    int64_t held_start, held_stop;
};

typedef struct {
    const uint8_t *entries, *setup;
    int64_t count, setup_size;
} Table;

OpusDecoder *new_opus_decoder(Scratch *scratch) {
    OpusDecoder *decoder = take_scratch(scratch, sizeof *decoder);
    void *state = take_scratch(scratch, STATE_BYTES);
    uint8_t *joined = take_scratch(scratch, MAX_PACKET_BYTES);
    float *held = take_scratch(scratch, HELD_FRAMES * MAX_OPUS_CHANNELS * sizeof(float));
    if (!decoder || !state || !joined || !held) return NULL;
    *decoder = (OpusDecoder){.state = state, .joined = joined, .held = held};
    return decoder;
}

static bool open_table(Table *table, const Read *read, Buffer page) {
    if (!within(read->seek_words, 0, MAX_COUNT) || !holds(page, read->seek_at, 4 * read->seek_words)) return false;
    int64_t setup_size = read->detail >> 16 & 0xFFFF, entry_bytes = 4 * (read->seek_words - (setup_size + 3) / 4);
    if (entry_bytes < 2 * ENTRY_BYTES || setup_size < HEAD_BYTES) return false;
    const uint8_t *entries = page.data + read->seek_at;
    *table = (Table){entries, entries + entry_bytes, entry_bytes / ENTRY_BYTES, setup_size};
    return true;
}

static int64_t word_of(const Table *table, int64_t entry, int word) {
    uint32_t value;
    memcpy(&value, table->entries + ENTRY_BYTES * entry + 4 * word, sizeof value);
    return value;
}

static int64_t offset_of(const Table *table, int64_t entry) { return word_of(table, entry, 0); }
static int64_t time_of(const Table *table, int64_t entry) { return word_of(table, entry, 1); }

// The last entry with audio that begins by this time, or else the first.
static int64_t entry_at(const Table *table, int64_t time) {
    int64_t low = 0;
    for (int64_t high = table->count - 1; high - low > 1;) {
        int64_t middle = (low + high) / 2;
        *(time_of(table, middle) <= time ? &low : &high) = middle;
    }
    return low;
}

static bool start_libopus(void *state, const Table *table, int channels, int step) {
    // Where in a surround file's own order each channel of WAV's order is.
    static const uint8_t SURROUND[MAX_OPUS_CHANNELS][MAX_OPUS_CHANNELS] = {
        {0}, {0, 1}, {0, 2, 1}, {0, 1, 2, 3}, {0, 2, 1, 3, 4},
        {0, 2, 1, 5, 3, 4}, {0, 2, 1, 6, 5, 3, 4}, {0, 2, 1, 7, 5, 6, 3, 4},
    };
    const uint8_t *head = table->setup;
    int family = head[18], streams = 1, coupled = channels - 1;
    uint8_t mapping[MAX_OPUS_CHANNELS] = {0, 1};
    if (head[9] != channels || (family ? table->setup_size < HEAD_BYTES + 2 + channels : channels > 2)) return false;
    if (family) {
        streams = head[HEAD_BYTES], coupled = head[HEAD_BYTES + 1];
        for (int at = 0; at < channels; at++)
            mapping[at] = head[HEAD_BYTES + 2 + (family == 1 ? SURROUND[channels - 1][at] : at)];
    }
    int32_t gain = (int16_t)(head[16] | head[17] << 8);
    return within(libopus.get_size(streams, coupled), 1, STATE_BYTES) &&
           !libopus.init(state, 48000 / step, channels, streams, coupled, mapping) &&
           !libopus.ctl(state, SET_GAIN, gain);
}

// From a packet's first byte (RFC 6716, section 3.1). 0 if it is no packet.
static int64_t duration_of(Buffer packet) {
    if (!packet.size || (packet.data[0] % 4 == 3 && packet.size < 2)) return 0;
    int mode = packet.data[0] >> 3, code = packet.data[0] % 4, size = mode % 4;
    int64_t frame = mode >= 16 ? 120 << size : mode >= 12 ? 480 << size % 2 : size == 3 ? 2880 : 480 << size;
    return frame * (code == 3 ? packet.data[1] & 63 : code ? 2 : 1);
}

// How long a decoder that begins at this packet takes until it is as good as one that began at the file's start.
// The times were measured: docs/audio.md gives the errors that remain.
//
// The music layer (CELT) halves its error every 20 ms. The speech layer (SILK) forgets within a few frames, except
// in a vowel, where each period is predicted from the last. In the usual packet, which has one mono frame of up to
// 20 ms, the first ten bits tell a vowel (RFC 6716, sections 4.2.3 and 4.2.7.3).
static int64_t settling_time(Buffer packet, int64_t channels) {
    int mode = packet.data[0] >> 3;
    if (mode >= 16) return 240 * MILLISECOND;
    if (packet.size < 3) return MAX_PRE_ROLL;  // It holds no audio, and the decoder goes on with what came before.
    bool is_active = packet.data[1] & 128, has_redundancy = packet.data[1] & 64;
    if (channels > 1 || packet.data[0] % 8 || duration_of(packet) > 20 * MILLISECOND || has_redundancy)
        return 400 * MILLISECOND;
    int frame_type = (packet.data[1] & 63) << 2 | packet.data[2] >> 6;
    if (is_active && frame_type >= 98) return MAX_PRE_ROLL;
    return (mode >= 12 ? 240 : 120) * MILLISECOND;
}

// Moves the cursor, which is at `time`, to the last packet from which the decoder has settled by `start`.
// That packet and the next must both allow it, since the first one's own samples are still wrong.
static bool skip_packets(OggReader *reader, OggCursor *cursor, int64_t *time, int64_t start, int64_t least,
                         int64_t channels) {
    OggCursor next = *cursor, previous = next;
    int64_t previous_time = *time, previous_need = 0;
    for (int64_t now = *time, duration; previous_time + least <= start && now < start; now += duration) {
        OggCursor current = next;
        Buffer packet;
        if (!next_packet(reader, &next, &packet) || !(duration = duration_of(packet))) return false;
        int64_t need = MAX(least, settling_time(packet, channels));
        if (previous_time + MAX(need, previous_need) <= start) *cursor = previous, *time = previous_time;
        previous = current, previous_time = now, previous_need = need;
    }
    return true;
}

// The decoder's start follows from the whole read, so its bits do not depend on how it is cut into pieces.
static bool begin_read(OpusDecoder *decoder, const Read *read, OggReader *reader) {
    Table table;
    int step = read->detail & 255;
    if (!libopus.get_size || !libopus.init || !libopus.ctl || !libopus.decode) return false;
    if (!within(step, 1, 6) || step == 5 || read->channels > MAX_OPUS_CHANNELS) return false;
    if (!open_table(&table, read, reader->member->page)) return false;
    int64_t start = (read->origin + read->source_start) * step, stop = (read->origin + read->source_stop) * step;
    if (read->detail & FROM_START) start = 0;
    int64_t entry = entry_at(&table, start - MAX_PRE_ROLL), time = time_of(&table, entry);
    decoder->cursor = (OggCursor){.page = offset_of(&table, entry)};
    decoder->end_offset = reader->end = offset_of(&table, entry_at(&table, stop - 1) + 1);
    decoder->end_frame = time_of(&table, table.count - 1) / step;
    int64_t least = stop - start < SHORT_CROP ? SHORT_CROP_PRE_ROLL : 0;
    if (!skip_packets(reader, &decoder->cursor, &time, start, least, read->channels)) return false;
    decoder->held_start = decoder->held_stop = time / step;
    decoder->read = read;
    return start_libopus(decoder->state, &table, (int)read->channels, step);
}

// Decodes packets until frame `stop` is held or there is no more room. The last frames that were held stay.
static bool hold_more(OpusDecoder *decoder, OggReader *reader, int64_t stop) {
    int64_t channels = decoder->read->channels, room = MAX_PACKET_TIME / (decoder->read->detail & 255);
    int64_t dropped = MAX(0, decoder->held_stop - decoder->held_start - MAX_BLOCK_FRAMES);
    size_t kept_bytes = (size_t)(MAX_BLOCK_FRAMES * channels) * sizeof(float);
    if (dropped) memmove(decoder->held, decoder->held + dropped * channels, kept_bytes);
    decoder->held_start += dropped;
    while (decoder->held_stop < stop && decoder->held_stop - decoder->held_start + room <= HELD_FRAMES) {
        float *to = decoder->held + (decoder->held_stop - decoder->held_start) * channels;
        int64_t frames = 1;
        Buffer packet;
        // At a lower rate, a clip's ends are rounded to whole frames, which may pass the stream's end.
        if (within(decoder->held_stop, decoder->end_frame, decoder->end_frame + 1))
            set_floats(to, 0, channels, false);
        else if (next_packet(reader, &decoder->cursor, &packet) && packet.size)
            frames = libopus.decode(decoder->state, packet.data, (int32_t)packet.size, to, (int)room, 0);
        else
            return false;
        if (frames <= 0) return false;
        decoder->held_stop += frames;
    }
    return true;
}

bool decode_opus(OpusDecoder *decoder, const Read *read, Member *member, int64_t first, int64_t count, Target target) {
    OggReader reader = {member, decoder->end_offset, decoder->joined};
    if (decoder->read != read && !begin_read(decoder, read, &reader)) return false;
    for (int64_t at = first, stop = first + count; at < stop;) {
        if (at < decoder->held_start || (at >= decoder->held_stop && !hold_more(decoder, &reader, stop))) return false;
        int64_t frames = MIN(stop, decoder->held_stop) - at;
        if (frames <= 0) continue;  // Still in the pre-roll.
        const float *samples = decoder->held + (at - decoder->held_start) * read->channels;
        write_frames(advanced(target, at - first), samples, read->channels, 1, read->channels, frames);
        at += frames;
    }
    return true;
}
