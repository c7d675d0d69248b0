// A selection summed up by function, line, call site, thread or process.
#pragma once

#include "report/query.h"

struct table_row {
	uint32_t key;	 // An index into the profile; each function below says which table.
	uint32_t stack;	 // The one that added most to self, up to the row's frame; else 0.
	int64_t self;	 // From stacks that end here.
	int64_t total;	 // From stacks that pass through here, each counted once.
	int64_t blocks;	 // Of self.
	double variance; // Of self.
};

// Rows are sorted by the size of self, then of total.
struct table {
	struct table_row *items;
	size_t count, capacity;
};

// Keys are functions. Memory counts as self for the blamed frame, CPU time for the innermost.
struct table table_by_function(const struct selection *selection);

// Keys are frames, one for each function, file and line: the call sites that are blamed for
// memory, or the hottest lines. Self equals total.
struct table table_by_line(const struct selection *selection);

// The same for the lines of the functions that are set in `wanted`, with their totals.
struct table table_of_lines_in(const struct selection *selection, const bool *wanted);

// Keys are threads and processes. Self equals total.
struct table table_by_thread(const struct selection *selection);
struct table table_by_process(const struct selection *selection);

void table_deinit(struct table *table);

// A copy in which each stack ends at its blamed frame, so that CPU time in libc, a standard library
// or the kernel counts for the line that called it. Deinitialise it like any other selection.
struct selection selection_blamed(const struct selection *selection);

// The part of a stack that ends where its value counts as self: stack_blame() for memory, the
// whole stack for CPU time.
uint32_t selection_self_stack(const struct selection *selection, uint32_t stack);

// By frame, the first frame with the same function, file and line. The caller frees it.
uint32_t *profile_line_keys(const struct profile *profile);
