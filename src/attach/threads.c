#include "attach/threads.h"

#include "attach/blocking_calls.h"
#include "attach/tracee.h"

#include <signal.h>
#include <sys/syscall.h>

enum rank {
	RANK_WAITING,
	RANK_RUNNING,
	RANK_TIMEOUT_RESTARTS,
	RANK_PARENT,
	RANK_UNFIT,
};

struct candidate {
	pid_t tid;
	unsigned order;
};

// The file holds "running", or the number and the arguments of a call, or -1 outside one.
struct system_call thread_current_call(pid_t tid)
{
	struct system_call call = { .number = -1 };
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (proc_read(tid, "syscall", &text) || text.data[0] < '0' || text.data[0] > '9')
		return call;
	char *at = text.data;
	call.number = strtol(at, &at, 10);
	for (size_t i = 0; i < CALL_ARGUMENTS; i++)
		call.arguments[i] = strtoull(at, &at, 16);
	return call;
}

static enum rank rank_of(pid_t tid)
{
	struct proc_stat stat;
	// One that waits for a disk or for a vfork() child could take any time to stop.
	if (proc_read_stat(tid, &stat) || !strchr("RST", stat.state))
		return RANK_UNFIT;
	struct system_call call = thread_current_call(tid);
	if (call.number < 0 || stat.state == 'T')
		return call.number < 0 ? RANK_RUNNING : RANK_WAITING;
	switch (blocking_call_interruption(&call)) {
	case INTERRUPTION_UNSEEN:
		return RANK_WAITING;
	case INTERRUPTION_RESTARTS_WAIT:
		return RANK_TIMEOUT_RESTARTS;
	default:
		return RANK_UNFIT;
	}
}

bool thread_is_candidate(pid_t tid)
{
	return rank_of(tid) != RANK_UNFIT;
}

uint64_t thread_spare_signals(pid_t tid)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	const char *caught =
		proc_read(tid, "status", &status) ? NULL : proc_find_field(status.data, "SigCgt");
	return caught ? (SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH)) & ~strtoull(caught, NULL, 16)
		      : 0;
}

static bool has_children(pid_t tid)
{
	CLEANUP(drop_free) char *name = xasprintf("task/%d/children", tid);
	CLEANUP(buf_deinit) struct buf children = { 0 };
	if (!proc_read(tid, name, &children))
		return children.size > 0;
	long number = thread_current_call(tid).number;
	return number == SYS_wait4 || number == SYS_waitid;
}

static int compare_candidates(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)a)->order, ((const struct candidate *)b)->order);
}

int threads_list_candidates(pid_t pid, pid_list *tids)
{
	CLEANUP(drop_vec) pid_list all = { 0 };
	CLEANUP(drop_vec) VEC(struct candidate) candidates = { 0 };
	int errnum = proc_list_threads(pid, &all);
	// The kernel delivers even an ignored signal if the thread that it is addressed to is
	// traced, and it can then interrupt another thread's wait. Those are the main thread, and
	// for SIGCHLD the child's parent.
	VEC_EACH(tid, &all) {
		enum rank rank = rank_of(*tid);
		if (rank != RANK_UNFIT && has_children(*tid))
			rank = RANK_PARENT;
		if (rank != RANK_UNFIT)
			VEC_PUSH(&candidates, (struct candidate){ *tid, 2 * rank + (*tid == pid) });
	}
	VEC_SORT(&candidates, compare_candidates);
	VEC_EACH(candidate, &candidates)
		VEC_PUSH(tids, candidate->tid);
	return errnum;
}
