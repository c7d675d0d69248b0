// The thread that finds frames' files, lines and inlined functions, and writes them. Reading DWARF
// can take seconds, so nothing else waits for it until the recording ends. Thread-safe.
#pragma once

#include "trace/frames.h"

struct namer;

struct namer *namer_create(struct frame_table *table, struct sink *sink);

// Has a frame with an image looked up, so that its lines are ready by the time they are wanted.
void namer_add(struct namer *namer, struct frame *frame);

// Has a frame's lines written, if it has any. Call it once, after a sample has used the frame.
void namer_publish(struct namer *namer, struct frame *frame);

// Writes what is outstanding and frees the namer. Perfetto gives lines only to the processes that
// have used a frame by then, so with several processes all lines are written once more.
void namer_finish(struct namer *namer, bool several_processes);
