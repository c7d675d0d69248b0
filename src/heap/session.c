#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "heap/dump_writer.h"
#include "heap/gate.h"
#include "heap/profile.h"
#include "heap/worker.h"

#include <inttypes.h>
#include <unistd.h>

#define GUARDRAIL_PERIOD_NS (500 * NS_PER_MS)
#define FIRST_AUTOMATIC_PERIOD_NS NS_PER_S
#define LAST_AUTOMATIC_PERIOD_NS (60 * NS_PER_S)

enum {
	AUTOMATIC_DUMPS_PER_AGE = 60 // A period is about this share of the recording so far.
};

static void warn(struct heap_session *session, enum heap_event_kind kind, struct error *problem)
{
	if (problem)
		events_emit(&session->events,
			    (struct heap_event){ .kind = kind, .problem = problem });
}

static void request_dumps(struct heap_session *session, HeapDetail__Reason reason, const char *name)
{
	LOCK_SCOPE(&session->service->lock);
	if (session->profile_count && !session->closed)
		VEC_EACH(worker, &session->service->workers)
			worker_dump_session(*worker, session, reason, name);
}

static void on_dump_timer(void *data)
{
	struct heap_session *session = data;
	request_dumps(session, HEAP_DETAIL__REASON__TIMER, NULL);
	if (session->config->dump_interval_ms)
		return;
	uint64_t period_ns = (monotonic_ns() - session->start_ns) / AUTOMATIC_DUMPS_PER_AGE;
	period_ns = MIN(MAX(period_ns, FIRST_AUTOMATIC_PERIOD_NS), LAST_AUTOMATIC_PERIOD_NS);
	loop_timer_start(session->service->loop, &session->dump_timer, period_ns, 0, on_dump_timer,
			 session);
}

static void close_session(struct heap_session *session, enum heap_end end)
{
	if (session->closed)
		return;
	session->closed = true;
	loop_timer_stop(session->service->loop, &session->dump_timer);
	loop_timer_stop(session->service->loop, &session->guardrail_timer);
	service_close_session(session->service, session, end);
}

static struct error *check_guardrails(const struct heap_session *session)
{
	const struct heap_config *config = session->config;
	uint64_t memory = config->max_heapprofd_memory_kb ? proc_anonymous_bytes(getpid()) : 0;
	if (memory > config->max_heapprofd_memory_kb * KIB)
		return error_create("cairn is using %s, more than max_heapprofd_memory_kb: %u",
				    format_size(memory).text, config->max_heapprofd_memory_kb);
	uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - session->start_cpu_ns;
	if (config->max_heapprofd_cpu_secs && cpu_ns / NS_PER_S >= config->max_heapprofd_cpu_secs)
		return error_create("cairn has used %s of CPU time, more than "
				    "max_heapprofd_cpu_secs: %" PRIu64,
				    format_duration(cpu_ns).text, config->max_heapprofd_cpu_secs);
	return NULL;
}

static void on_guardrail_timer(void *data)
{
	struct heap_session *session = data;
	struct error *excess = check_guardrails(session);
	if (!excess)
		return;
	close_session(session, HEAP_END_GUARDRAIL);
	warn(session, HEAP_EVENT_GUARDRAIL,
	     error_wrap(excess, "the heap profiles have ended (hit_guardrail)"));
}

static void start_timers(struct heap_session *session)
{
	const struct heap_config *config = session->config;
	struct loop *loop = session->service->loop;
	session->start_ns = monotonic_ns();
	uint64_t period_ns = config->dump_interval_ms * NS_PER_MS;
	uint64_t phase_ns = config->dump_phase_ms * NS_PER_MS;
	if (period_ns)
		loop_timer_start(loop, &session->dump_timer, phase_ns ?: period_ns, period_ns,
				 on_dump_timer, session);
	else if (config->automatic_dumps)
		loop_timer_start(loop, &session->dump_timer, FIRST_AUTOMATIC_PERIOD_NS, 0,
				 on_dump_timer, session);
	if (!config->max_heapprofd_memory_kb && !config->max_heapprofd_cpu_secs)
		return;
	session->start_cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	loop_timer_start(loop, &session->guardrail_timer, GUARDRAIL_PERIOD_NS, GUARDRAIL_PERIOD_NS,
			 on_guardrail_timer, session);
}

// A client that is recording says hello to nobody else, so those have to be looked for.
static void reject_taken_targets(struct heap_session *session)
{
	const struct heap_config *config = session->config;
	CLEANUP(drop_vec) pid_list pids = { 0 };
	if (config->all || config->names.count || config->process_cmdline.count)
		proc_list_processes(&pids);
	else
		for (size_t i = 0; i < config->pid_count; i++)
			VEC_PUSH(&pids, config->pids[i]);
	VEC_EACH(pid, &pids)
		if (*pid > 0)
			admission_reject_if_taken(session, *pid);
}

struct error *heap_session_start(struct heap_service *service, const struct heap_config *config,
				 struct heap_output output, struct heap_observer observer,
				 struct heap_session **ret)
{
	struct dump_writer *writer = NULL;
	struct error *err = heap_config_check(config)
				    ?: dump_writer_start(&output, config->dump_at_max, &writer);
	if (err)
		return err;
	struct heap_session *session = NEW(struct heap_session);
	*session = (struct heap_session){ .service = service,
					  .config = heap_config_clone(config),
					  .output = output,
					  .cookie = random_secret(),
					  .block_seed = random_secret(),
					  .writer = writer };
	events_init(&session->events, service->loop, observer);
	follower_init(&session->follower, &session->events);
	targets_init(&session->targets, session->config);
	service_add_session(service, session);
	reject_taken_targets(session);
	warn(session, HEAP_EVENT_WARNING, service_publish_targets(service));
	start_timers(session);
	*ret = session;
	return NULL;
}

static void list_pid(struct heap_session *session, pid_t pid)
{
	LOCK_SCOPE(&session->service->lock);
	targets_add_pid(&session->targets, pid);
}

void heap_session_add_pid(struct heap_session *session, pid_t pid)
{
	if (session->closed)
		return;
	list_pid(session, pid);
	admission_reject_if_taken(session, pid);
	warn(session, HEAP_EVENT_WARNING, service_publish_targets(session->service));
}

void heap_session_adopt(void *context, int socket, pid_t pid, uid_t uid, gid_t gid)
{
	struct heap_session *session = context;
	list_pid(session, pid);
	struct gate *gate;
	struct error *err = service_get_gate(session->service, &gate);
	if (err)
		close(socket);
	else
		gate_adopt(gate, socket,
			   (struct peer){ pid, uid, gid, .adopted_by = session->cookie });
	warn(session, HEAP_EVENT_WARNING, err);
}

void heap_session_dump(struct heap_session *session, const char *name)
{
	request_dumps(session, HEAP_DETAIL__REASON__REQUEST, name);
}

void heap_session_flush(struct heap_session *session)
{
	if (session->writer)
		dump_writer_flush(session->writer);
}

// An empty profile has to say why it is empty.
static void explain_sleepers(struct heap_session *session)
{
	const struct targets *targets = &session->targets;
	MAP_EACH(entry, &targets->listed.start_ticks) {
		struct candidate candidate = { .pid = (pid_t)entry->key, .reason = HELLO_WOKEN };
		if (proc_read_stat(candidate.pid, &candidate.stat) ||
		    process_set_has(&targets->admitted, candidate.pid,
				    candidate.stat.start_ticks) ||
		    !targets_want(targets, &candidate) ||
		    heap_service_probe(session->service, candidate.pid) != HEAP_CLIENT_DORMANT)
			continue;
		struct error *problem =
			error_create("%s (pid %d) allocated too little to notice the recording",
				     candidate.stat.comm, candidate.pid);
		error_hint(problem, "record for longer, or while it has work to do");
		events_emit(&session->events, (struct heap_event){ .kind = HEAP_EVENT_WARNING,
								   .pid = candidate.pid,
								   .name = candidate.stat.comm,
								   .problem = problem });
	}
}

void heap_session_stop(struct heap_session *session)
{
	if (session->stopped)
		return;
	session->stopped = true;
	close_session(session, HEAP_END_STOPPED);
	service_remove_session(session->service, session);
	spare_ring_deinit(&session->spare_ring);
	dump_writer_finish(take_ptr(&session->writer));
	if (!session->profiles_seen)
		explain_sleepers(session);
	follower_finish(&session->follower);
	events_finish(&session->events);
	if (session->service->check_walks)
		log_info("walks: %" PRIu64 " compared, %" PRIu64 " differ",
			 atomic_load(&session->totals.walks_compared),
			 atomic_load(&session->totals.walks_differing));
}

void heap_session_destroy(struct heap_session *session)
{
	if (!session)
		return;
	heap_session_stop(session);
	targets_deinit(&session->targets);
	heap_config_destroy(session->config);
	free(session);
}

void heap_session_stats(struct heap_session *session, struct heap_stats *ret)
{
	struct session_totals *totals = &session->totals;
	LOCK_SCOPE(&session->service->lock);
	*ret = (struct heap_stats){
		.processes = session->profile_count,
		.processes_seen = session->profiles_seen,
		.live_bytes = atomic_load(&totals->live_bytes),
		.peak_bytes = atomic_load(&totals->peak_bytes),
		.allocated_bytes = atomic_load(&totals->allocated_bytes),
		.allocations = atomic_load(&totals->allocations),
		.samples = atomic_load(&totals->samples),
		.complete_stacks = atomic_load(&totals->complete_stacks),
		.lost_records = atomic_load(&totals->lost_records),
		.interval_bytes = atomic_load(&totals->interval_bytes),
	};
}

bool heap_session_has_process(const struct heap_session *session, pid_t pid)
{
	LOCK_SCOPE(&session->service->lock);
	const struct heap_profile *profile =
		map_get_pointer(&session->service->profiles, (uint64_t)pid);
	return profile && profile->session == session;
}
