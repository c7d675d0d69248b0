// What frames look like to the code that names and writes them.
#pragma once

#include "base/intern.h"
#include "base/thread.h"
#include "image/image.h"
#include "trace/frames.h"
#include "trace/packet.h"

#include <stdatomic.h>

// One file, described as if it were loaded at the addresses it was linked for, so that it is the
// same in every process. Constant once made.
struct module {
	uint32_t number;
	char *path; // Empty for the module of ERROR frames.
	struct build_id build_id;
	uint64_t start, end, file_offset; // Of its code.
	Trace__FrameRole role;		  // 0 for the program's own code.
	// Without a build id only the image tells this file from a later one at the same path.
	struct image *pinned_image;
	struct jit_names late_names; // All NULL, unless it holds frame_jit_unnamed()'s frames.
};

struct frame_name {
	const char *text; // NULL if the frame has none.
	uint32_t number;
	uint32_t function_offset; // Without a text: how far the frame lies into its function, or 0.
};

struct frame {
	const struct module *module;
	uint64_t rel_pc;
	uint32_t number; // Counts from 0 in the table.

	// Guarded by the table's mutex.
	bool has_symbol; // `name` is final.
	bool used;
	struct frame_name name;
	struct image *image; // Until the namer is done with it.

	// The namer's: an encoded ModuleSymbols that holds only this address, if there are lines.
	ProtobufCBinaryData lines;
};

struct frame_table {
	struct namer *namer;
	VEC(char *) skip_prefixes;
	// Which processes have had stacks written: 0 none, a pid, or SEVERAL_PROCESSES.
	atomic_int sampled_process;

	pthread_mutex_t mutex;
	struct interner module_keys;
	VEC(struct module *) modules;
	struct interner frame_keys;
	VEC(struct frame *) frames;
	struct interner names;
	struct map jit_modules; // By the context of their late names.
};

enum {
	SEVERAL_PROCESSES = -1
};

// The name by the symbol table, which the first call looks up.
struct frame_name frame_symbol(struct frame_table *table, const struct frame *frame);

// Hands over the table's reference to the frame's image.
struct image *frame_take_image(struct frame_table *table, struct frame *frame);

void frame_table_note_process(struct frame_table *table, pid_t pid);

// Says that samples with these frames have been written.
void frame_table_note_use(struct frame_table *table, const struct frame *const *frames,
			  size_t count);
