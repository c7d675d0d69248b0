// Counts resident pages through /proc/PID/pagemap, at a bounded cost. The kernel holds the
// process's address-space lock for at most 2 MiB of addresses at a time.
#pragma once

#include "base/vec.h"

#define PAGE_BYTES UINT64_C(4096)

struct span {
	uint64_t start, end; // Multiples of PAGE_BYTES.
};

typedef VEC(struct span) span_list;

// In bytes.
struct page_counts {
	uint64_t exclusive; // Anonymous, and mapped here alone.
	uint64_t common;    // Anonymous and shared since a fork, or the kernel's page of zeros.
	uint64_t backed;    // Of a file or of shared memory.
	uint64_t stride;    // One page in this many was looked at.
};

// Exact for up to 256 MiB of addresses; past that it takes a stratified sample, varied by `seed`.
struct page_counts pages_count(int pagemap_fd, const span_list *spans, uint64_t seed);

bool page_is_resident(int pagemap_fd, uint64_t address);
