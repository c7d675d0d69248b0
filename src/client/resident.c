// What the engine needs from inside the process to explain its resident memory: the allocator's
// own figures, and a moment to take a last look before the process is gone.
#include <malloc.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "client/foreign.h"
#include "client/sandbox.h"
#include "client/session.h"
#include "wire/futex.h"

// A process that has run for less has not had the time to grow, and is not kept waiting.
#define WORTH_A_LAST_LOOK_NS (6 * NS_PER_MS)
// On a busy machine, one younger than this may have spent its life waiting for a processor.
#define SURELY_WORTH_A_LOOK_NS (100 * NS_PER_MS)

// Together under the ten seconds that container runtimes allow for a stop.
#define ENGINE_END_POLL_US 2000
#define ENGINE_END_POLLS 4000

static _Atomic uint64_t started_ns;

static void read_jemalloc(int (*control)(const char *, void *, size_t *, void *, size_t),
			  struct record_allocator *record)
{
	uint64_t epoch = 1;
	size_t size = sizeof(uint64_t);
	control("epoch", NULL, NULL, &epoch, size); // Brings the figures up to date.
	control("stats.allocated", &record->in_use_bytes, &size, NULL, 0);
	control("stats.resident", &record->resident_bytes, &size, NULL, 0);
}

static void read_foreign(const struct loaded_object *allocator, struct record_allocator *record)
{
	void *jemalloc = loaded_object_function(allocator, "mallctl");
	int (*tcmalloc)(const char *, size_t *) =
		loaded_object_function(allocator, "MallocExtension_GetNumericProperty");
	void (*mimalloc)(size_t *, size_t *, size_t *, size_t *, size_t *, size_t * committed,
			 size_t *, size_t *) = loaded_object_function(allocator, "mi_process_info");
	if (jemalloc) {
		read_jemalloc(jemalloc, record);
	} else if (tcmalloc) {
		tcmalloc("generic.current_allocated_bytes", &record->in_use_bytes);
		tcmalloc("generic.total_physical_bytes", &record->resident_bytes);
	} else if (mimalloc) {
		mimalloc(NULL, NULL, NULL, NULL, NULL, &record->resident_bytes, NULL, NULL);
	}
}

static void send_allocator_figures(struct session *session)
{
	struct record_allocator record = { .header.type = RECORD_ALLOCATOR };
	const struct loaded_object *allocator = foreign_allocator();
	if (allocator) {
		read_foreign(allocator, &record);
	} else {
		struct mallinfo2 figures = mallinfo2();
		record.in_use_bytes = figures.uordblks + figures.hblkhd;
	}
	session_send(session, &record, sizeof(record));
}

static void serve_request(struct session *session, uint32_t requests)
{
	if (requests & WIRE_REQUEST_ALLOCATOR)
		send_allocator_figures(session);
}

static void start(struct session *session, enum hello_reason reason)
{
	started_ns = monotonic_ns();
	// After a fork the allocator's own handler may not have released its locks yet.
	if (foreign_allocator() && (reason == HELLO_WOKEN || reason == HELLO_ATTACHED))
		send_allocator_figures(session);
}

CLIENT_EXTENSION(resident_memory) = { .start = start, .request = serve_request };

static bool is_worth_a_last_look(void)
{
	uint64_t age_ns = monotonic_ns() - started_ns;
	return age_ns >= WORTH_A_LAST_LOOK_NS &&
	       (age_ns >= SURELY_WORTH_A_LOOK_NS || !sandbox_allows(SYS_clock_gettime) ||
		clock_ns(CLOCK_PROCESS_CPUTIME_ID) >= WORTH_A_LAST_LOOK_NS);
}

// Returns the engine's pid if this process is to wait for its end.
static pid_t ask_for_last_look(struct session *session)
{
	struct record_name record = { .header.type = RECORD_EXIT };
	uint64_t answer;
	bool answered = session_ask(session, &record, sizeof(record), &record.ticket, &answer);
	return answered ? (pid_t)answer : 0;
}

// Under --exec the engine is a child of pid 1. One that is stopped is not waited for.
static void let_the_engine_finish(int status, void *data)
{
	(void)status;
	(void)data;
	struct session *session = client_current_session();
	pid_t engine = session && sandbox_allows(SYS_wait4) ? ask_for_last_look(session) : 0;
	_Atomic uint32_t never_woken = 0;
	for (int polls = 0; engine && polls < ENGINE_END_POLLS; polls++) {
		if (RAW_SYSCALL(SYS_wait4, engine, NULL, WNOHANG | WUNTRACED | __WALL, NULL))
			return;
		futex_wait(&never_woken, 0, ENGINE_END_POLL_US);
	}
}

__attribute__((destructor)) static void wait_for_last_look(void)
{
	struct session *session = client_current_session();
	// A handler that is added now runs after all other libraries' destructors.
	if (session && session->pid == 1)
		on_exit(let_the_engine_finish, NULL);
	else if (session && is_worth_a_last_look())
		ask_for_last_look(session);
}
