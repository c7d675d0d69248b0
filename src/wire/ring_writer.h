// The client's side of a ring. Any number of threads and signal handlers may write at once.
// Nothing here locks, allocates or sets errno.
#pragma once

#include "arch/cache.h"
#include "base/macros.h"
#include "wire/handshake.h"
#include "wire/ring.h"

enum {
	RING_PREFETCH_WORDS = 32
};

struct ring_writer {
	struct ring_control *control;
	_Atomic uint64_t *words;
	uint64_t word_mask;
	struct doorbell_page *doorbell;
	struct wire_config config;
};

// `memory` maps the ring's file.
void ring_writer_init(struct ring_writer *writer, void *memory, struct doorbell_page *doorbell,
		      const struct wire_config *config);

// A claimed range, being filled. It is a copy of what that needs, to stay in registers.
struct ring_claim {
	_Atomic uint64_t *words;
	uint64_t word_mask;
	uint64_t first, next; // Positions, in words.
};

// Call it some time before a claim, for which other threads would otherwise keep this one waiting.
static inline void ring_prepare_claim(const struct ring_writer *writer)
{
	prefetch_to_write(&writer->control->head);
}

// Claims room for `words` words, with the header, if there is any now.
static inline bool ring_try_claim(const struct ring_writer *writer, uint64_t words,
				  struct ring_claim *claim)
{
	struct ring_control *control = writer->control;
	uint64_t start = atomic_load_explicit(&control->head, memory_order_relaxed), end;
	do {
		end = start + words * sizeof(uint64_t);
		// Pairs with the store in release_room(), or the reader's zeros could land on top
		// of this record.
		if (UNLIKELY(end > atomic_load_explicit(&control->limit, memory_order_acquire)))
			return false;
		// Acquire and release: a reader that sees this claim also sees every record that
		// this thread finished before it.
	} while (UNLIKELY(!atomic_compare_exchange_weak_explicit(
		&control->head, &start, end, memory_order_acq_rel, memory_order_relaxed)));

	uint64_t first = start / sizeof(uint64_t);
	*claim = (struct ring_claim){ writer->words, writer->word_mask, first, first + 1 };
	atomic_store_explicit(&claim->words[first & claim->word_mask],
			      ring_pack_header((struct record_header){ .words = (uint16_t)words }),
			      memory_order_release);
	// The reader was the last to write there.
	prefetch_to_write(&claim->words[(first + RING_PREFETCH_WORDS) & claim->word_mask]);
	uint64_t wake_at = atomic_load_explicit(&control->wake_at, memory_order_relaxed);
	if (UNLIKELY(wake_at - start < end - start))
		doorbell_ring(writer->doorbell);
	return true;
}

// Waits, as the config allows, until there may be room. Returns false if the ring is closed, which
// it is from now on if the wait has failed.
bool ring_wait_for_room(const struct ring_writer *writer, uint64_t words);

static inline bool ring_claim(const struct ring_writer *writer, uint64_t words,
			      struct ring_claim *claim)
{
	while (UNLIKELY(!ring_try_claim(writer, words, claim))) {
		if (!ring_wait_for_room(writer, words))
			return false;
	}
	return true;
}

// Release: a reader that sees this word sees the header too, and so cannot take it for one.
static inline void ring_put(struct ring_claim *claim, uint64_t word)
{
	atomic_store_explicit(&claim->words[claim->next++ & claim->word_mask], word,
			      memory_order_release);
}

static inline void ring_put_words(struct ring_claim *claim, const void *data, size_t count)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		uint64_t word;
		__builtin_memcpy(&word, (const char *)data + i * sizeof(word), sizeof(word));
		ring_put(claim, word);
	}
}

// Call it once every claimed word has been put. Pairs with load_word() in the reader.
static inline void ring_commit(const struct ring_claim *claim, uint64_t header)
{
	atomic_store_explicit(&claim->words[claim->first & claim->word_mask], header,
			      memory_order_release);
}

static inline bool ring_is_open(const struct ring_writer *writer)
{
	return atomic_load_explicit(&writer->control->open, memory_order_relaxed);
}

static inline uint64_t ring_free_bytes(const struct ring_writer *writer)
{
	uint64_t head = atomic_load_explicit(&writer->control->head, memory_order_relaxed);
	uint64_t limit = atomic_load_explicit(&writer->control->limit, memory_order_relaxed);
	return limit > head ? limit - head : 0;
}

// Closes the ring and tells the engine why.
void ring_fail(const struct ring_writer *writer, enum client_error error);
// The same with no system call. The engine notices on its next tick.
void ring_abandon(const struct ring_writer *writer, enum client_error error);

// Returns a ticket to put in a record, or 0 if none came free in time.
uint32_t ring_take_ticket(const struct ring_writer *writer);
// Gives back a ticket whose record could not be written.
void ring_drop_ticket(const struct ring_writer *writer, uint32_t ticket);
// Wakes the engine and waits for its answer. Either way the ticket is spent.
bool ring_await(const struct ring_writer *writer, uint32_t ticket, uint64_t *answer_ret);
