#include "memory/pages.h"

#include "base/hash.h"

#include <unistd.h>

#define MAX_PAGES 65536
#define WINDOW_PAGES 64
#define PAGES_PER_READ 1024

#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_BACKED (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)

static size_t read_entries(int fd, uint64_t page, uint64_t *entries, size_t count)
{
	ssize_t size =
		pread(fd, entries, count * sizeof(*entries), (off_t)(page * sizeof(*entries)));
	return size > 0 ? (size_t)size / sizeof(*entries) : 0;
}

bool page_is_resident(int pagemap_fd, uint64_t address)
{
	uint64_t entry;
	return read_entries(pagemap_fd, address / PAGE_BYTES, &entry, 1) && (entry & PAGE_PRESENT);
}

static void count_run(int fd, uint64_t page, uint64_t end, struct page_counts *counts)
{
	uint64_t entries[PAGES_PER_READ];
	uint64_t weight = counts->stride * PAGE_BYTES;
	for (; page < end; page += PAGES_PER_READ) {
		size_t count = read_entries(fd, page, entries, MIN(end - page, PAGES_PER_READ));
		for (size_t i = 0; i < count; i++) {
			if (!(entries[i] & PAGE_PRESENT))
				continue;
			if (entries[i] & PAGE_BACKED)
				counts->backed += weight;
			else if (entries[i] & PAGE_EXCLUSIVE)
				counts->exclusive += weight;
			else
				counts->common += weight;
		}
	}
}

// The spans are thought of as laid end to end and cut into equal strata, each with one window to
// look at. This span starts `position` pages into that row.
static void sample_span(int fd, struct span span, uint64_t position, uint64_t seed,
			struct page_counts *counts)
{
	uint64_t stratum_pages = counts->stride * WINDOW_PAGES;
	uint64_t end = position + (span.end - span.start) / PAGE_BYTES;
	uint64_t shift = span.start / PAGE_BYTES - position;
	for (uint64_t stratum = position / stratum_pages; stratum * stratum_pages < end;
	     stratum++) {
		uint64_t choice = (hash_u64(hash_u64(seed) + stratum) >> 16) % counts->stride;
		uint64_t window = stratum * stratum_pages + choice * WINDOW_PAGES;
		count_run(fd, MAX(window, position) + shift,
			  MIN(window + WINDOW_PAGES, end) + shift, counts);
	}
}

struct page_counts pages_count(int pagemap_fd, const span_list *spans, uint64_t seed)
{
	uint64_t total = 0;
	VEC_EACH(span, spans)
		total += (span->end - span->start) / PAGE_BYTES;
	struct page_counts counts = { .stride = MAX((total + MAX_PAGES - 1) / MAX_PAGES, 1) };
	uint64_t position = 0;
	VEC_EACH(span, spans) {
		if (counts.stride == 1)
			count_run(pagemap_fd, span->start / PAGE_BYTES, span->end / PAGE_BYTES,
				  &counts);
		else
			sample_span(pagemap_fd, *span, position, seed, &counts);
		position += (span->end - span->start) / PAGE_BYTES;
	}
	return counts;
}
