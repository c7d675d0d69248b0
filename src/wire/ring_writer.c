#include "wire/ring_writer.h"

#include "wire/futex.h"

enum {
	SLICE_US = 50000,
	TICKET_RETRY_US = 1000
};

void ring_writer_init(struct ring_writer *writer, void *memory, struct doorbell_page *doorbell,
		      const struct wire_config *config)
{
	*writer = (struct ring_writer){
		.control = memory,
		.words = (_Atomic uint64_t *)((char *)memory + RING_CONTROL_BYTES),
		.word_mask = config->ring_bytes / sizeof(uint64_t) - 1,
		.doorbell = doorbell,
		.config = *config,
	};
	if (!config->patience_ms)
		writer->config.patience_ms = WIRE_DEFAULT_PATIENCE_MS;
}

void ring_abandon(const struct ring_writer *writer, enum client_error error)
{
	uint32_t none = CLIENT_OK;
	atomic_compare_exchange_strong(&writer->control->error, &none, error);
	atomic_store(&writer->control->open, 0);
}

void ring_fail(const struct ring_writer *writer, enum client_error error)
{
	if (!ring_is_open(writer))
		return;
	ring_abandon(writer, error);
	doorbell_ring(writer->doorbell);
}

struct wait {
	const struct ring_writer *writer;
	uint64_t timeout_us; // 0 is for ever.
	uint64_t waited_us;
	uint64_t silent_us; // Since the heartbeat last moved.
};

static uint64_t now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

// Short waits must not add up: once the engine has been silent through one, no answer is awaited
// until it stirs.
static bool is_known_silent(const struct ring_writer *writer)
{
	struct ring_control *control = writer->control;
	uint64_t since_us = atomic_load(&control->missed_at_us);
	if (!since_us ||
	    atomic_load(&control->missed_heartbeat) != atomic_load(&control->heartbeat))
		return false;
	if (now_us() - since_us >= (uint64_t)writer->config.patience_ms * 1000)
		ring_fail(writer, CLIENT_ENGINE_SILENT);
	return true;
}

// Sleeps for a slice at most, while `word` holds `expected`. Returns false if the wait is over.
static bool wait_a_while(struct wait *wait, _Atomic uint32_t *word, uint32_t expected,
			 uint64_t slice_us)
{
	const struct ring_writer *writer = wait->writer;
	if (wait->silent_us >= (uint64_t)writer->config.patience_ms * 1000)
		ring_fail(writer, CLIENT_ENGINE_SILENT);
	if (!ring_is_open(writer) || (wait->timeout_us && wait->waited_us >= wait->timeout_us))
		return false;
	if (wait->timeout_us)
		slice_us = MIN(slice_us, wait->timeout_us - wait->waited_us);

	atomic_fetch_add_explicit(&writer->control->wait_slices, 1, memory_order_relaxed);
	uint32_t heartbeat = atomic_load(&writer->control->heartbeat);
	uint64_t start = now_us();
	futex_wait(word, expected, (int64_t)slice_us);
	// Capped, so that time in which both sides were suspended is not held against the engine.
	uint64_t slept = now_us() - start;
	slept = MIN(slept, 2 * slice_us);
	wait->waited_us += slept;
	bool silent = heartbeat == atomic_load(&writer->control->heartbeat);
	wait->silent_us = silent ? wait->silent_us + slept : 0;
	if (wait->timeout_us && wait->silent_us >= wait->timeout_us) {
		atomic_store(&writer->control->missed_at_us, start + slept);
		atomic_store(&writer->control->missed_heartbeat, heartbeat);
	}
	return true;
}

bool ring_wait_for_room(const struct ring_writer *writer, uint64_t words)
{
	struct ring_control *control = writer->control;
	atomic_fetch_add_explicit(&control->full_waits, 1, memory_order_relaxed);
	if (!(writer->config.options & WIRE_BLOCK)) {
		ring_fail(writer, CLIENT_RING_FULL);
		return false;
	}
	struct wait wait = { .writer = writer, .timeout_us = writer->config.block_timeout_us };
	for (;;) {
		// Sequentially consistent: see release_room().
		atomic_store(&control->room_wanted, 1);
		uint64_t head = atomic_load(&control->head);
		if (head + words * sizeof(uint64_t) <= atomic_load(&control->limit))
			break;
		doorbell_ring(writer->doorbell);
		if (!wait_a_while(&wait, &control->room_wanted, 1, SLICE_US)) {
			ring_fail(writer, CLIENT_TIMED_OUT);
			break;
		}
	}
	atomic_fetch_add_explicit(&control->blocked_us, wait.waited_us, memory_order_relaxed);
	return ring_is_open(writer);
}

static uint32_t now_ms(void)
{
	return (uint32_t)(now_us() / 1000);
}

// A signal handler may have jumped out of the wait.
static bool is_deserted(const struct ring_writer *writer, const struct ring_reply *reply)
{
	uint32_t held_at_ms = atomic_load(&reply->held_at_ms);
	return now_ms() - held_at_ms > writer->config.patience_ms;
}

uint32_t ring_take_ticket(const struct ring_writer *writer)
{
	struct ring_control *control = writer->control;
	struct wait wait = { .writer = writer, .timeout_us = writer->config.answer_timeout_us };
	for (unsigned tries = 1;; tries++) {
		uint32_t ticket = atomic_fetch_add(&control->next_ticket, 1) * 2;
		struct ring_reply *reply = ring_reply_for(control, ticket);
		uint32_t state = atomic_load(&reply->state);
		if (ticket &&
		    (!state || (tries > RING_REPLY_SLOTS && is_deserted(writer, reply)))) {
			atomic_store(&reply->held_at_ms, now_ms());
			if (atomic_compare_exchange_strong(&reply->state, &state, ticket))
				return ticket;
		}
		if (tries % RING_REPLY_SLOTS == 0 && tries > RING_REPLY_SLOTS &&
		    !wait_a_while(&wait, &reply->state, state, TICKET_RETRY_US))
			return 0;
	}
}

// Fails if the slot is in another state, as when another thread has taken it for deserted.
static bool free_reply(struct ring_reply *reply, uint32_t state)
{
	return atomic_compare_exchange_strong(&reply->state, &state, 0);
}

void ring_drop_ticket(const struct ring_writer *writer, uint32_t ticket)
{
	if (ticket)
		free_reply(ring_reply_for(writer->control, ticket), ticket);
}

bool ring_await(const struct ring_writer *writer, uint32_t ticket, uint64_t *answer_ret)
{
	struct ring_reply *reply = ring_reply_for(writer->control, ticket);
	struct wait wait = { .writer = writer, .timeout_us = writer->config.answer_timeout_us };
	doorbell_ring(writer->doorbell);
	while (atomic_load(&reply->state) == ticket && !is_known_silent(writer) &&
	       wait_a_while(&wait, &reply->state, ticket, SLICE_US))
		atomic_store(&reply->held_at_ms, now_ms());
	// If this withdraws the ticket, ring_answer() will know that the thread has moved on.
	if (free_reply(reply, ticket))
		return false;
	uint64_t answer = atomic_load(&reply->value);
	if (!free_reply(reply, ticket + 1))
		return false;
	*answer_ret = answer;
	return true;
}
