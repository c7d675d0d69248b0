// Explains a process's resident memory: which reading to show, and what the cause of its size is.
#pragma once

#include "report/json_writer.h"
#include "report/memory_history.h"
#include "report/terminal.h"

enum memory_cause {
	CAUSE_NONE, // The process is small, or no part stands out.
	CAUSE_LEAK, // Live malloc blocks, still growing.
	CAUSE_LIVE, // Live malloc blocks, level.
	CAUSE_OVERHEAD,
	CAUSE_FRAGMENTATION,
	CAUSE_MMAP_LEAK,
	CAUSE_MMAP,
	CAUSE_POOL,
	CAUSE_STACKS,
	CAUSE_GLOBALS,
	CAUSE_FILES,
	CAUSE_SHARED,
	CAUSE_EARLIER,
	CAUSE_UNKNOWN,
	CAUSE_COUNT,
};

struct memory_account {
	struct memory_reading reading;
	const struct memory_kill *kill; // Or NULL.
	enum memory_cause cause;
	char *verdict; // A sentence, or NULL for CAUSE_NONE. May quote names from the recording.
	char *advice;  // Options for `cairn report` that show more, or NULL.
};

typedef VEC(struct memory_account) memory_accounts;

// One account for each selected process that has readings: victims of the out-of-memory killer
// first, then the largest.
// Its reading is the one at the query's --at; otherwise the state at a kill, or the last in
// which the process was near its largest and not busy freeing. The query may be NULL.
void memory_accounts_init(memory_accounts *accounts, const struct profile *profile,
			  const struct query *query);
void memory_accounts_deinit(memory_accounts *accounts); // Also for CLEANUP().

const char *memory_cause_name(enum memory_cause cause); // "leak", "mmap"...

enum memory_detail {
	MEMORY_NO_PARTS,
	MEMORY_LARGEST_PARTS, // Those that fit one line.
	MEMORY_ALL_PARTS,
};

// For the overview: up to five lines on the first account. Returns whether it wrote any.
bool memory_write_text(struct terminal *terminal, const struct profile *profile,
		       const struct query *query, enum memory_detail detail);

// For the closing summary: the same for the first few killed processes.
bool memory_write_killed(struct terminal *terminal, const struct profile *profile);

// Adds the array "resident_memory" to the open object.
void memory_write_json(struct json_writer *json, const struct profile *profile,
		       const struct query *query);
