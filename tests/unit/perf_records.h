// Builds perf records and rings as the kernel would.
#pragma once

#include "base/alloc.h"
#include "cpu/record.h"
#include "cpu/ring.h"

#include <string.h>

struct built {
	uint64_t words[256];
	size_t count;
};

static inline uint64_t pair(uint32_t first, uint32_t second)
{
	return first | (uint64_t)second << 32;
}

static inline void put(struct built *record, uint64_t word)
{
	record->words[record->count++] = word;
	record->words[0] = (uint32_t)record->words[0] | (uint64_t)record->count * 8
								<< 48; // The size.
}

static inline void put_text(struct built *record, const char *text)
{
	for (size_t at = 0; at <= strlen(text); at += 8) {
		uint64_t word = 0;
		memcpy(&word, text + at, MIN(strlen(text + at), sizeof(word)));
		put(record, word);
	}
}

static inline void put_origin(struct built *record, pid_t pid, uint64_t time)
{
	put(record, pair((uint32_t)pid, (uint32_t)pid));
	put(record, time);
	put(record, 77);
}

static inline struct built record_of(uint32_t type)
{
	struct built record = { 0 };
	put(&record, type);
	return record;
}

static inline struct built bare_sample(pid_t pid, uint64_t time)
{
	struct built record = record_of(PERF_RECORD_SAMPLE);
	put_origin(&record, pid, time);
	return record;
}

static inline struct built comm_record(pid_t pid, uint64_t time, const char *name)
{
	struct built record = record_of(PERF_RECORD_COMM);
	put(&record, pair((uint32_t)pid, (uint32_t)pid));
	put_text(&record, name);
	put_origin(&record, pid, time);
	return record;
}

static inline struct perf_ring ring_of(size_t size, uint32_t cpu)
{
	return (struct perf_ring){ NEW(struct perf_event_mmap_page), xcalloc(1, size), size, -1,
				   cpu };
}

static inline void ring_free(struct perf_ring *ring)
{
	free(ring->control);
	free((void *)ring->data);
}

// Returns false if there is no room.
static inline bool ring_add(const struct perf_ring *ring, struct built record)
{
	uint64_t head = ring->control->data_head;
	uint64_t tail = __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE);
	if (head + record.count * 8 - tail > ring->size)
		return false;
	for (size_t i = 0; i < record.count; i++, head += 8)
		((uint64_t *)ring->data)[head % ring->size / 8] = record.words[i];
	__atomic_store_n(&ring->control->data_head, head, __ATOMIC_RELEASE);
	return true;
}
