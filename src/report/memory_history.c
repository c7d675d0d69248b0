#include "report/memory_history.h"

#include "base/map.h"
#include "memory.pb-c.h"

#define MAX_READINGS (1 << 18)
#define MAX_KILLS 4096
#define MAX_RESIDENT (UINT64_C(1) << 47)
#define MAX_PACKET_BYTES 4096

const struct memory_part_info *memory_part_info(enum memory_part part)
{
	static const struct memory_part_info parts[MEMORY_PART_COUNT] = {
		[MEMORY_LIVE] = { "malloc_live", "live malloc blocks" },
		[MEMORY_HELD] = { "allocator_held", "freed or allocator overhead" },
		[MEMORY_EARLIER] = { "malloc_earlier", "malloc blocks from before recording" },
		[MEMORY_UNTOLD] = { "allocator_untold", "unrecorded or freed malloc blocks" },
		[MEMORY_MAPPINGS] = { "mappings", "own mappings" },
		[MEMORY_STACKS] = { "stacks", "thread stacks" },
		[MEMORY_GLOBALS] = { "globals", "global data" },
		[MEMORY_FILES] = { "files", "files" },
		[MEMORY_SHARED] = { "shared", "shared memory" },
		[MEMORY_CAIRN] = { "cairn", "cairn's own" },
		[MEMORY_REMAINDER] = { "remainder", "remainder" },
	};
	return &parts[part];
}

// Gives a part as much of *pool as it wants, or all that is left.
static void assign(struct memory_reading *reading, enum memory_part part, uint64_t *pool,
		   uint64_t wanted)
{
	reading->parts[part] = MIN(wanted, *pool);
	*pool -= reading->parts[part];
}

static void split_allocator(struct memory_reading *reading, const MemorySplit *split, uint64_t pool)
{
	assign(reading, MEMORY_LIVE, &pool, split->malloc_live);
	if (split->allocator_in_use > split->malloc_live)
		assign(reading, MEMORY_EARLIER, &pool,
		       split->allocator_in_use - split->malloc_live);
	bool knows_live =
		split->has_allocator_in_use || (split->from_startup && split->has_malloc_live);
	reading->parts[knows_live ? MEMORY_HELD : MEMORY_UNTOLD] = pool;
}

static struct memory_reading reading_from(const MemorySplit *split, uint64_t time_ns)
{
	struct memory_reading reading = {
		.pid = split->pid,
		.time_ns = time_ns,
		.resident = MIN(split->resident, MAX_RESIDENT),
		.swapped = MIN(split->swapped, MAX_RESIDENT),
		.malloc_live = MIN(split->malloc_live, MAX_RESIDENT),
		.named_heaps_live = MIN(split->named_heaps_live, MAX_RESIDENT),
		.mappings_reserved = MIN(split->mappings_reserved, MAX_RESIDENT),
		.from_startup = split->from_startup,
		.estimated = split->estimated,
	};
	uint64_t allocator = MIN(split->allocator, reading.resident);
	uint64_t pool = reading.resident - allocator;
	split_allocator(&reading, split, allocator);
	assign(&reading, MEMORY_MAPPINGS, &pool, split->mappings);
	assign(&reading, MEMORY_STACKS, &pool, split->stacks);
	assign(&reading, MEMORY_GLOBALS, &pool, split->globals);
	assign(&reading, MEMORY_FILES, &pool, split->files);
	assign(&reading, MEMORY_SHARED, &pool, split->shared);
	assign(&reading, MEMORY_CAIRN, &pool, split->cairn);
	reading.parts[MEMORY_REMAINDER] = pool;
	return reading;
}

// Where pairing is not enough, as with very many processes, the small ones go.
static void thin_out(struct memory_history *history)
{
	CLEANUP(map_deinit) struct map unpaired = { 0 }; // By pid: 1 + an index, or 0.
	struct memory_reading *kept = history->readings.items;
	size_t count = 0;
	VEC_EACH(reading, &history->readings) {
		struct map_entry *partner = map_insert(&unpaired, (uint32_t)reading->pid);
		if (partner->value && reading->resident >= kept[partner->value - 1].resident)
			kept[partner->value - 1] = *reading;
		else if (!partner->value)
			kept[count++] = *reading;
		partner->value = partner->value ? 0 : count;
	}
	for (uint64_t least = MIB; count > MAX_READINGS / 4 * 3; least *= 2) {
		size_t before = count;
		count = 0;
		for (size_t i = 0; i < before; i++)
			if (kept[i].resident >= least)
				kept[count++] = kept[i];
	}
	history->readings.count = count;
}

bool memory_history_add(struct memory_history *history, const uint8_t *bytes, size_t size,
			uint64_t time_ns)
{
	MemoryPacket *packet =
		size <= MAX_PACKET_BYTES ? memory_packet__unpack(NULL, size, bytes) : NULL;
	if (!packet)
		return false;
	if (history->readings.count == MAX_READINGS)
		thin_out(history);
	if (packet->split)
		VEC_PUSH(&history->readings, reading_from(packet->split, time_ns));
	if (packet->kill && history->kills.count < MAX_KILLS)
		VEC_PUSH(&history->kills,
			 (struct memory_kill){
				 .pid = packet->kill->pid,
				 .time_ns = time_ns,
				 .limit = MIN(packet->kill->limit, MAX_RESIDENT),
				 .most_resident = MIN(packet->kill->most_resident, MAX_RESIDENT),
				 .out_of_memory = packet->kill->out_of_memory,
			 });
	memory_packet__free_unpacked(packet, NULL);
	return true;
}

static int compare_times(const void *a, const void *b)
{
	const struct memory_reading *x = a, *y = b;
	return x->time_ns != y->time_ns ? COMPARE(x->time_ns, y->time_ns) : COMPARE(x->pid, y->pid);
}

void memory_history_sort(struct memory_history *history)
{
	VEC_SORT(&history->readings, compare_times);
}

void memory_history_deinit(struct memory_history *history)
{
	VEC_FREE(&history->readings);
	VEC_FREE(&history->kills);
}
