// A claim that is unfinished when the reader reaches it becomes a hole. Its bytes stay its
// writer's: `limit` stops short of them on the next lap, and the reader then moves `head` across
// them itself. Holes are looked at again before each record is handed out.
//
// A signal handler that jumps out of a hook leaves a hole for good, which looks just like that of a
// parked writer. So holes are given up only when they have brought a running program to a halt.
#include "wire/ring_reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "wire/futex.h"
#include "wire/shared_file.h"

#define LONGEST_STALL_NS (200 * NS_PER_MS)
#define LONGEST_STALL_STEP_NS (50 * NS_PER_MS)

enum {
	WORD = sizeof(uint64_t),
	MAX_NEW_HOLES = RING_MAX_HOLES / 2, // The rest are kept for splitting.
	WORTH_REMOVING_BYTES = 64 << 10,
};

int ring_reader_init(struct ring_reader *reader, uint64_t size, int *fd_ret)
{
	size = MIN(MAX(size, RING_MIN_BYTES), RING_MAX_BYTES);
	size = UINT64_C(1) << (63 - __builtin_clzll(size));
	char name[32];
	snprintf(name, sizeof(name), RING_FILE_PREFIX "%d", (int)getpid());
	void *memory;
	int failure = shared_file_create(name, RING_CONTROL_BYTES + size, RING_CONTROL_BYTES + size,
					 F_SEAL_GROW, fd_ret, &memory);
	if (failure)
		return failure;
	*reader = (struct ring_reader){
		.control = memory,
		.words = (_Atomic uint64_t *)((char *)memory + RING_CONTROL_BYTES),
		.size = size,
		.limit = size,
	};
	atomic_store(&reader->control->limit, size);
	atomic_store(&reader->control->wake_at, size / 4);
	atomic_store(&reader->control->open, 1);
	// Makes the first page here, so that the client maps it along with the control block.
	atomic_store(&reader->words[0], 0);
	return 0;
}

void ring_reader_deinit(struct ring_reader *reader)
{
	ring_close(reader);
	// A client that lives on may keep the file for a while.
	if (reader->head >= WORTH_REMOVING_BYTES)
		madvise((void *)reader->words, reader->size, MADV_REMOVE);
	munmap(reader->control, RING_CONTROL_BYTES + reader->size);
}

static _Atomic uint64_t *word_at(const struct ring_reader *reader, uint64_t position)
{
	return &reader->words[(position & (reader->size - 1)) / WORD];
}

// Pairs with the release stores of ring_put() and ring_commit().
static uint64_t load_word(const struct ring_reader *reader, uint64_t position)
{
	return atomic_load_explicit(word_at(reader, position), memory_order_acquire);
}

// Returns the first header in [start, end), or `end`. Zeros before it are claims whose writers have
// stored nothing yet. A writer stores its header before its other words, so a non-zero word is a
// header if all before it are still zero afterwards.
static uint64_t find_header(const struct ring_reader *reader, uint64_t start, uint64_t end)
{
	// Each writer that wakes meanwhile costs a pass. Only a hostile one can cause many.
	for (int pass = 0; pass < RING_MAX_HOLES; pass++) {
		uint64_t found = start;
		while (found < end && !load_word(reader, found))
			found += WORD;
		if (found == end || found == start)
			return found;
		end = found;
	}
	return end;
}

// Copies a finished record out and zeroes its place. The zeros are published by release_room().
static enum ring_status take_record(struct ring_reader *reader, uint64_t position, uint64_t header,
				    union record *record)
{
	_Atomic uint64_t *words = reader->words;
	size_t mask = reader->size / WORD - 1, first = position / WORD;
	size_t count = ring_unpack_header(header).words;
	record->words[0] = header;
	atomic_store_explicit(&words[first & mask], 0, memory_order_relaxed);
	for (size_t i = 1; i < count; i++) {
		_Atomic uint64_t *word = &words[(first + i) & mask];
		record->words[i] = atomic_load_explicit(word, memory_order_relaxed);
		atomic_store_explicit(word, 0, memory_order_relaxed);
	}
	return record_is_valid(record) ? RING_RECORD : RING_CORRUPT;
}

// The bytes of the claim that has this header, or 0 if that cannot be right.
static uint64_t claim_bytes(uint64_t header, uint64_t available)
{
	uint64_t words = ring_unpack_header(header).words;
	return words <= RECORD_MAX_WORDS && words * WORD <= available ? words * WORD : 0;
}

static void remove_hole(struct ring_reader *reader, uint32_t index)
{
	reader->hole_count--;
	memmove(&reader->holes[index], &reader->holes[index + 1],
		(reader->hole_count - index) * sizeof(reader->holes[0]));
}

static bool split_hole(struct ring_reader *reader, uint32_t index, uint64_t position)
{
	if (reader->hole_count == RING_MAX_HOLES)
		return false;
	memmove(&reader->holes[index + 1], &reader->holes[index],
		(reader->hole_count++ - index) * sizeof(reader->holes[0]));
	reader->holes[index].end = reader->holes[index + 1].start = position;
	return true;
}

// Returns the index of a hole that starts with a finished record, or hole_count. A hole of zeros
// may hide several claims, and is split as their headers appear.
static uint32_t find_finished_hole(struct ring_reader *reader)
{
	for (uint32_t index = 0; index < reader->hole_count; index++) {
		struct ring_hole hole = reader->holes[index];
		uint64_t next = find_header(reader, hole.start, hole.end);
		if (next == hole.start) {
			uint64_t header = load_word(reader, hole.start);
			uint64_t bytes = claim_bytes(header, hole.end - hole.start);
			if (!bytes || ring_unpack_header(header).type)
				return index;
			next += bytes;
		}
		if (next < hole.end)
			split_hole(reader, index, next);
	}
	return reader->hole_count;
}

// Any finished hole will do. No hole depends on another: both were claimed before the reader last
// saw the older one unfinished.
static enum ring_status read_hole(struct ring_reader *reader, union record *record)
{
	uint32_t index = find_finished_hole(reader);
	if (index == reader->hole_count)
		return RING_EMPTY;
	struct ring_hole *hole = &reader->holes[index];
	uint64_t position = hole->start, header = load_word(reader, position);
	uint64_t bytes = claim_bytes(header, hole->end - position);
	if (!bytes)
		return RING_CORRUPT;
	hole->start += bytes;
	if (hole->start == hole->end)
		remove_hole(reader, index);
	return take_record(reader, position, header, record);
}

// Writers may go up to one lap past the oldest byte that is unread.
static void release_room(struct ring_reader *reader)
{
	struct ring_control *control = reader->control;
	uint64_t oldest = reader->hole_count ? reader->holes[0].start : reader->position;
	if (oldest + reader->size != reader->limit || reader->released != reader->position) {
		reader->released = reader->position;
		reader->limit = oldest + reader->size;
		atomic_store_explicit(&control->wake_at, reader->position + reader->size / 4,
				      memory_order_relaxed);
		// Publishes the zeros to ring_claim(). Sequentially consistent with the writer's
		// store to room_wanted: either it sees this limit or we see that it waits.
		atomic_store(&control->limit, reader->limit);
	}
	if (atomic_load(&control->room_wanted) && atomic_exchange(&control->room_wanted, 0))
		futex_wake_all(&control->room_wanted);
}

struct gap {
	uint64_t bytes;
	uint32_t holes_before;
};

// The longest stretch of the ring that has no hole. There must be a hole.
static struct gap widest_gap(const struct ring_reader *reader)
{
	const struct ring_hole *holes = reader->holes;
	uint32_t count = reader->hole_count;
	struct gap widest = { holes[0].start + reader->size - holes[count - 1].end, count };
	for (uint32_t i = 1; i < count; i++) {
		if (holes[i].start - holes[i - 1].end > widest.bytes)
			widest = (struct gap){ holes[i].start - holes[i - 1].end, i };
	}
	return widest;
}

// With all else read and writers nearing the oldest hole, claims the next lap's copy of holes on
// their writers' behalf, so that the others can go on in the widest gap.
static void step_over_holes(struct ring_reader *reader, struct gap widest)
{
	uint64_t room = reader->holes[0].start + reader->size - reader->position;
	if (room >= MAX(widest.bytes / 2, ring_max_record_bytes(reader->size)))
		return;
	for (uint32_t left = widest.holes_before; left; left--) {
		struct ring_hole hole = { reader->holes[0].start + reader->size,
					  reader->holes[0].end + reader->size };
		uint64_t head = reader->position;
		if (!atomic_compare_exchange_strong(&reader->control->head, &head, hole.end))
			return;
		remove_hole(reader, 0);
		reader->holes[reader->hole_count++] = hole;
		reader->position = reader->head = hole.end;
	}
}

// Should a writer come back after all, it damages the ring, but not the program.
static void give_up_holes(struct ring_reader *reader)
{
	for (uint32_t i = 0; i < reader->hole_count; i++) {
		for (uint64_t at = reader->holes[i].start; at < reader->holes[i].end; at += WORD)
			atomic_store_explicit(word_at(reader, at), 0, memory_order_relaxed);
	}
	reader->hole_count = 0;
}

// Counts only time in which the program shows life: a stopped one finishes no record either.
static bool has_stalled_for_long(struct ring_reader *reader)
{
	uint64_t activity = atomic_load(&reader->control->wait_slices);
	// With fewer holes all has been read, and it is step_over_holes() that moves the head.
	if (reader->hole_count >= MAX_NEW_HOLES)
		activity += atomic_load(&reader->control->head);
	if (activity == reader->last_activity)
		return false;
	uint64_t now = monotonic_ns();
	reader->stalled_ns += MIN(now - reader->last_activity_ns, LONGEST_STALL_STEP_NS);
	reader->last_activity = activity;
	reader->last_activity_ns = now;
	return reader->stalled_ns >= LONGEST_STALL_NS;
}

static void get_around_holes(struct ring_reader *reader)
{
	struct gap widest = widest_gap(reader);
	bool choked = reader->hole_count >= MAX_NEW_HOLES ||
		      widest.bytes < ring_max_record_bytes(reader->size);
	if (choked && has_stalled_for_long(reader))
		give_up_holes(reader);
	else
		step_over_holes(reader, widest);
}

static bool refresh_head(struct ring_reader *reader)
{
	uint64_t head = atomic_load_explicit(&reader->control->head, memory_order_acquire);
	if (head % WORD || head < reader->position || head > MAX(reader->limit, reader->position))
		return false;
	reader->head = head;
	return true;
}

static enum ring_status read_next(struct ring_reader *reader, union record *record)
{
	for (;;) {
		if (reader->position == reader->head && !refresh_head(reader))
			return RING_CORRUPT;
		uint64_t position = reader->position;
		uint64_t header = position < reader->head ? load_word(reader, position) : 0;
		// After the load above: whatever that record depends on is visible by now.
		if (UNLIKELY(reader->hole_count)) {
			enum ring_status status = read_hole(reader, record);
			if (status != RING_EMPTY)
				return status;
		}
		if (position == reader->head)
			return RING_EMPTY;

		uint64_t end = header ? position + claim_bytes(header, reader->head - position)
				      : find_header(reader, position, reader->head);
		if (header && end == position)
			return RING_CORRUPT;
		if (LIKELY(ring_unpack_header(header).type)) {
			reader->position = end;
			return take_record(reader, position, header, record);
		}
		if (reader->hole_count >= MAX_NEW_HOLES) {
			if (!reader->closed)
				return RING_EMPTY;
			give_up_holes(reader);
		}
		if (end > position)
			reader->holes[reader->hole_count++] = (struct ring_hole){ position, end };
		reader->position = end;
	}
}

enum ring_status ring_read(struct ring_reader *reader, union record *record)
{
	enum ring_status status = read_next(reader, record);
	if (UNLIKELY(status == RING_EMPTY)) {
		if (reader->hole_count)
			get_around_holes(reader);
		release_room(reader);
		return status;
	}
	reader->stalled_ns = 0;
	// After the last record there may be no further call until a writer has found room.
	if (UNLIKELY(reader->position - reader->released >= reader->size / 8 ||
		     reader->position == reader->head))
		release_room(reader);
	return status;
}

uint64_t ring_backlog(const struct ring_reader *reader)
{
	uint64_t head = atomic_load_explicit(&reader->control->head, memory_order_relaxed);
	return MIN(head - reader->position, reader->size);
}

bool ring_answer(struct ring_reader *reader, uint32_t ticket, uint64_t value)
{
	struct ring_reply *reply = ring_reply_for(reader->control, ticket);
	if (!ticket || atomic_load(&reply->state) != ticket)
		return false;
	// A slot's next user takes the value only after its own answer, which this thread gives.
	atomic_store(&reply->value, value);
	if (!atomic_compare_exchange_strong(&reply->state, &ticket, ticket + 1))
		return false;
	futex_wake_all(&reply->state);
	return true;
}

bool ring_is_last_ticket(const struct ring_reader *reader, uint32_t ticket)
{
	return atomic_load(&reader->control->next_ticket) * 2 == ticket + 2;
}

void ring_beat(struct ring_reader *reader)
{
	atomic_fetch_add_explicit(&reader->control->heartbeat, 1, memory_order_relaxed);
}

void ring_close(struct ring_reader *reader)
{
	struct ring_control *control = reader->control;
	reader->closed = true;
	atomic_store(&control->open, 0);
	if (atomic_exchange(&control->room_wanted, 0))
		futex_wake_all(&control->room_wanted);
	// The last slots are in a page that few programs ever cause to be made.
	if (!atomic_load(&control->next_ticket))
		return;
	for (size_t slot = 0; slot < RING_REPLY_SLOTS; slot++) {
		if (atomic_load(&control->replies[slot].state))
			futex_wake_all(&control->replies[slot].state);
	}
}
