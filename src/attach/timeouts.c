#include "attach/timeouts.h"

#include "attach/threads.h"
#include "base/clock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	TIMEOUT_ARGUMENT = 3,
	PROCESSOR_FIELD = 39, // Of /proc/TID/stat, in which the name is field 2.
};

struct schedule {
	uint64_t last_ran_ns; // By its processor's own clock; 0 if unknown.
	uint64_t switches;
};

// Which argument points to a timeout that the kernel would start again, or -1.
static int timespec_argument(const struct system_call *call)
{
	switch (call->number) {
	case SYS_rt_sigtimedwait:
		return 2;
	case SYS_epoll_pwait2:
	case SYS_semtimedop:
		return 3;
	default:
		return -1;
	}
}

static int timeout_ms_of(const struct system_call *call)
{
	bool is_epoll = call->number == SYS_epoll_wait || call->number == SYS_epoll_pwait;
	return is_epoll ? (int)call->arguments[TIMEOUT_ARGUMENT] : -1;
}

static bool has_timeout(const struct system_call *call)
{
	int index = timespec_argument(call);
	return index >= 0 ? call->arguments[index] != 0 : timeout_ms_of(call) > 0;
}

// Lines are "KEY   :   VALUE".
static double number_after(const char *text, const char *key)
{
	const char *line = strstr(text, key), *colon = line ? strchr(line, ':') : NULL;
	return colon ? strtod(colon + 1, NULL) : 0;
}

static struct schedule schedule_of(pid_t tid)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (proc_read(tid, "sched", &text))
		return (struct schedule){ 0 };
	return (struct schedule){
		(uint64_t)(number_after(text.data, "\nse.exec_start") * NS_PER_MS),
		(uint64_t)number_after(text.data, "\nnr_voluntary_switches"),
	};
}

// Returns -1 if it is not known.
static int processor_of(pid_t tid)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	const char *at = proc_read(tid, "stat", &text) ? NULL : strrchr(text.data, ')');
	for (int field = 2; at && field < PROCESSOR_FIELD; field++)
		at = strchr(at + 1, ' ');
	return at ? (int)strtol(at, NULL, 10) : -1;
}

// The clock leaves out stolen time, so it differs between processors and can only be read there.
static uint64_t scheduler_clock_ns(int processor)
{
	cpu_set_t own, only;
	if (processor < 0 || processor >= CPU_SETSIZE || sched_getaffinity(0, sizeof(own), &own))
		return 0;
	CPU_ZERO(&only);
	CPU_SET(processor, &only);
	if (sched_setaffinity(0, sizeof(only), &only))
		return 0;
	uint64_t now_ns = schedule_of(gettid()).last_ran_ns;
	sched_setaffinity(0, sizeof(own), &own);
	return now_ns;
}

struct sleep_so_far timeout_measure_sleep(pid_t tid)
{
	struct system_call call = thread_current_call(tid);
	if (!has_timeout(&call))
		return (struct sleep_so_far){ 0 };
	int processor = processor_of(tid);
	uint64_t now_ns = scheduler_clock_ns(processor);
	struct schedule schedule = schedule_of(tid);
	if (!schedule.last_ran_ns || schedule.last_ran_ns > now_ns ||
	    processor_of(tid) != processor)
		return (struct sleep_so_far){ 0 };
	return (struct sleep_so_far){ now_ns - schedule.last_ran_ns, schedule.switches };
}

// The program's own timespec is constant. The shorter one goes at the far end of the red zone,
// which libc's wrappers do not use and signal frames leave alone.
static void shorten_timespec(const struct tracee *tracee, uint64_t *argument, uint64_t slept_ns)
{
	struct timespec whole;
	if (tracee_read(tracee, *argument, &whole, sizeof(whole)) ||
	    (uint64_t)whole.tv_sec > UINT32_MAX)
		return;
	uint64_t whole_ns = (uint64_t)whole.tv_sec * NS_PER_S + (uint64_t)whole.tv_nsec;
	struct timespec rest = timespec_from_ns(whole_ns - MIN(slept_ns, whole_ns));
	uint64_t place = user_regs_for_unwinding(&tracee->own.regs).value[REG_SP] - RED_ZONE_BYTES;
	if (!tracee_write(tracee, place, &rest, sizeof(rest)))
		*argument = place;
}

void timeout_deduct_sleep(struct tracee *tracee, struct sleep_so_far sleep)
{
	struct system_call call = user_regs_system_call(&tracee->own.regs);
	// The stop is one more switch.
	if (!sleep.length_ns || !has_timeout(&call) || !system_call_restarts(&call) ||
	    schedule_of(tracee->tid).switches != sleep.switches + 1)
		return;
	int index = timespec_argument(&call);
	if (index >= 0) {
		shorten_timespec(tracee, &call.arguments[index], sleep.length_ns);
	} else {
		uint64_t timeout_ms = (uint64_t)timeout_ms_of(&call);
		call.arguments[TIMEOUT_ARGUMENT] =
			timeout_ms - MIN(sleep.length_ns / NS_PER_MS, timeout_ms - 1);
	}
	user_regs_set_system_call(&tracee->own.regs, &call);
}
