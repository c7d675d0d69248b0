// A perf ring's content, on its way through the parser and the table of tasks. The first word gives
// the records' layout, and the second where in the ring they start.
#include "cpu/queue.h"
#include "cpu/tasks.h"
#include "unit/perf_records.h"

#define RING_BYTES 8192

static void visit(void *context, const struct perf_ring *ring, const void *bytes, size_t size)
{
	struct cpu_tasks *tasks = context;
	// On the heap, so that a read past the record's end is caught.
	CLEANUP(drop_free) void *alone = xmemdup(bytes, size);
	struct perf_record record;
	if (!perf_record_parse(&tasks->plan->layout, alone, size, &record))
		return;
	CLEANUP(drop_free) struct cpu_item *item = cpu_item_from_record(&record, ring->cpu);
	tasks->now = record.origin.time;
	cpu_tasks_thread(tasks, record.origin.pid, record.origin.tid);
	cpu_tasks_apply(tasks, &item->record);
	cpu_tasks_sweep(tasks, false);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint64_t scratch[PERF_MAX_RECORD_BYTES / 8];
	uint32_t head[4];
	if (size < sizeof(head) || size > RING_BYTES)
		return 0;
	memcpy(head, data, sizeof(head));
	// With no stacks and no scope, nothing looks at the real processes that have these pids.
	const struct cpu_config config = { .follow_children = true };
	const struct cpu_plan plan = { .config = &config,
				       .user_frames = CPU_UNWIND_SKIP,
				       .layout = { head[0], head[1] } };
	struct perf_ring ring = ring_of(RING_BYTES, 0);
	uint64_t position = ring.control->data_tail = head[2];
	for (size_t i = sizeof(head); i < size; i++)
		((uint8_t *)ring.data)[position++ % RING_BYTES] = data[i];
	ring.control->data_head = position;

	struct cpu_tasks tasks;
	cpu_tasks_init(&tasks, &plan, NULL);
	perf_ring_drain(&ring, scratch, visit, &tasks);
	cpu_tasks_deinit(&tasks);
	ring_free(&ring);
	return 0;
}
