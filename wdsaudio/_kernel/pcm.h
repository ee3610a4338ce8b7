#pragma once

#include "read.h"
#include "target.h"

// Writes `count` stored frames, from frame `first`. False if it cannot.
bool decode_pcm(const Read *read, Member *member, int64_t first, int64_t count, Target target);
