// CPU sampling where perf events are forbidden: each thread has a timer on its own CPU clock, whose
// signal handler sends the interrupted stack through the ring.
//
// The signal is SIGURG, because it is ignored by default: a program that resets its handlers, or
// calls exec with the signal pending, is not killed by it. The kernel deletes the timers on exec
// and does not copy them on fork. One that outlives its session deletes itself when it next fires.
#include "base/clock.h"
#include "base/hash.h"
#include "client/client.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TIMER_SIGNAL SIGURG
// For threads that have been created but have not run yet. Any more go unsampled.
#define START_SLOTS 1024

typedef void *thread_routine(void *);

struct start {
	// Acquired by the creator and released by the new thread, or a creator could overwrite what
	// is being read. pthread_create() orders the other way.
	atomic_bool taken;
	thread_routine *routine;
	void *argument;
};

// The thread's own timer. A forked child has the words but not the timer, hence the owner.
static CLIENT_TLS struct {
	int id;
	pid_t owner;
} timer;

static struct start starts[START_SLOTS] LARGE;

static uint64_t period_of(const struct session *session)
{
	return session ? session_config(session)->cpu_period_ns : 0;
}

static void delete_timer(void *unused)
{
	(void)unused;
	int saved_errno = errno;
	if (timer.owner == gettid())
		syscall(SYS_timer_delete, timer.id);
	timer.owner = 0;
	errno = saved_errno;
}

static void on_timer(int number, siginfo_t *info, void *ucontext)
{
	(void)number;
	if (info->si_code != SI_TIMER || info->si_value.sival_ptr != starts)
		return;
	struct session *session = client_current_session();
	if (!period_of(session)) {
		delete_timer(NULL);
		return;
	}
	int saved_errno = errno;
	// CPU timers are checked on the scheduler's tick, so one signal often covers several
	// periods.
	struct record_cpu_sample record = {
		.header.type = RECORD_CPU_SAMPLE,
		.time_ns = clock_ns((clockid_t)session_config(session)->cpu_clock),
		.periods = 1 + (uint32_t)info->si_overrun,
		.cpu = (uint32_t)MAX(sched_getcpu(), 0),
	};
	session_send_cpu_sample(session, &record, ucontext);
	errno = saved_errno;
}

// Returns false if the program has a use of its own for the signal.
static bool take_signal(void)
{
	struct sigaction action;
	if (sigaction(TIMER_SIGNAL, NULL, &action))
		return false;
	if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
		return action.sa_sigaction == on_timer;
	action =
		(struct sigaction){ .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART };
	// No handler of the program's may jump out of a record that is half written.
	sigfillset(&action.sa_mask);
	return !sigaction(TIMER_SIGNAL, &action, NULL);
}

static bool create_timer(uint64_t period_ns)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = TIMER_SIGNAL,
				  .sigev_value.sival_ptr = starts };
	event._sigev_un._tid = gettid();
	if (syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer.id))
		return false;
	timer.owner = event._sigev_un._tid;
	// A random first wait gives a thread that is shorter than a period its fair chance.
	const struct itimerspec times = {
		.it_interval = timespec_from_ns(period_ns),
		.it_value = timespec_from_ns(1 + hash_u64(monotonic_ns()) % period_ns),
	};
	return !syscall(SYS_timer_settime, timer.id, 0, &times, NULL);
}

static void start_timer(const struct session *session, bool unblock)
{
	if (!period_of(session))
		return;
	int saved_errno = errno;
	delete_timer(NULL);
	if (take_signal() && create_timer(period_of(session)) && unblock) {
		sigset_t only;
		sigemptyset(&only);
		sigaddset(&only, TIMER_SIGNAL);
		pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	}
	errno = saved_errno;
}

static void release(struct start *start)
{
	atomic_store_explicit(&start->taken, false, memory_order_release);
}

static void *run_thread(void *data)
{
	struct start *start = data;
	thread_routine *volatile routine = start->routine;
	void *volatile argument = start->argument;
	release(start);
	// Pools often start their workers with every signal blocked.
	start_timer(client_current_session(), true);
	void *result;
	pthread_cleanup_push(delete_timer, NULL);
	result = routine(argument);
	pthread_cleanup_pop(1);
	return result;
}

static struct start *claim_start(void)
{
	for (size_t i = 0; i < START_SLOTS; i++) {
		if (!atomic_exchange_explicit(&starts[i].taken, true, memory_order_acquire))
			return &starts[i];
	}
	return NULL;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr, thread_routine *routine,
			  void *argument)
{
	__typeof__(pthread_create) *create = CLIENT_NEXT(pthread_create);
	if (!create)
		return EAGAIN;
	struct start *start = period_of(client_current_session()) ? claim_start() : NULL;
	if (!start)
		return create(thread, attr, routine, argument);
	start->routine = routine;
	start->argument = argument;
	int errnum = create(thread, attr, run_thread, start);
	if (errnum)
		release(start);
	return errnum;
}

static void on_session(struct session *session, enum hello_reason reason)
{
	(void)reason;
	start_timer(session, false);
}

CLIENT_EXTENSION(cpu_timer) = { .start = on_session };
