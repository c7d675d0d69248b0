// A session's thread for writing dumps, so that no ring waits for encoding, compression or a slow
// consumer. Dumps are written in the order they were given. All calls are thread-safe.
#pragma once

#include "heap/dump.h"

struct dump_writer;

struct error *dump_writer_start(const struct heap_output *output, bool at_max,
				struct dump_writer **ret);

// Writes what is queued, closes the sequences and frees the writer.
void dump_writer_finish(struct dump_writer *writer);

// Each heap name takes a sequence, so there is a limit on how many a recording has. Returns whether
// dumps of this name may be given; they always may for a name that the config chose.
bool dump_writer_admit_heap(struct dump_writer *writer, const char *name);

// Takes the dump over, and never waits.
void dump_writer_add(struct dump_writer *writer, struct dump *dump);

// So much is queued that dumps which can be done without should be.
bool dump_writer_is_behind(struct dump_writer *writer);
// So far behind that even a dump which someone asked for has to be left out.
bool dump_writer_is_swamped(struct dump_writer *writer);

// Waits until all that was queued before the call has reached the sink.
void dump_writer_flush(struct dump_writer *writer);
