// Applies the records in a profile's ring, in order. Nothing in a record is trusted.
#pragma once

#include "heap/profile.h"

enum {
	DEFERRED_OPERATIONS = 32
};

// An operation that is put off while its part of the block table is fetched from memory.
struct deferred_operation {
	struct ledger *ledger;
	struct allocation allocation; // A free has only the address, and no stack.
	bool temporary;
};

// A worker's memory for the batch in hand.
struct record_scratch {
	struct stack_scratch stack;
	struct deferred_operation deferred[DEFERRED_OPERATIONS];
	size_t deferred_count;
	union record record; // Last, since it ends in flexible arrays.
};

struct record_scratch *record_scratch_create(void);
void record_scratch_destroy(struct record_scratch *scratch);

// Applies at least that many bytes of records, if there are as many.
enum activity records_drain(struct heap_profile *profile, uint64_t budget_bytes);

// As records_drain(), but costly records count for more than their size.
enum activity records_take_turn(struct heap_profile *profile, uint64_t budget_bytes);

// The process with this pid, as the program sees it, is about to run a program.
void records_expect_program(struct heap_profile *profile, pid_t pid, enum process_obstacle obstacle,
			    const char *path);
