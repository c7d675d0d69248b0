// The frames of one recording, and their names.
//
// A frame is a place in code, the same in every process and at every load address, so equal
// pointers mean equal frames. Frames live as long as their table. The table is thread-safe, but a
// look-up takes a lock: cache the results by address.
//
// A thread of the table's own looks up files, lines and inlined functions, and writes them as
// ModuleSymbols once a sample has used the frame.
#pragma once

#include "trace/sink.h"

struct frame;
struct frame_table;
struct image;

// Frames in files whose path starts with one of the prefixes (skip_symbol_prefix) are named
// FILTERED. The prefixes are copied.
struct frame_table *frame_table_create(struct sink *sink, char *const *skip_prefixes,
				       size_t prefix_count);

// Waits until every used frame's names are written, then frees the table. Destroy the stack tries
// and writers first, and end the sink afterwards. Accepts NULL.
void frame_table_finish(struct frame_table *table);

// An address in a file. rel_pc is the ELF virtual address; for a caller, that of the return address
// less one. The path is the one the process knows, or a name such as "[vdso]". The image is NULL if
// the file could not be opened; otherwise the table holds a reference until the frame is named.
// Frames in libcairn.so are marked as cairn's own.
const struct frame *frame_native(struct frame_table *table, struct image *image, const char *path,
				 uint64_t rel_pc);

// The name is NULL if it is unknown. Kernel addresses are never written.
const struct frame *frame_kernel(struct frame_table *table, const char *name);

// Code outside any file. With a name, as from a perf map, the address is ignored.
const struct frame *frame_jit(struct frame_table *table, const char *name, uint64_t address);

// A source of names for one process's JIT code. The functions may be called from any thread.
struct jit_names {
	void *context;
	void (*retain)(void *context);
	void (*release)(void *context);
	// NULL if the address has no name. The result need only last until the next call.
	const char *(*find)(void *context, uint64_t address);
};

// JIT code whose name may only be known when the recording ends: a JVM writes its perf map at
// exit. The table retains the context, and asks it in frame_table_finish().
const struct frame *frame_jit_unnamed(struct frame_table *table, const struct jit_names *names,
				      uint64_t address);

// The root of an incomplete stack, named "ERROR " and the reason, which is one of Perfetto's:
// MAX_FRAMES_EXCEEDED, MEMORY_INVALID, UNWIND_INFO, INVALID_MAP, INVALID_ELF and so on.
const struct frame *frame_cut(struct frame_table *table, const char *reason);

// Whether the frame is inside libcairn.so.
bool frame_is_own(const struct frame *frame);
