// A dump of one heap of one program, on its way from a worker to the session's writer. It owns all
// that it refers to, so the program's ledger may change or go meanwhile.
#pragma once

#include "base/buf.h"
#include "heap.pb-c.h"
#include "heap/ledger.h"
#include "heap/session.h"
#include "wire/record.h"

struct frame;

enum {
	UNWIND_TIME_BUCKETS = 20
};

// The engine's work on one program's stacks.
struct unwind_times {
	uint64_t total_us;
	uint64_t buckets[UNWIND_TIME_BUCKETS]; // By the bit length of the microseconds.
};

// Whose heap it is. Pids are the engine's.
struct program_identity {
	uint64_t id; // HeapDetail.process_id
	pid_t pid, parent_pid;
	uid_t uid;
	bool from_startup;
	uint64_t start_time;
	char name[256];
};

struct thread_name {
	pid_t tid;
	bool is_engine_tid; // Otherwise it means something only in the program's pid namespace.
	char name[16];
};
typedef VEC(struct thread_name) thread_name_list;

struct level {
	uint64_t time, bytes;
};
typedef VEC(struct level) level_list;

struct dump_row {
	struct ledger_row changes; // Its stack is not to be used.
	uint32_t stack_slot;
	uint32_t frame_count; // With first_of_stack: how many of the dump's frames, next in order.
};

// An event under stream_allocations.
struct streamed_event {
	uint64_t address, size, sample_size;
	uint64_t coarse_time;
	uint64_t sequence_number;
	uint32_t heap_id;
	bool is_free;
};
typedef VEC(struct streamed_event) streamed_event_list;

struct dump {
	struct dump *next;
	struct program_identity program;
	struct buf cmdline; // Empty unless it is news.
	char heap_name[WIRE_NAME_BYTES];

	HeapDetail__Reason reason;
	enum heap_end end;
	bool timed_out; // With HEAP_END_OVERRAN.
	bool rejected;	// Another recording has the process.
	char snapshot_name[WIRE_NAME_BYTES];

	uint64_t time;
	uint64_t coarse_time, previous_coarse_time;
	uint64_t interval, first_interval;
	uint64_t live_bytes, peak_bytes, peak_time;
	bool new_peak;
	uint64_t samples, incomplete_samples, lost_records, thinned_dumps;
	uint64_t map_reads, blocked_us;
	struct unwind_times unwind_times;

	VEC(struct dump_row) rows;
	VEC(const struct frame *) frames; // Of each stack, innermost first.
	level_list levels;
	thread_name_list threads;
	// If there are any, they are all that is written.
	streamed_event_list streamed;
	int64_t reserved_bytes; // Of the sink's room for last words, to give back.
};

// A dump of nothing, taken now.
struct dump *dump_create(const struct program_identity *program, const char *heap_name);
void dump_destroy(struct dump *dump);

// Moves the ledger's changes into the dump, with the frames of the stacks that are new.
void dump_take_changes(struct dump *dump, struct ledger *ledger);

size_t dump_memory_bytes(const struct dump *dump);

// A generous size for the packets of a dump with so many rows or events.
static inline uint64_t dump_packet_bytes(size_t row_count)
{
	return 1024 + row_count * 100;
}
