// Tries threads until one is at a safe point.
#include "attach/attach.h"

#include "attach/inject.h"
#include "attach/refusals.h"
#include "attach/safe_point.h"
#include "attach/threads.h"
#include "attach/timeouts.h"
#include "base/clock.h"
#include "base/thread.h"

#include <errno.h>
#include <signal.h>

// Giving up takes both this long and this many rounds, so that a busy machine is no reason.
#define PATIENCE_NS (2 * NS_PER_S)
#define ROUND_PAUSE_NS (2 * NS_PER_MS)
#define WAKE_PERIOD_NS (500 * NS_PER_MS)
#define SIGNAL_WAKE (SIGRTMIN + 3)

enum {
	MIN_ROUNDS = 400,
	ROUNDS_WITHOUT_STEPPING = 100,
	MAX_THREADS_IN_ROUND = 32,
	MAX_DENIALS = 10,
};

struct attempt {
	const struct attach_request *request;
	struct target target;
	struct injection injection;
	struct tracee tracee;
	unsigned round, denials;
	enum hazard last_hazard;
	bool is_stopped;
	struct error *outcome;

	pthread_mutex_t lock;
	pthread_cond_t finished;
	bool is_finished;
};

static struct error *about(struct error *err, pid_t pid)
{
	struct proc_stat stat;
	if (!err)
		return NULL;
	if (pid <= 0 || proc_read_stat(pid, &stat))
		return error_wrap(err, "cannot attach to process %d", pid);
	return error_wrap(err, "cannot attach to %s (pid %d)", stat.comm, pid);
}

struct error *attach_check(pid_t pid)
{
	return about(refusal_find(pid), pid);
}

static bool is_transient(const struct error *err)
{
	return err && err->errnum == EAGAIN;
}

static struct error *no_safe_point(const struct attempt *attempt)
{
	struct error *err = error_create("each time cairn looked, its threads were %s",
					 hazard_text(attempt->last_hazard));
	err->errnum = EAGAIN;
	error_hint(err, attempt->is_stopped ? "it is stopped: let it go on with kill -CONT first"
					    : "try again when it does other work");
	return refusal_suggest_preload(err);
}

static struct error *use_thread(struct attempt *attempt, bool has_filter, struct sleep_so_far sleep)
{
	struct tracee *tracee = &attempt->tracee;
	uint64_t pc = user_regs_for_unwinding(&tracee->own.regs).value[REG_PC];
	if (target_owner_at(&attempt->target, pc) == CODE_OF_LIBC)
		timeout_deduct_sleep(tracee, sleep);
	struct error *err =
		has_filter ? seccomp_examine(tracee, attempt->injection.message.forbidden_calls)
			   : NULL;
	if (err)
		return err;
	tracee->may_restart_with_state = true;
	attempt->is_stopped = tracee->is_stopped_by_signal;
	attempt->last_hazard = safe_point_reach(&attempt->target, tracee,
						attempt->round >= ROUNDS_WITHOUT_STEPPING);
	if (attempt->last_hazard != HAZARD_NONE || tracee->signal_to_pass)
		return no_safe_point(attempt);
	// A filter might not let it send one.
	uint64_t spare_signals = has_filter ? 0 : thread_spare_signals(tracee->tid);
	int errnum = tracee_prepare(tracee, attempt->target.signal_return, spare_signals);
	if (errnum == EAGAIN || errnum == EFAULT || errnum == ESRCH) {
		attempt->last_hazard = HAZARD_NO_STACK;
		return no_safe_point(attempt);
	}
	if (errnum)
		return error_from_errno(errnum, "cannot save the state of its thread");
	return injection_run(&attempt->injection, tracee);
}

static struct error *explain_failed_seize(struct attempt *attempt, pid_t tid, int errnum)
{
	// A thread that is ending cannot be traced either.
	if (errnum == ESRCH || errnum == EAGAIN || !thread_is_candidate(tid))
		return no_safe_point(attempt);
	if (errnum == ETIMEDOUT)
		return error_hint(error_create("its thread %d does not stop", tid),
				  "it may be frozen, or waiting for a disk: try again later");
	struct error *err = refusal_of_ptrace(attempt->target.pid, tid);
	// Another tracer that has just let go leaves no sign of itself.
	if (++attempt->denials < MAX_DENIALS)
		err->errnum = EAGAIN;
	return err;
}

static struct error *try_thread(struct attempt *attempt, pid_t tid)
{
	bool has_filter = seccomp_is_foreign(tid);
	struct error *err = has_filter ? seccomp_refusal(tid) : NULL;
	if (err)
		return err;
	struct sleep_so_far sleep = timeout_measure_sleep(tid);
	if (!thread_is_candidate(tid))
		return no_safe_point(attempt);
	struct tracee *tracee = &attempt->tracee;
	int errnum = tracee_seize(tracee, tid, !has_filter);
	if (errnum)
		return explain_failed_seize(attempt, tid, errnum);
	// What was learnt is void if it has run another program since.
	if (target_has_changed(&attempt->target))
		err = error_from_errno(EAGAIN, "it has started another program");
	else
		err = use_thread(attempt, has_filter, sleep);
	tracee_release(tracee);
	return err;
}

static struct error *prepare(struct attempt *attempt)
{
	if (attempt->target.dlopen && !target_has_changed(&attempt->target))
		return NULL;
	injection_deinit(&attempt->injection);
	target_deinit(&attempt->target);
	struct error *err = refusal_find(attempt->request->pid);
	err = err ? err : target_init(&attempt->target, attempt->request->pid);
	return err ? err : injection_init(&attempt->injection, attempt->request, &attempt->target);
}

static struct error *try_threads(struct attempt *attempt)
{
	struct error *err = prepare(attempt);
	if (err)
		return err;
	attempt->last_hazard = HAZARD_LOADER;
	// In this order, so that a client which another cairn is still loading is not entered.
	target_find_client(&attempt->target);
	if (target_loader_is_busy(&attempt->target))
		return no_safe_point(attempt);
	CLEANUP(drop_vec) pid_list tids = { 0 };
	if (threads_list_candidates(attempt->target.pid, &tids))
		return error_from_errno(ESRCH, "it has ended");
	attempt->last_hazard = HAZARD_SYSTEM_CALL;
	err = no_safe_point(attempt);
	for (size_t i = 0; i < MIN(tids.count, MAX_THREADS_IN_ROUND) && is_transient(err); i++) {
		size_t skipped = tids.count > MAX_THREADS_IN_ROUND
					 ? attempt->round * MAX_THREADS_IN_ROUND
					 : 0;
		error_destroy(err);
		err = try_thread(attempt, tids.items[(skipped + i) % tids.count]);
	}
	return err;
}

static void *trace(void *data)
{
	struct attempt *attempt = data;
	sigset_t wake;
	sigemptyset(&wake);
	sigaddset(&wake, SIGNAL_WAKE);
	pthread_sigmask(SIG_UNBLOCK, &wake, NULL);
	thread_run_promptly(); // At each stop, the process waits for this thread.
	uint64_t deadline = monotonic_ns() + PATIENCE_NS;
	struct error *err = try_threads(attempt);
	while (is_transient(err) && (++attempt->round < MIN_ROUNDS || monotonic_ns() < deadline)) {
		error_destroy(err);
		struct timespec pause = timespec_from_ns(ROUND_PAUSE_NS);
		nanosleep(&pause, NULL);
		err = try_threads(attempt);
	}
	injection_deinit(&attempt->injection);
	target_deinit(&attempt->target);
	LOCK_SCOPE(&attempt->lock);
	attempt->outcome = err;
	attempt->is_finished = true;
	pthread_cond_signal(&attempt->finished);
	return NULL;
}

static void only_interrupt(int signal)
{
	(void)signal;
}

// waitpid() has no timeout, so the tracing thread is woken now and then to look at the clock.
static void await_tracer(struct attempt *attempt, pthread_t tracer)
{
	LOCK_SCOPE(&attempt->lock);
	while (!attempt->is_finished) {
		if (!cond_wait_ns(&attempt->finished, &attempt->lock, WAKE_PERIOD_NS) &&
		    !attempt->is_finished)
			pthread_kill(tracer, SIGNAL_WAKE);
	}
}

// The work has a thread of its own because a tracee that does not stop cannot be detached from. It
// is let go when its tracing thread ends.
struct error *attach_process(const struct attach_request *request)
{
	CLEANUP(drop_free) struct attempt *attempt = NEW(struct attempt);
	attempt->request = request;
	attempt->injection.pidfd = attempt->injection.listener = -1;
	pthread_mutex_init(&attempt->lock, NULL);
	pthread_cond_init(&attempt->finished, NULL);
	sigaction(SIGNAL_WAKE, &(struct sigaction){ .sa_handler = only_interrupt }, NULL);
	pthread_t tracer;
	struct error *err = thread_start(&tracer, "cairn-ptrace", trace, attempt);
	if (!err) {
		await_tracer(attempt, tracer);
		pthread_join(tracer, NULL);
		err = attempt->outcome;
	}
	pthread_cond_destroy(&attempt->finished);
	pthread_mutex_destroy(&attempt->lock);
	return about(err, request->pid);
}
