#pragma once

#include "calls.h"

// copy(places, statuses, outputs, pages, sources): copies whole members, each to an output of its own size, and returns
// the bytes that it read from files.
int64_t copy(const Argument *arguments, Scratch scratch);
