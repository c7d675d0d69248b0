// A selection summed up by function, line, call site, thread or process.
#pragma once

#include "report/query.h"

struct table_row {
	uint32_t key;	 // An index into the profile; each function below says which table.
	uint32_t stack;	 // The stack that contributed most, shortened to end at the row's frame.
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

// Keys are functions.
struct table table_by_function(const struct selection *selection);

// Keys are frames, one for each function, file and line. A stack counts for its blamed frame.
struct table table_by_call_site(const struct selection *selection);

// The same, but a stack counts for its innermost frame.
struct table table_by_line(const struct selection *selection);

// Keys are threads and processes. Self equals total.
struct table table_by_thread(const struct selection *selection);
struct table table_by_process(const struct selection *selection);

void table_deinit(struct table *table);

// The part of a stack that ends at the frame to blame for an allocation: the innermost one that is
// neither an allocator nor a standard container.
uint32_t stack_blame(const struct profile *profile, uint32_t stack);
