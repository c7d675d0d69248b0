// Reads one of the kernel's perf rings. The kernel writes; one thread reads.
#pragma once

#include "base/macros.h"

#include <linux/perf_event.h>

// A record's size is a 16-bit number.
#define PERF_MAX_RECORD_BYTES (64 * KIB)

struct perf_ring {
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size; // Of the data: a power of two.
	int fd;
	uint32_t cpu;
};

// The record is whole, aligned to 8 bytes, and valid until the visitor returns.
typedef void perf_ring_visitor(void *context, const struct perf_ring *ring, const void *record,
			       size_t size);

// Visits the records that the ring holds on entry and no later ones, so that a busy CPU cannot
// starve the others. A record that wraps around is put together in scratch, which has room for
// PERF_MAX_RECORD_BYTES. Returns false if the ring made no sense and the rest was discarded.
bool perf_ring_drain(const struct perf_ring *ring, void *scratch, perf_ring_visitor *visit,
		     void *context);
