// Unwind rules that the engine publishes and clients can only read. One table serves all the
// processes of one user.
//
// Rules are keyed by a module key and an ELF virtual address (run-time address less load bias).
// The address looked up for a caller's frame is its return address less one; for an interrupted
// frame it is the program counter itself. Rules are published a chunk of code at a time.
//
// A client does not wait for the engine while it finds rules, so the engine must be able to name a
// module's frames for as long as the table has rules for it, even after the process has gone.
#pragma once

#include <pthread.h>
#include <stddef.h>

#include "arch/rule.h"

enum {
	RULE_CHUNK_BYTES = 4096,
	RULE_TABLE_BYTES = 32 << 20, // Address space; the file grows as rules are added.
	RULE_TABLE_LEAST_MAPPED = 1 << 20,
};

// `rule` holds from `address` up to the next row's address, or to the end of the chunk.
struct rule_row {
	uint64_t address;
	struct rule rule;
};

// The engine's side.
struct rule_table {
	int fd; // For the welcome. Sealed: nobody else can write to it or shrink it.
	void *memory;
	pthread_mutex_t lock;
	uint32_t used_bytes, file_bytes, chunk_count;
};

// Returns 0 or an errno value.
int rule_table_init(struct rule_table *table);
void rule_table_deinit(struct rule_table *table);

// Publishes the chunk that starts at `chunk`, a multiple of RULE_CHUNK_BYTES, in place of any
// earlier version. Rows ascend. Those that start before the chunk are clipped and those after it
// ignored; addresses before the first row are RULE_UNKNOWN. Any thread may call this. Returns
// false if the table is full: clients then leave such stacks to the engine.
bool rule_table_publish(struct rule_table *table, uint64_t module_key, uint64_t chunk,
			const struct rule_row *rows, size_t row_count);

// Whether it can spare room for rules that nobody has asked for.
bool rule_table_is_roomy(struct rule_table *table);

// Lock-free and async-signal-safe. `memory` maps the table's first `size` bytes, on either side.
// Rules that lie beyond those are RULE_UNKNOWN.
struct rule rule_table_find(const void *memory, size_t size, uint64_t module_key, uint64_t address);

// The key of a module that has a build id; never 0. For one that has none, the engine may pass any
// bytes that identify the file, and tells the client the result (see RECORD_MODULE).
uint64_t rule_module_key(const void *build_id, size_t size);
