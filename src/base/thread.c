#include "base/thread.h"

#include "base/clock.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROMPT_NICE (-10)
#define PROMPT_SLICE_NS (200 * NS_PER_US)

struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data)
{
	sigset_t all, before;
	sigfillset(&all);
	// A blocked fault signal would end the process without running its handler.
	sigdelset(&all, SIGBUS);
	sigdelset(&all, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int errnum = pthread_create(thread, NULL, run, data);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (errnum)
		return error_hint(
			error_from_errno(errnum, "cannot start the %s thread", name),
			"raise the limit on processes (ulimit -u) or on memory (ulimit -v)");
	pthread_setname_np(*thread, name);
	return NULL;
}

// Anyone may ask for a short time slice, which since Linux 6.12 lets a waking thread run first.
void thread_run_promptly(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} wish = { .size = sizeof(wish), .runtime_ns = PROMPT_SLICE_NS };
	if (sched_getscheduler(0) != SCHED_OTHER)
		return;
	wish.nice = getpriority(PRIO_PROCESS, 0);
	if (wish.nice == 0 && !setpriority(PRIO_PROCESS, 0, PROMPT_NICE))
		wish.nice = PROMPT_NICE;
	syscall(SYS_sched_setattr, 0, &wish, 0);
}

unsigned usable_cpu_count(void)
{
	cpu_set_t sets[8];
	if (sched_getaffinity(0, sizeof(sets), sets))
		return 1;
	return (unsigned)MAX(CPU_COUNT_S(sizeof(sets), sets), 1);
}

bool cond_wait_ns(pthread_cond_t *cond, pthread_mutex_t *mutex, uint64_t timeout_ns)
{
	struct timespec deadline = timespec_from_ns(monotonic_ns() + timeout_ns);
	return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}
