// Each process's resident memory over time, split by who holds it. Part of struct profile.
#pragma once

#include "base/vec.h"

enum memory_part {
	MEMORY_LIVE,	// Live malloc blocks.
	MEMORY_HELD,	// The rest of the allocator's: freed blocks and its overhead.
	MEMORY_EARLIER, // Live blocks from before the recording, by the allocator's own count.
	MEMORY_UNTOLD,	// The allocator's, where live blocks and freed ones cannot be told apart.
	MEMORY_MAPPINGS,
	MEMORY_STACKS,
	MEMORY_GLOBALS,
	MEMORY_FILES,
	MEMORY_SHARED,
	MEMORY_CAIRN,
	MEMORY_REMAINDER,
	MEMORY_PART_COUNT,
};

struct memory_part_info {
	const char *key;   // "malloc_live"
	const char *label; // "live malloc blocks"
};

const struct memory_part_info *memory_part_info(enum memory_part part);

// Sizes are in bytes.
struct memory_reading {
	int32_t pid;
	uint32_t process;
	uint64_t time_ns;
	uint64_t resident, swapped;
	uint64_t parts[MEMORY_PART_COUNT]; // They add up to `resident`.
	// As allocated, which can be more than is resident.
	uint64_t malloc_live, named_heaps_live, mappings_reserved;
	bool from_startup;
	bool estimated;
};

struct memory_kill {
	int32_t pid;
	uint32_t process;
	uint64_t time_ns;
	uint64_t limit;		// Of its control group; 0 if unknown.
	uint64_t most_resident; // An upper bound; 0 if unknown.
	bool out_of_memory;
};

// A zeroed one is empty.
struct memory_history {
	VEC(struct memory_reading) readings; // In order of time.
	VEC(struct memory_kill) kills;
};

// Takes an encoded MemoryPacket, and leaves `process` for the loader to fill in. A history that
// grows too long keeps the larger of each two readings. Returns false if the packet is damaged.
bool memory_history_add(struct memory_history *history, const uint8_t *bytes, size_t size,
			uint64_t time_ns);

// Puts the readings in order of time. Call it after the last packet.
void memory_history_sort(struct memory_history *history);

void memory_history_deinit(struct memory_history *history);
