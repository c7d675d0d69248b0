#include "client/session.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "arch/syscall.h"
#include "client/own_memory.h"
#include "client/sandbox.h"
#include "client/threads.h"
#include "wire/rule_table.h"

// A mapping often ends where a page table does, and the ring's control block would then be cut off
// from its first records.
#define END_GAP_BYTES (32 * KIB)

static struct session places[4];
static uint32_t last_generation;

static uint64_t now_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

// A limit on address space is the program's. The engine unwinds frames whose rules are left out.
static size_t rule_bytes_to_map(void)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	if (sandbox_allows(SYS_prlimit64))
		RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_AS, NULL, &limit);
	size_t share = MIN(limit.rlim_cur / 64, RULE_TABLE_BYTES);
	return align_up(MAX(share, RULE_TABLE_LEAST_MAPPED), PAGE_BYTES);
}

// The small and busy parts are next to each other, so that they share page tables.
struct session *session_map(const struct wire_config *config, const struct wire_welcome_fds *fds)
{
	if (!is_power_of_two(config->ring_bytes) || config->ring_bytes < RING_MIN_BYTES ||
	    config->ring_bytes > RING_MAX_BYTES)
		return NULL;
	size_t rule_bytes = rule_bytes_to_map(), tables_at = rule_bytes;
	size_t doorbell_at = tables_at + align_up(sizeof(struct session_tables), PAGE_BYTES);
	size_t ring_at = doorbell_at + DOORBELL_BYTES;
	size_t size = ring_at + RING_CONTROL_BYTES + config->ring_bytes;

	struct session *session = &places[++last_generation % ARRAY_SIZE(places)];
	if (session->memory_bytes < size) {
		char *memory = client_map(size + END_GAP_BYTES);
		if (!memory)
			return NULL;
		session->memory = memory;
		session->memory_bytes = size;
	} else {
		session_unmap(session); // A thread of its last user may have written to the tables.
	}
	char *memory = session->memory;
	if (!own_memory_share(memory, rule_bytes, PROT_READ, fds->rules) ||
	    !own_memory_share(memory + doorbell_at, DOORBELL_BYTES, PROT_READ | PROT_WRITE,
			      fds->doorbell) ||
	    !own_memory_share(memory + ring_at, size - ring_at, PROT_READ | PROT_WRITE,
			      fds->ring)) {
		session_unmap(session);
		return NULL;
	}
	session->rules = memory;
	session->rule_bytes = rule_bytes;
	session->tables = (void *)(memory + tables_at);
	ring_writer_init(&session->ring, memory + ring_at, (void *)(memory + doorbell_at), config);
	session->generation = last_generation;
	session->uncached_steps = 0;
	session->sent_stack_mask = FIRST_SENT_STACK_SLOTS - 1;
	size_t frame_bytes = ring_max_record_bytes(config->ring_bytes) -
			     sizeof(struct record_alloc) - sizeof(struct wire_stack) -
			     sizeof(struct regs);
	session->max_frames = (uint32_t)MIN(frame_bytes / sizeof(uint64_t), WIRE_MAX_FRAMES);
	session->pid = (int32_t)RAW_SYSCALL(SYS_getpid);
	session->seed = now_ns(CLOCK_MONOTONIC) ^ (uint64_t)memory << 20;
	return session;
}

void session_unmap(struct session *session)
{
	own_memory_zero(session->memory, session->memory_bytes);
}

const struct wire_config *session_config(const struct session *session)
{
	return &session->ring.config;
}

uint64_t session_interval(const struct session *session, unsigned heap)
{
	if (heap >= WIRE_MAX_HEAPS)
		return 0;
	return atomic_load_explicit(&session->ring.control->intervals[heap], memory_order_relaxed);
}

void session_meet_thread(struct session *session)
{
	this_thread.tid = thread_own_id();
	this_thread.generation = session->generation;
	this_thread.interval = this_thread.last_block = 0;
	// The time tells apart threads that get the same id.
	this_thread.random =
		(session->seed + now_ns(CLOCK_MONOTONIC)) * UINT64_C(0xd1342543de82ef95) +
		((uint64_t)this_thread.tid << 40);
	thread_announce_self(session);
}

// Claims room for the record and `extra_words` more, and puts all but its header.
static bool begin_record(struct session *session, const void *record, size_t size,
			 size_t extra_words, struct ring_claim *claim, uint64_t *header_ret)
{
	struct record_header header;
	memcpy(&header, record, sizeof(header));
	size_t words = size / sizeof(uint64_t);
	header.words = (uint16_t)(words + extra_words);
	if (!header.tid)
		header.tid = session_thread_id(session);
	*header_ret = ring_pack_header(header);
	if (!ring_claim(&session->ring, words + extra_words, claim))
		return false;
	ring_put_words(claim, (const char *)record + sizeof(header), words - 1);
	return true;
}

bool session_send(struct session *session, const void *record, size_t size)
{
	struct ring_claim claim;
	uint64_t header;
	if (!begin_record(session, record, size, 0, &claim, &header))
		return false;
	ring_commit(&claim, header);
	return true;
}

bool session_send_with_path(struct session *session, const void *record, size_t size,
			    const char *path)
{
	size_t length = strnlen(path, WIRE_PATH_BYTES) % WIRE_PATH_BYTES;
	size_t whole_words = length / sizeof(uint64_t);
	struct ring_claim claim;
	uint64_t header, last_word = 0;
	if (!begin_record(session, record, size, whole_words + 1, &claim, &header))
		return false;
	ring_put_words(&claim, path, whole_words);
	memcpy(&last_word, path + whole_words * sizeof(uint64_t), length % sizeof(uint64_t));
	ring_put(&claim, last_word);
	ring_commit(&claim, header);
	return true;
}

bool session_ask(struct session *session, const void *record, size_t size, uint32_t *ticket,
		 uint64_t *answer_ret)
{
	uint64_t unwanted;
	*ticket = ring_take_ticket(&session->ring);
	if (*ticket && session_send(session, record, size))
		return ring_await(&session->ring, *ticket, answer_ret ? answer_ret : &unwanted);
	ring_drop_ticket(&session->ring, *ticket);
	return false;
}

void session_send_time(struct session *session)
{
	struct record_time record = { { .type = RECORD_TIME }, now_ns(CLOCK_MONOTONIC_COARSE) };
	session_send(session, &record, sizeof(record));
}
