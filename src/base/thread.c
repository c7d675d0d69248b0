#include "base/thread.h"

#include "base/clock.h"

#include <sched.h>
#include <signal.h>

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
