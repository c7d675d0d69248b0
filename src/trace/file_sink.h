// A sink that writes a trace file as the run goes.
//
// Packets of all sequences keep the order in which they were written. A thread of the sink's own
// compresses and writes them on a flush, and otherwise within a quarter of a second, so a killed
// engine leaves a file that lacks only the last moment. The sink adds sequence ids, the format
// version and clock snapshots.
#pragma once

#include "base/error.h"
#include "trace/sink.h"

struct file_sink_options {
	const char *path;  // For messages.
	uint64_t max_size; // 0 for no limit.
	// May be NULL. Called once, on any thread, when writing fails.
	void (*on_failure)(void *context);
	void *context;
};

// Takes over fd, which is an empty file or a pipe.
struct sink *file_sink_create(int fd, const struct file_sink_options *options);

// Bytes in the file so far.
uint64_t file_sink_size(struct sink *sink);

// Writes what is left, closes the file and frees the sink. Returns why writing failed, if it ever
// did; the file then ends with the last whole packet.
struct error *file_sink_finish(struct sink *sink);
