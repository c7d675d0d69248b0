// The records that the kernel writes into a perf ring, for the attributes that cairn asks for.
#pragma once

#include "cpu/config.h"
#include "unwind/unwind.h"

#include <linux/perf_event.h>

// In every sample, and at the end of every other record.
#define PERF_SAMPLE_ALWAYS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID)

// The registers that are sampled: all general ones and RIP, as <asm/perf_regs.h> numbers them.
#define PERF_SAMPLED_REGISTERS UINT64_C(0xff01ff)

// PERF_FORMAT_LOST, which headers before Linux 6.0 lack.
#define PERF_FORMAT_LOST_RECORDS (1u << 4)

#define PERF_MAX_COUNTERS (1 + CPU_MAX_FOLLOWERS)

// Which optional fields the records have. A group is read with PERF_FORMAT_GROUP.
struct perf_layout {
	uint64_t sample_type;
	uint64_t read_format;
};

// The fields that all records share.
struct perf_origin {
	pid_t pid, tid; // 0 for the idle task and for tasks outside the engine's pid namespace.
	uint64_t time;
	uint64_t event_id; // An inherited event has the id of the one that was opened.
};

struct perf_counters {
	uint64_t values[PERF_MAX_COUNTERS];
	size_t count;
	uint64_t time_running_ns;
	uint64_t lost;
};

struct perf_chain {
	const uint64_t *addresses; // Innermost first, without context markers.
	size_t length;
};

struct perf_sample {
	uint64_t period; // 0 unless it was asked for.
	struct perf_counters counters;
	struct perf_chain kernel, user;
	struct regs regs; // None is known if the task has no user side.
	bool is_32_bit;
	const uint8_t *stack;
	size_t stack_size;
};

// Points into the bytes that it was parsed from.
struct perf_record {
	uint32_t type;
	uint16_t misc;
	struct perf_origin origin;
	union {
		struct perf_sample sample;
		struct mapped_range mmap;
		struct {
			pid_t pid, tid;
			const char *name;
		} comm;
		struct {
			pid_t pid, parent_pid, tid, parent_tid;
		} task; // Fork and exit.
		uint64_t lost;
	};
};

// Both take a whole record at an address that is a multiple of 8, and return false if it is
// malformed. A record of a type that cairn has no use for has only its origin parsed.
bool perf_record_origin(const void *bytes, size_t size, struct perf_origin *ret);
bool perf_record_parse(const struct perf_layout *layout, const void *bytes, size_t size,
		       struct perf_record *ret);

// Parses what read() returns for a group.
bool perf_counters_parse(const struct perf_layout *layout, const void *bytes, size_t size,
			 struct perf_counters *ret);
