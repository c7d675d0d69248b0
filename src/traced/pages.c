#include "traced/pages.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define PAGE_HEADER_SIZE 8
#define MAX_SHARED_BYTES (32 * MIB)

// Values of the word at the start of a page.
#define PAGE_FREE 0u
#define PAGE_ONE_CHUNK (1u << 28)
#define CHUNK_BEING_WRITTEN 1u
#define CHUNK_COMPLETE 3u

struct error *pages_map(struct pages *pages, int fd, uint32_t page_size_kb)
{
	struct stat file;
	if (fd < 0 || fstat(fd, &file))
		return error_create("the service sent no shared memory");
	uint64_t size = (uint64_t)file.st_size, page_size = page_size_kb * KIB;
	if (!is_power_of_two(page_size) || page_size < 4 * KIB || page_size > 64 * KIB || !size ||
	    size > MAX_SHARED_BYTES || size % page_size)
		return error_create(
			"the service sent %jd bytes of shared memory in pages of %u KiB",
			(intmax_t)file.st_size, page_size_kb);
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return error_from_errno(errno, "cannot map the service's shared memory");
	*pages = (struct pages){ memory, page_size, size / page_size };
	return NULL;
}

void pages_unmap(struct pages *pages)
{
	if (pages->memory)
		munmap(pages->memory, pages->page_size * pages->count);
	*pages = (struct pages){ 0 };
}

size_t pages_chunk_size(const struct pages *pages)
{
	return pages->page_size - PAGE_HEADER_SIZE;
}

bool pages_put(struct pages *pages, const void *chunk, size_t size, uint32_t *page)
{
	for (; *page < pages->count; ++*page) {
		uint8_t *start = pages->memory + *page * pages->page_size;
		_Atomic uint32_t *state = (_Atomic uint32_t *)start;
		uint32_t expected = PAGE_FREE;
		// Pairs with traced's release of the page, or we could overwrite what it is
		// copying.
		if (!atomic_compare_exchange_strong_explicit(
			    state, &expected, PAGE_ONE_CHUNK | CHUNK_BEING_WRITTEN,
			    memory_order_acquire, memory_order_relaxed))
			continue;
		memcpy(start + PAGE_HEADER_SIZE, chunk, size);
		memset(start + PAGE_HEADER_SIZE + size, 0, pages_chunk_size(pages) - size);
		// Pairs with traced's acquire of the chunk, or it could copy stale bytes.
		atomic_store_explicit(state, PAGE_ONE_CHUNK | CHUNK_COMPLETE, memory_order_release);
		return true;
	}
	return false;
}
