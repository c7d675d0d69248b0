// A process under seccomp may be killed for a system call that only cairn would make it do.
#include "attach/refusals.h"

#include "base/proc.h"
#include "wire/seccomp.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name)                \
	{                         \
		SYS_##name, #name \
	}

// Those of the borrowing itself, of dlopen(), and of the client's start and handshake.
static const struct {
	unsigned number;
	const char *name;
} needed_calls[] = {
	CALL(memfd_create), CALL(socketpair),	  CALL(socket),
	CALL(connect),	    CALL(sendmsg),	  CALL(recvmsg),
	CALL(setsockopt),   CALL(getsockopt),	  CALL(mmap),
	CALL(munmap),	    CALL(mprotect),	  CALL(madvise),
	CALL(brk),	    CALL(openat),	  CALL(read),
	CALL(pread64),	    CALL(close),	  CALL(fstat),
	CALL(newfstatat),   CALL(getpid),	  CALL(gettid),
	CALL(geteuid),	    CALL(prctl),	  CALL(futex),
	CALL(getrandom),    CALL(rt_sigprocmask), CALL(restart_syscall),
	CALL(rt_sigreturn),
};

struct seccomp_state {
	uint64_t mode, filter_count;
};

static struct seccomp_state state_of(pid_t tid)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	if (proc_read(tid, "status", &status))
		return (struct seccomp_state){ 0 };
	return (struct seccomp_state){ proc_field_number(status.data, "Seccomp", 0),
				       proc_field_number(status.data, "Seccomp_filters", 0) };
}

static bool shares_namespace(pid_t tid, const char *name)
{
	CLEANUP(drop_free) char *theirs = proc_read_link(tid, name);
	CLEANUP(drop_free) char *ours = proc_read_link(0, name);
	return theirs && ours && !strcmp(theirs, ours);
}

// Inside a container every process has the runtime's filter, under which cairn itself makes the
// same calls. One that the program added would show in the count.
bool seccomp_is_foreign(pid_t tid)
{
	struct seccomp_state theirs = state_of(tid);
	if (theirs.mode != SECCOMP_MODE_FILTER)
		return theirs.mode != SECCOMP_MODE_DISABLED;
	return !theirs.filter_count || theirs.filter_count != state_of(0).filter_count ||
	       !shares_namespace(tid, "ns/mnt") || !shares_namespace(tid, "ns/pid");
}

static struct error *refuse_unreadable(void)
{
	struct error *err =
		error_create("it has a seccomp filter that could kill it for the system "
			     "calls of an attach, and cairn may not read the filter");
	return refusal_suggest_startup(
		error_hint(err, "run cairn as root, outside any seccomp filter, so that it can "
				"check"));
}

struct error *seccomp_refusal(pid_t pid)
{
	if (!seccomp_is_foreign(pid))
		return NULL;
	if (state_of(pid).mode == SECCOMP_MODE_STRICT)
		return error_hint(error_create("it is in seccomp's strict mode, where any system "
					       "call of an attach would kill it"),
				  "use --cpu");
	bool may_read = have_capability(CAP_SYS_ADMIN) && state_of(0).mode == SECCOMP_MODE_DISABLED;
	return may_read ? NULL : refuse_unreadable();
}

struct error *seccomp_examine(const struct tracee *tracee,
			      uint64_t forbidden[static SECCOMP_CALL_WORDS])
{
	CLEANUP(drop_free) struct sock_filter *steps = xcalloc(BPF_MAXINSNS, sizeof(*steps));
	for (long index = 0;; index++) {
		long count = syscall(SYS_ptrace, (long)PTRACE_SECCOMP_GET_FILTER, (long)tracee->tid,
				     index, steps);
		if (count < 0 && errno == ENOENT && index)
			break;
		if (count <= 0)
			return refuse_unreadable();
		struct sock_fprog filter = { (unsigned short)count, steps };
		for (unsigned number = 0; number < 64 * SECCOMP_CALL_WORDS; number++)
			forbidden[number / 64] |= (uint64_t)!seccomp_filter_allows(&filter, number)
						  << number % 64;
	}
	for (size_t i = 0; i < ARRAY_SIZE(needed_calls); i++) {
		unsigned number = needed_calls[i].number;
		if (forbidden[number / 64] >> number % 64 & 1)
			return refusal_suggest_startup(
				error_create("its seccomp filter could kill it for calling %s(), "
					     "which an attach needs",
					     needed_calls[i].name));
	}
	return NULL;
}
