// The memory that traced shares with a producer, used with one chunk to a page. For one thread.
#pragma once

#include "base/error.h"

struct pages {
	uint8_t *memory; // NULL until it is mapped.
	size_t page_size;
	size_t count;
};

struct error *pages_map(struct pages *pages, int fd, uint32_t page_size_kb);
void pages_unmap(struct pages *pages);

// With the chunk's header.
size_t pages_chunk_size(const struct pages *pages);

// Copies a chunk into the first free page at or after *page, marks it complete and leaves the
// page's number in *page. Returns false if there is none.
bool pages_put(struct pages *pages, const void *chunk, size_t size, uint32_t *page);
