#pragma once

#include "calls.h"

// fill(reads, statuses, outputs, pages, sources, filters): carries out a table of reads, and returns the bytes that it
// read from files. Each read has a status, a page and a source of its own.
int64_t fill(const Argument *arguments, Scratch scratch);
