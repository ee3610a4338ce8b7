// The call that carries out a table of reads: it decodes, mixes, resamples, repeats and pads.
#include "flac.h"
#include "mp3.h"
#include "opus.h"
#include "pcm.h"
#include "resample.h"

// Decoded frames wait for the resampler until there are this many, so that short clips fill its lanes together.
#define WAITING_FRAMES (1 << 19)
#define WAITING_PIECES MAX_CHANNELS
#define MAX_FRAMES ((int64_t)1 << 36)
// Outputs that are larger would not stay in the processor's cache until they are used.
#define STREAMED_BYTES (2 << 20)

typedef struct {
    Argument outputs, pages, sources;
    const Read *reads;
    uint8_t *statuses;
    size_t count;
    uint8_t *fetch_buffer;
    FlacQueue *flac;
    Mp3Decoder *mp3;
    OpusDecoder *opus;
    Resampler *resampler;
    const Filter *filter;  // That of the reads whose turn it is, or NULL.
    float *waiting;
    Piece *pieces;
    int64_t waiting_frames, waiting_pieces, bytes_read;
} Job;

static bool is_possible(const Job *job, const Read *read) {
    if (!within(read->output, 0, (int64_t)job->outputs.count - 1)) return false;
    Buffer output = job->outputs.buffers[read->output];
    bool has_rows = within(read->out_channels, 1, MAX_CHANNELS) && within(read->out_offset, 0, MAX_COUNT) &&
                    within(read->out_stride, 0, MAX_COUNT) && within(read->width, 0, read->out_stride);
    if (!has_rows) return false;
    int64_t extent = (read->out_channels - 1) * read->out_stride + read->width;
    bool fits_output = holds(output, 4 * read->out_offset, 4 * extent);
    bool is_ordered = within(read->length, 0, read->width) && within(read->period, read->length > 0, read->length) &&
                      within(read->count, 0, read->period) && within(read->start, 0, MAX_FRAMES);
    bool is_stored = within(read->stored_frames, 0, MAX_FRAMES) && within(read->origin, 0, read->stored_frames) &&
                     within(read->frames, 0, read->stored_frames - read->origin) &&
                     within(read->source_stop, 0, read->frames) && within(read->source_start, 0, read->source_stop);
    return is_aligned(output, 4) && fits_output && is_ordered && is_stored && within(read->channels, 1, MAX_CHANNELS);
}

static Target target_of(const Job *job, const Read *read) {
    Buffer output = job->outputs.buffers[read->output];
    bool is_copied = read->period < read->length || read->out_channels > read->channels;
    return (Target){
        .samples = (float *)output.data + read->out_offset,
        .stride = read->out_stride,
        .channels = MIN(read->channels, read->out_channels),
        .streamed = output.size >= STREAMED_BYTES && !is_copied,
    };
}

// The subbands of MP3 that reach into what the filter passes. Each reaches half way into the one below.
static Bandwidth bandwidth_of(const Filter *filter) {
    if (!filter) return (Bandwidth){SUBBANDS, 1};
    int64_t subbands = (int64_t)(PASSED_SHARE * SUBBANDS * (double)filter->out_rate / (double)filter->rate + 1.5);
    return (Bandwidth){(int)MIN(subbands, SUBBANDS / filter->step), (int)filter->step};
}

// Writes `count` frames of the clip from frame `start`. They are as far apart as the filter's step.
static bool decode(Job *job, size_t at, Member *member, int64_t start, int64_t count, Target target) {
    const Read *read = &job->reads[at];
    int64_t first = read->origin + start;
    if (!count) return true;
    switch (read->codec) {
    case PCM:
        return decode_pcm(read, member, first, count, target);
    case FLAC:
        return queue_flac(job->flac, read, member, first, count, target, &job->statuses[at]);
    case MP3:
        return decode_mp3(job->mp3, read, member, first, count, bandwidth_of(job->filter), target);
    case OPUS:
        return decode_opus(job->opus, read, member, first, count, target);
    default:
        return false;
    }
}

static void flush(Job *job) {
    flush_flac(job->flac);
    if (job->waiting_pieces) resample(job->resampler, job->filter, job->pieces, (size_t)job->waiting_pieces);
    job->waiting_frames = job->waiting_pieces = 0;
}

static bool queue_piece(Job *job, size_t at, Member *member, Piece piece, Target target) {
    const Read *read = &job->reads[at];
    int64_t size = piece.source_stop - piece.source_start, step = job->filter->step;
    int64_t start = CLAMP((read->source_start + step - 1) / step, piece.source_start, piece.source_stop);
    int64_t stop = CLAMP((read->source_stop + step - 1) / step, start, piece.source_stop);
    Target decoded = {job->waiting + job->waiting_frames, size, target.channels, false};
    job->waiting_frames += size * target.channels;
    piece.streamed = target.streamed;
    for (int64_t channel = 0; channel < target.channels; channel++) {
        float *source = decoded.samples + channel * size;
        set_floats(source, 0, start - piece.source_start, false);
        set_floats(source + (stop - piece.source_start), 0, piece.source_stop - stop, false);
        piece.source = source;
        piece.out = target.samples + channel * target.stride + (piece.start - read->start);
        job->pieces[job->waiting_pieces++] = piece;
    }
    return decode(job, at, member, start * step, stop - start, advanced(decoded, start - piece.source_start));
}

// Output frames `start` to `stop`.
static bool queue_pieces(Job *job, size_t at, Member *member, int64_t start, int64_t stop) {
    Target target = target_of(job, &job->reads[at]);
    while (start < stop) {
        Piece piece = first_piece(job->filter, start, stop, WAITING_FRAMES / target.channels);
        if (piece.stop == start) return false;
        if (job->waiting_frames + (piece.source_stop - piece.source_start) * target.channels > WAITING_FRAMES ||
            job->waiting_pieces + target.channels > WAITING_PIECES)
            flush(job);
        if (!queue_piece(job, at, member, piece, target)) return false;
        start = piece.stop;
    }
    return true;
}

static bool queue_resampled(Job *job, size_t at, Member *member) {
    const Read *read = &job->reads[at];
    const Filter *filter = job->filter;
    // soxr finds a clip's length in floating point, so at exactly half a frame it may end one early, in a zero.
    int64_t end = (int64_t)((double)read->frames / ((double)filter->rate / (double)filter->out_rate) + 0.5);
    int64_t stop = CLAMP(end, read->start, read->start + read->count), low = stop, high = stop;
    // The halved filter takes the output frames of MP3 from `low` to `high`: those beyond its reach from both ends.
    if (read->codec == MP3 && (filter->halved || filter->step == 2)) {
        low = CLAMP(filter->reach + 1, read->start, stop);
        high = CLAMP(end - filter->reach - 1, low, stop);
    }
    if (filter->step == 2) return queue_pieces(job, at, member, low, high);
    Target target = target_of(job, read);
    int64_t given = stop - read->start;
    for (int64_t channel = 0; channel < target.channels; channel++)
        set_floats(target.samples + channel * target.stride + given, 0, read->count - given, false);
    return queue_pieces(job, at, member, read->start, low) && queue_pieces(job, at, member, high, stop);
}

static bool queue_read(Job *job, size_t at) {
    const Read *read = &job->reads[at];
    // Another codec must be left at once, since a piece that was queued is resampled even if its decoding fails.
    if (!(within(read->codec, PCM, MP3) || read->codec == OPUS) || !is_possible(job, read)) return false;
    if (!job->filter && read->source_stop - read->source_start != read->count) return false;
    Member member;
    Buffer page = job->pages.buffers[at], source = job->sources.buffers[at];
    bool queued = open_member(&member, read->place, page, source, job->fetch_buffer) &&
                  (job->filter ? queue_resampled(job, at, &member)
                               : decode(job, at, &member, read->source_start, read->count, target_of(job, read)));
    close_member(&member);
    job->bytes_read += member.bytes_read;
    return queued;
}

// Lanes can share only a filter, so the reads take turns by theirs. MP3 takes a second turn with the halved filter.
static void decode_all(Job *job, int64_t number, const Filter *filter) {
    bool is_halved = filter && filter->step == 2;
    job->filter = filter;
    for (size_t at = 0; at < job->count; at++) {
        if (job->reads[at].filter != number || (is_halved && job->reads[at].codec != MP3)) continue;
        if (!is_halved) job->statuses[at] = DONE;
        if (!queue_read(job, at)) job->statuses[at] = LEFT_TO_PYTHON;
    }
    flush(job);
    if (filter && filter->halved) decode_all(job, number, filter->halved);
}

// After the frames that were read come zeros up to the period, repeats up to the length, and padding up to the width.
static void complete(const Job *job, const Read *read) {
    Target target = target_of(job, read);
    bool streamed = job->outputs.buffers[read->output].size >= STREAMED_BYTES;
    for (int64_t channel = 0; channel < read->out_channels; channel++) {
        float *row = target.samples + channel * target.stride;
        const float *first = target.samples + channel % target.channels * target.stride;
        if (row == first) set_floats(row + read->count, 0, read->period - read->count, target.streamed);
        for (int64_t at = row == first ? read->period : 0; at < read->length; at += read->period)
            copy_floats(row + at, first, MIN(read->period, read->length - at), streamed);
        set_floats(row + read->length, (float)read->pad, read->width - read->length, streamed);
    }
}

int64_t fill(const Argument *arguments, Scratch scratch) {
    Buffer reads = arguments[0].buffers[0], statuses = arguments[1].buffers[0];
    Argument filters = arguments[5];
    Job job = {arguments[2], arguments[3], arguments[4], .statuses = statuses.data, .count = statuses.size};
    if (!is_aligned(reads, 8) || reads.size != job.count * sizeof(Read) || job.pages.count != job.count ||
        job.sources.count != job.count)
        return BAD_ARGUMENTS;
    job.reads = (const Read *)reads.data;
    job.fetch_buffer = take_scratch(&scratch, FETCH_BUFFER_BYTES);
    job.flac = new_flac_queue(&scratch);
    job.mp3 = new_mp3_decoder(&scratch);
    job.opus = new_opus_decoder(&scratch);
    job.resampler = new_resampler(&scratch);
    job.waiting = take_scratch(&scratch, WAITING_FRAMES * sizeof(float));
    job.pieces = take_scratch(&scratch, WAITING_PIECES * sizeof(Piece));
    if (!job.fetch_buffer || !job.flac || !job.mp3 || !job.opus || !job.resampler || !job.waiting || !job.pieces)
        return BAD_ARGUMENTS;

    for (size_t at = 0; at < job.count; at++) job.statuses[at] = LEFT_TO_PYTHON;
    decode_all(&job, NO_FILTER, NULL);
    for (size_t number = 0; number < filters.count; number++) {
        Filter filter, halved;
        if (open_filter(&filter, &halved, filters.buffers[number])) decode_all(&job, (int64_t)number, &filter);
    }
    for (size_t at = 0; at < job.count; at++)
        if (job.statuses[at] == DONE) complete(&job, &job.reads[at]);
    end_streaming();
    return job.bytes_read;
}
