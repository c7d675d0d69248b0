// Both sides of a ring in one process. They use one mapping, so that ThreadSanitizer sees one
// memory.
#pragma once

#include <stdlib.h>
#include <unistd.h>

#include "wire/ring_reader.h"
#include "wire/ring_writer.h"

struct test_ring {
	struct ring_reader reader;
	struct ring_writer writer;
	struct doorbell bell;
	union record record;
};

static inline struct test_ring *test_ring_create(struct wire_config config)
{
	struct test_ring *ring = calloc(1, sizeof(*ring));
	int fd;
	if (!ring || ring_reader_init(&ring->reader, config.ring_bytes, &fd) ||
	    doorbell_init(&ring->bell))
		abort();
	close(fd);
	config.ring_bytes = ring->reader.size;
	ring_writer_init(&ring->writer, ring->reader.control, ring->bell.page, &config);
	return ring;
}

static inline void test_ring_destroy(struct test_ring *ring)
{
	ring_reader_deinit(&ring->reader);
	doorbell_deinit(&ring->bell);
	free(ring);
}

// A test record is an ALLOC whose frames all follow from its address.
enum {
	TEST_RECORD_WORDS = 6
};

static inline void test_ring_finish(struct ring_claim *claim, uint64_t value, uint16_t frames)
{
	const uint64_t fields[] = { value, 0, 0, 0 };
	ring_put_words(claim, fields, ARRAY_SIZE(fields));
	ring_put_words(claim, &(struct wire_stack){ .frame_count = frames }, 1);
	for (uint16_t i = 0; i < frames; i++)
		ring_put(claim, value * i);
	ring_commit(claim, ring_pack_header((struct record_header){
				   .words = TEST_RECORD_WORDS + frames, .type = RECORD_ALLOC }));
}

static inline bool test_ring_write(struct test_ring *ring, uint64_t value, uint16_t frames)
{
	struct ring_claim claim;
	if (!ring_claim(&ring->writer, TEST_RECORD_WORDS + frames, &claim))
		return false;
	test_ring_finish(&claim, value, frames);
	return true;
}

static inline bool test_record_is_intact(const union record *record)
{
	const struct wire_stack *stack = record_stack(record);
	for (uint16_t i = 0; i < stack->frame_count; i++) {
		if (stack->frames[i] != record->alloc.address * i)
			return false;
	}
	return true;
}
