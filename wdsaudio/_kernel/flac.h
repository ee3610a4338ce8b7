// FLAC with blocks of one size. Frames of any clips wait in a queue until they fill the lanes.
#pragma once

#include "read.h"
#include "target.h"

typedef struct FlacQueue FlacQueue;

// NULL if the scratch memory is too small.
FlacQueue *new_flac_queue(Scratch *scratch);

// Has `count` stored frames from frame `first` written, by the next flush at the latest. Returns false, or sets
// `status` later, if it cannot.
bool queue_flac(FlacQueue *queue, const Read *read, Member *member, int64_t first, int64_t count, Target target,
                uint8_t *status);

void flush_flac(FlacQueue *queue);
