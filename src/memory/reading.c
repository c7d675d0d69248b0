#include "memory/reading.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "memory/layout.h"
#include "trace/packet.h"

#include <fcntl.h>
#include <unistd.h>

bool memory_counters_read(pid_t pid, struct memory_counters *counters)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	if (proc_read(pid, "status", &status) != 0)
		return false;
	*counters = (struct memory_counters){
		.virtual = proc_field_number(status.data, "VmSize", 0) * KIB,
		.anonymous = proc_field_number(status.data, "RssAnon", 0) * KIB,
		.file = proc_field_number(status.data, "RssFile", 0) * KIB,
		.shared = proc_field_number(status.data, "RssShmem", 0) * KIB,
		.swapped = proc_field_number(status.data, "VmSwap", 0) * KIB,
	};
	return counters->virtual != 0;
}

// Takes up to `wanted` out of *pool.
static uint64_t take(uint64_t *pool, uint64_t wanted)
{
	wanted = MIN(wanted, *pool);
	*pool -= wanted;
	return wanted;
}

// Shares the kernel's total of anonymous memory among the areas. Returns whether any was sampled.
static bool share_anonymous(const struct page_counts counts[AREA_COUNT], uint64_t total,
			    uint64_t shares[AREA_COUNT])
{
	size_t coarsest = 0;
	uint64_t exclusive = 0, common = 0;
	for (size_t i = 0; i < AREA_COUNT; i++) {
		exclusive += counts[i].exclusive;
		common += counts[i].common;
		if (counts[i].stride > counts[coarsest].stride)
			coarsest = i;
	}
	// Pages that were only read show the page of zeros, which the total leaves out.
	double real =
		common ? (double)MIN(total - MIN(exclusive, total), common) / (double)common : 0;
	bool sampled = counts[coarsest].stride > 1;
	for (size_t i = 0; i < AREA_COUNT; i++)
		if (!sampled || i != coarsest)
			shares[i] =
				take(&total, counts[i].exclusive +
						     (uint64_t)((double)counts[i].common * real));
	// A sample of a vast, sparse reservation says little. What the others leave says more.
	if (sampled)
		shares[coarsest] = total;
	return sampled;
}

static void fill_split(MemorySplit *split, const struct page_counts counts[AREA_COUNT],
		       struct memory_counters left, uint64_t allocator_resident)
{
	PB_SET(split, resident, memory_counters_resident(&left));
	PB_SET_NONZERO(split, swapped, left.swapped);
	uint64_t shares[AREA_COUNT];
	PB_SET_NONZERO(split, estimated, share_anonymous(counts, left.anonymous, shares));
	// What the allocator mapped before the client came is known from its own figure alone.
	if (allocator_resident > shares[AREA_ALLOCATOR])
		shares[AREA_ALLOCATOR] +=
			take(&shares[AREA_UNKNOWN], allocator_resident - shares[AREA_ALLOCATOR]);

	uint64_t cairn = shares[AREA_CAIRN] + shares[AREA_CAIRN_CODE] +
			 take(&left.shared, counts[AREA_CAIRN].backed) +
			 take(&left.file, counts[AREA_CAIRN_CODE].backed);
	uint64_t mappings =
		shares[AREA_MAPPINGS] + take(&left.shared, counts[AREA_MAPPINGS].backed);
	PB_SET_NONZERO(split, allocator, shares[AREA_ALLOCATOR]);
	PB_SET_NONZERO(split, mappings, mappings);
	PB_SET_NONZERO(split, stacks, shares[AREA_STACKS]);
	PB_SET_NONZERO(split, globals, shares[AREA_GLOBALS]);
	PB_SET_NONZERO(split, files, left.file);
	PB_SET_NONZERO(split, shared, left.shared);
	PB_SET_NONZERO(split, cairn, cairn);
}

bool memory_split_read(const struct split_input *input, MemorySplit *split)
{
	CLEANUP(drop_fd) int pagemap_fd = proc_open(input->pid, "pagemap", O_RDONLY);
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	struct memory_counters counters, after;
	// The totals come first: a growing process then has no page in them that the rest misses.
	if (pagemap_fd < 0 || !memory_counters_read(input->pid, &counters) ||
	    proc_read(input->pid, "maps", &maps) != 0)
		return false;
	CLEANUP(layout_deinit) struct layout layout = { 0 };
	layout_init(&layout,
		    &(struct layout_input){ maps.data, &input->owners, pagemap_fd, input->mem_fd });
	struct page_counts counts[AREA_COUNT];
	for (size_t i = 0; i < AREA_COUNT; i++)
		counts[i] = pages_count(pagemap_fd, &layout.areas[i], monotonic_ns());

	// After exit or exec, pagemap reads as empty.
	uint64_t entry;
	if (!memory_counters_read(input->pid, &after) ||
	    pread(pagemap_fd, &entry, sizeof(entry), 0) != sizeof(entry))
		return false;
	counters.anonymous = MIN(counters.anonymous, after.anonymous);
	fill_split(split, counts, counters, input->allocator_resident);
	PB_SET_NONZERO(split, mappings_reserved, layout.mappings_reserved);
	return true;
}
