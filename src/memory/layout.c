#include "memory/layout.h"

#include <string.h>
#include <unistd.h>

#define MAX_ADDRESS (UINT64_C(1) << 57)
#define MAX_PROBES 4096
// The kernel joins neighbouring mappings, so one of glibc's blocks may follow a few other pages.
#define MAX_PAGES_BEFORE_BLOCK 32
// After this many of glibc's blocks in a row, the rest of the mapping is taken to be more of them.
#define CONVINCING_BLOCKS 64
#define ARENA_BYTES (64 * MIB)
#define CHUNK_IS_MAPPED 2

struct mapping {
	uint64_t start, end;
	bool accessible, writable, shared;
	const char *name; // Up to the end of the line.
	size_t name_length;
};

struct scan {
	const struct layout_input *input;
	struct layout *layout;
	struct mapping previous;
	unsigned probes;
};

static const char *skip_field(const char *text)
{
	text += strcspn(text, " \n");
	return text + strspn(text, " ");
}

static bool parse_mapping(const char *line, struct mapping *mapping)
{
	char *at;
	mapping->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, &at, 16);
	if (*at++ != ' ' || strcspn(at, " \n") != 4)
		return false;
	mapping->accessible = strncmp(at, "---", 3) != 0;
	mapping->writable = at[1] == 'w';
	mapping->shared = at[3] == 's';
	mapping->name = skip_field(skip_field(skip_field(skip_field(at))));
	mapping->name_length = strcspn(mapping->name, "\n");
	return mapping->start < mapping->end && mapping->end <= MAX_ADDRESS &&
	       (mapping->start | mapping->end) % PAGE_BYTES == 0;
}

static bool name_starts(const struct mapping *mapping, const char *text)
{
	return strncmp(mapping->name, text, strlen(text)) == 0;
}

static bool is_file(const struct mapping *mapping)
{
	return mapping->name_length && mapping->name[0] == '/';
}

static bool is_client_library(const struct mapping *mapping)
{
	return memmem(mapping->name, mapping->name_length, "libcairn.so", strlen("libcairn.so"));
}

static void add(struct scan *scan, enum area area, uint64_t start, uint64_t end)
{
	span_list *spans = &scan->layout->areas[area];
	if (spans->count && VEC_LAST(spans).end == start)
		VEC_LAST(spans).end = end;
	else if (start < end)
		VEC_PUSH(spans, (struct span){ start, end });
}

// Reads only from a resident page, so as not to bring one in.
static bool probe(struct scan *scan, uint64_t page, uint64_t *words, size_t size)
{
	if (scan->input->mem_fd < 0 || scan->probes >= MAX_PROBES)
		return false;
	scan->probes++;
	return page_is_resident(scan->input->pagemap_fd, page) &&
	       pread(scan->input->mem_fd, words, size, (off_t)page) == (ssize_t)size;
}

// The size of the glibc arena or large block that starts at address, or 0.
static uint64_t allocator_size_at(struct scan *scan, uint64_t address, uint64_t end)
{
	uint64_t words[4];
	if (!probe(scan, address, words, sizeof(words)))
		return 0;
	uint64_t size = 0;
	if (words[0] == 0 && words[1] % PAGE_BYTES == CHUNK_IS_MAPPED)
		size = words[1] - CHUNK_IS_MAPPED; // A chunk: prev_size, size and flags.
	else if (address % ARENA_BYTES == 0 && words[0] % ARENA_BYTES < PAGE_BYTES && words[0] &&
		 words[2] <= words[3] && words[3] <= ARENA_BYTES && words[3] % PAGE_BYTES == 0)
		size = words[3]; // A heap_info: arena, previous heap, size, accessible size.
	// A block may have grown since the list of mappings was read.
	return size <= MAX_ADDRESS ? MIN(size, end - address) : 0;
}

// A thread's control block, which points to itself twice, is in the last page of its stack.
static bool is_stack_end(struct scan *scan, uint64_t end)
{
	uint64_t page = end - PAGE_BYTES;
	uint64_t words[PAGE_BYTES / sizeof(uint64_t)];
	if (!probe(scan, page, words, sizeof(words)))
		return false;
	for (size_t i = 0; i + 2 < ARRAY_SIZE(words); i++)
		if (words[i] == page + i * sizeof(uint64_t) && words[i + 2] == words[i])
			return true;
	return false;
}

// Where the thread stack that starts at `start`, above a guard, ends; `start` if it is none.
static uint64_t find_stack_end(struct scan *scan, uint64_t start, uint64_t end)
{
	// Older kernels join a stack with the mapping above it, so the usual sizes come first.
	const uint64_t ends[] = { start + 8 * MIB, start + 2 * MIB, end };
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		if (ends[i] <= end && is_stack_end(scan, ends[i]))
			return ends[i];
	return scan->probes >= MAX_PROBES ? end : start;
}

// What comes before the first of glibc's blocks belongs to `lead_area`.
static void add_unowned(struct scan *scan, enum area lead_area, uint64_t start, uint64_t end)
{
	unsigned blocks = 0;
	for (uint64_t at = start; at < end && at - start < MAX_PAGES_BEFORE_BLOCK * PAGE_BYTES;) {
		uint64_t size = allocator_size_at(scan, at, end);
		if (!size) {
			at += PAGE_BYTES;
			continue;
		}
		add(scan, lead_area, start, at);
		lead_area = AREA_UNKNOWN;
		start = ++blocks < CONVINCING_BLOCKS ? at + size : end;
		add(scan, AREA_ALLOCATOR, at, start);
		at = start;
	}
	add(scan, lead_area, start, end);
}

static void add_anonymous(struct scan *scan, const struct mapping *mapping, uint64_t start,
			  uint64_t end)
{
	const struct mapping *previous = &scan->previous;
	bool adjoins = previous->end == start;
	if (name_starts(mapping, "[heap]"))
		add(scan, AREA_ALLOCATOR, start, end);
	else if (name_starts(mapping, "[stack]"))
		add(scan, AREA_STACKS, start, end);
	else if (mapping->name_length && !name_starts(mapping, "[anon"))
		return;
	else if (adjoins && is_file(previous) && previous->writable && !previous->shared)
		add_unowned(scan, is_client_library(previous) ? AREA_CAIRN : AREA_GLOBALS, start,
			    end);
	else {
		bool is_guarded = adjoins && !previous->accessible;
		uint64_t stack_end = is_guarded ? find_stack_end(scan, start, end) : start;
		add(scan, AREA_STACKS, start, stack_end);
		add_unowned(scan, AREA_UNKNOWN, stack_end, end);
	}
}

static void add_by_owner(struct scan *scan, const struct mapping *mapping)
{
	static const enum area areas[] = {
		[MEMORY_OWNER_PROGRAM] = AREA_MAPPINGS,
		[MEMORY_OWNER_ALLOCATOR] = AREA_ALLOCATOR,
		[MEMORY_OWNER_CAIRN] = AREA_CAIRN,
	};
	for (uint64_t start = mapping->start, end; start < mapping->end; start = end) {
		enum memory_owner owner = owner_map_find(scan->input->owners, start, &end);
		end = align_up(MIN(end, mapping->end), PAGE_BYTES);
		if (owner == MEMORY_OWNER_PROGRAM)
			scan->layout->mappings_reserved += end - start;
		if (!mapping->accessible)
			continue;
		if (owner != MEMORY_OWNER_NONE)
			add(scan, areas[owner], start, end);
		else if (!mapping->shared)
			add_anonymous(scan, mapping, start, end);
	}
}

// The loader makes relocated data read-only. It lies just below the file's writable data.
static void add_data(struct scan *scan, const struct mapping *mapping)
{
	const struct mapping *previous = &scan->previous;
	bool follows_relocated = previous->end == mapping->start && previous->accessible &&
				 !previous->writable &&
				 previous->name_length == mapping->name_length &&
				 memcmp(previous->name, mapping->name, mapping->name_length) == 0;
	add(scan, AREA_GLOBALS, follows_relocated ? previous->start : mapping->start, mapping->end);
}

static void add_mapping(struct scan *scan, const struct mapping *mapping)
{
	if (is_client_library(mapping))
		add(scan, name_starts(mapping, "/memfd:") ? AREA_CAIRN : AREA_CAIRN_CODE,
		    mapping->start, mapping->end);
	else if (name_starts(mapping, "/memfd:cairn"))
		add(scan, AREA_CAIRN, mapping->start, mapping->end);
	else if (!is_file(mapping) || name_starts(mapping, "/dev/zero"))
		add_by_owner(scan, mapping);
	else if (mapping->writable && !mapping->shared)
		add_data(scan, mapping);
}

void layout_init(struct layout *layout, const struct layout_input *input)
{
	*layout = (struct layout){ 0 };
	struct scan scan = { .input = input, .layout = layout, .previous.name = "" };
	for (const char *line = input->maps; *line; line += *line == '\n') {
		struct mapping mapping;
		if (*line != '\n' && parse_mapping(line, &mapping) &&
		    mapping.start >= scan.previous.end) {
			add_mapping(&scan, &mapping);
			scan.previous = mapping;
		}
		line += strcspn(line, "\n");
	}
}

void layout_deinit(struct layout *layout)
{
	for (size_t i = 0; i < AREA_COUNT; i++)
		VEC_FREE(&layout->areas[i]);
}
