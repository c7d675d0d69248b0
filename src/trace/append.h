// Adds packets to a finished trace file, which is replaced in one step or not at all.
#pragma once

#include "base/buf.h"
#include "base/error.h"

// Fails unless path is a regular file that no process is writing to.
struct error *trace_check_replaceable(const char *path);

// `packets` is a whole number of packets, each with its tag and length. They go after the file's
// last whole packet; what is cut off stays behind them. A gzipped file stays gzipped. The new file
// keeps the old one's mode and, if possible, its owner, and a symbolic link stays one.
struct error *trace_append(const char *path, const struct buf *packets);
