#include "cpu/ring.h"

#include <string.h>

static void release_up_to(const struct perf_ring *ring, uint64_t position)
{
	// Pairs with the kernel's load of data_tail, or it could overwrite what is being read.
	__atomic_store_n(&ring->control->data_tail, position, __ATOMIC_RELEASE);
}

static const void *contiguous(const struct perf_ring *ring, size_t offset, size_t size,
			      uint8_t *scratch)
{
	size_t first_part = ring->size - offset;
	if (size <= first_part)
		return ring->data + offset;
	memcpy(scratch, ring->data + offset, first_part);
	memcpy(scratch + first_part, ring->data, size - first_part);
	return scratch;
}

bool perf_ring_drain(const struct perf_ring *ring, void *scratch, perf_ring_visitor *visit,
		     void *context)
{
	// Pairs with the kernel's store of data_head, or a record could be seen half written.
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->control->data_tail;
	while (tail != head && head - tail <= ring->size && tail % sizeof(uint64_t) == 0) {
		size_t offset = tail & (ring->size - 1);
		size_t size = ((const struct perf_event_header *)(ring->data + offset))->size;
		if (size < sizeof(struct perf_event_header) || size > head - tail)
			break;
		visit(context, ring, contiguous(ring, offset, size, scratch), size);
		tail += size;
		release_up_to(ring, tail);
	}
	if (tail != head)
		release_up_to(ring, head);
	return tail == head;
}
