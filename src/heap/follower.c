#include "heap/follower.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/thread.h"
#include "image/program.h"

// Long enough for the notice that an exec failed to have been read.
#define SETTLE_NS (250 * NS_PER_MS)
// A program that nothing is known against may only be slow to load.
#define PATIENCE_NS (20 * NS_PER_S)

enum {
	MAX_EXPECTED = 4096,
	ARRIVALS_PER_HALF = 8192,
	MAX_REPORTED = 32,
};

struct awaited {
	struct expectation is;
	uint64_t since_ns;
};

void follower_init(struct follower *follower, struct events *events)
{
	*follower = (struct follower){ .events = events, .lock = PTHREAD_MUTEX_INITIALIZER };
}

static void destroy_awaited(struct awaited *awaited)
{
	free((void *)awaited->is.path);
	free(awaited);
}

static bool forget_locked(struct follower *follower, pid_t pid)
{
	struct awaited *awaited = map_get_pointer(&follower->expected, (uint64_t)pid);
	if (awaited)
		destroy_awaited(awaited);
	return map_remove(&follower->expected, (uint64_t)pid);
}

static bool is_running(pid_t pid)
{
	struct proc_stat stat;
	return !proc_read_stat(pid, &stat) && stat.state != 'Z';
}

static struct error *explain_obstacle(enum process_obstacle obstacle)
{
	switch (obstacle) {
	case OBSTACLE_NO_LIBRARY:
		return error_hint(error_create("it cannot read libcairn.so"),
				  "install cairn where that user, in that root, can read it");
	case OBSTACLE_UNREACHABLE:
		return error_create("cairn's sockets are out of its reach");
	case OBSTACLE_SECCOMP:
		return error_create("a seccomp filter forbids it to connect to cairn");
	case OBSTACLE_NO_DESCRIPTORS:
		return error_hint(error_create("it has too many open files to connect to cairn"),
				  "raise its hard limit, as with ulimit -Hn");
	case OBSTACLE_FOREIGN:
		return error_create("it is built for another processor or C library, or with a "
				    "sanitizer");
	default:
		return NULL;
	}
}

static struct error *examine(const struct expectation *expected, bool running)
{
	if (!expected->may_examine)
		return NULL;
	CLEANUP(program_deinit) struct program program = { .takes_client = true };
	if (running && (expected->path[0] != '/' || !expected->obstacle))
		program_examine_process(expected->engine_pid, &program);
	if (program.takes_client && expected->path[0]) {
		program_deinit(&program);
		program_examine_file(expected->path, &program);
	}
	return program.takes_client ? NULL : program_error(&program);
}

// Why the program will not connect, or NULL while it still may.
static struct error *judge(const struct awaited *awaited, uint64_t age_ns)
{
	const struct expectation *expected = &awaited->is;
	bool running = expected->engine_pid && is_running(expected->engine_pid);
	struct error *cause = examine(expected, running) ?: explain_obstacle(expected->obstacle);
	if (cause)
		return cause;
	if (expected->engine_pid && !running)
		return error_create("it ended without connecting to cairn");
	return age_ns < PATIENCE_NS ? NULL : error_create("it did not load libcairn.so");
}

// A build runs the same program thousands of times, and once is enough to be told.
static bool is_news(struct follower *follower, const char *path)
{
	return follower->reported.count < MAX_REPORTED &&
	       !map_insert(&follower->reported, hash_bytes(path, strlen(path)))->value++;
}

void follower_note_own_malloc(struct follower *follower, pid_t pid, const char *name)
{
	LOCK_SCOPE(&follower->lock);
	if (!is_news(follower, name))
		return;
	struct error *problem =
		error_create("%s (pid %d) has an allocator linked into it, so cairn "
			     "sees only the mappings that it makes",
			     name, pid);
	error_hint(problem, "look at those with: cairn report --heaps mmap");
	error_hint(problem, "to see each block, link the allocator as a shared library");
	events_emit(follower->events, (struct heap_event){ .kind = HEAP_EVENT_WARNING,
							   .pid = pid,
							   .name = name,
							   .problem = problem });
}

static void report(struct follower *follower, const struct expectation *expected,
		   struct error *cause)
{
	if (!is_news(follower, expected->path)) {
		error_destroy(cause);
		return;
	}
	const char *name = path_base_name(expected->path);
	pid_t pid = expected->engine_pid ?: expected->pid;
	error_wrap(cause, "the heap of %s (pid %d) was not profiled", name[0] ? name : "a program",
		   pid);
	if (follower->reported.count == MAX_REPORTED)
		error_hint(cause, "further programs that cannot be followed are not listed");
	events_emit(follower->events, (struct heap_event){ .kind = HEAP_EVENT_NOT_FOLLOWED,
							   .pid = pid,
							   .name = name,
							   .problem = cause });
}

// Judging reads files, so it works on copies and without the lock.
static void judge_all(struct follower *follower, uint64_t min_age_ns)
{
	CLEANUP(drop_vec) VEC(struct awaited) copies = { 0 };
	pthread_mutex_lock(&follower->lock);
	uint64_t now = monotonic_ns();
	MAP_EACH(entry, &follower->expected) {
		struct awaited copy = *(struct awaited *)entry->pointer;
		if (now - copy.since_ns < min_age_ns)
			continue;
		copy.is.path = xstrdup(copy.is.path);
		VEC_PUSH(&copies, copy);
	}
	pthread_mutex_unlock(&follower->lock);
	VEC_EACH(copy, &copies) {
		struct error *cause = judge(copy, now - copy->since_ns);
		LOCK_SCOPE(&follower->lock);
		const struct awaited *current =
			map_get_pointer(&follower->expected, (uint64_t)copy->is.pid);
		if (cause && current && current->since_ns == copy->since_ns) {
			forget_locked(follower, copy->is.pid);
			report(follower, &copy->is, cause);
		} else {
			error_destroy(cause);
		}
		free((void *)copy->is.path);
	}
}

static void check(void *data)
{
	struct follower *follower = data;
	judge_all(follower, SETTLE_NS);
	LOCK_SCOPE(&follower->lock);
	follower->checking = follower->expected.count > 0;
	if (follower->checking)
		loop_timer_start(follower->events->loop, &follower->timer, SETTLE_NS, 0, check,
				 follower);
}

void follower_finish(struct follower *follower)
{
	loop_cancel_posts(follower->events->loop, follower);
	loop_timer_stop(follower->events->loop, &follower->timer);
	judge_all(follower, 0);
	MAP_EACH(entry, &follower->expected)
		destroy_awaited(entry->pointer);
	map_deinit(&follower->expected);
	map_deinit(&follower->arrived[0]);
	map_deinit(&follower->arrived[1]);
	map_deinit(&follower->reported);
}

static bool has_arrived(const struct follower *follower, const struct expectation *expectation)
{
	uint64_t pid = (uint64_t)expectation->pid;
	const struct map_entry *arrival =
		map_find(&follower->arrived[0], pid) ?: map_find(&follower->arrived[1], pid);
	return arrival && arrival->value > expectation->by_program;
}

void follower_expect(struct follower *follower, const struct expectation *expectation)
{
	LOCK_SCOPE(&follower->lock);
	forget_locked(follower, expectation->pid);
	if (has_arrived(follower, expectation) || follower->expected.count == MAX_EXPECTED)
		return;
	struct awaited *awaited = NEW(struct awaited);
	*awaited = (struct awaited){ *expectation, monotonic_ns() };
	awaited->is.path = xstrdup(expectation->path);
	map_insert(&follower->expected, (uint64_t)expectation->pid)->pointer = awaited;
	if (!follower->checking)
		loop_post(follower->events->loop, check, follower);
	follower->checking = true;
}

void follower_cancel(struct follower *follower, pid_t pid)
{
	LOCK_SCOPE(&follower->lock);
	forget_locked(follower, pid);
}

void follower_note_hello(struct follower *follower, pid_t pid, uint64_t program_id)
{
	LOCK_SCOPE(&follower->lock);
	forget_locked(follower, pid);
	if (follower->arrived[0].count == ARRIVALS_PER_HALF) {
		map_deinit(&follower->arrived[1]);
		follower->arrived[1] = follower->arrived[0];
		follower->arrived[0] = (struct map){ 0 };
	}
	map_insert(&follower->arrived[0], (uint64_t)pid)->value = program_id;
}
