#include "attach/refusals.h"

#include "base/file.h"
#include "base/proc.h"
#include "image/program.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#define RUN_AS_ROOT "run cairn as root (in a container, with --cap-add SYS_PTRACE)"

enum yama_scope {
	YAMA_OFF,
	YAMA_DESCENDANTS_ONLY,
	YAMA_ADMINISTRATOR_ONLY,
	YAMA_NOBODY,
};

bool have_capability(int capability)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	const char *field =
		proc_read(0, "status", &status) ? NULL : proc_find_field(status.data, "CapEff");
	return field && (strtoull(field, NULL, 16) >> capability & 1);
}

struct error *refusal_suggest_preload(struct error *err)
{
	return error_hint(err, "or start the program with LD_PRELOAD=libcairn.so, which lets a "
			       "recording wake it without ptrace");
}

struct error *refusal_suggest_startup(struct error *err)
{
	return error_hint(err, "start the program under cairn record, or with "
			       "LD_PRELOAD=libcairn.so while a recording waits for it (-n)");
}

static struct error *refuse(struct error *err, const char *remedy)
{
	return refusal_suggest_preload(error_hint(err, "%s", remedy));
}

static struct error *refusal_of_tracer(pid_t tid)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	if (proc_read(tid, "status", &status))
		return NULL;
	pid_t tracer = (pid_t)proc_field_number(status.data, "TracerPid", 0);
	struct proc_stat stat = { .comm = "a debugger" };
	if (!tracer)
		return NULL;
	bool has_ended = proc_read_stat(tracer, &stat) != 0;
	struct error *err = error_create("it is already traced by %s (pid %d)", stat.comm, tracer);
	// Another cairn lets go in a moment.
	err->errnum = has_ended || !strncmp(stat.comm, "cairn", 5) ? EAGAIN : EBUSY;
	return refuse(err, "detach that first: a thread can have only one tracer");
}

static struct error *refusal_of_yama(long scope)
{
	struct error *err = error_create("Yama forbids it: kernel.yama.ptrace_scope is %ld", scope);
	if (scope >= YAMA_NOBODY)
		return refuse(err, "lower the setting in /etc/sysctl.d and restart the machine");
	return refuse(err, RUN_AS_ROOT ", or run: sudo sysctl kernel.yama.ptrace_scope=0");
}

// The first of the real, effective and saved ids that is not `own`; else `own`.
static unsigned other_id(const char *status, const char *key, unsigned own)
{
	char *at = (char *)proc_find_field(status, key);
	for (int i = 0; at && i < 3; i++) {
		unsigned id = (unsigned)strtoul(at, &at, 10);
		if (id != own)
			return id;
	}
	return own;
}

static struct error *refusal_of_owner(uid_t uid)
{
	char text[1024];
	struct passwd entry, *found = NULL;
	getpwuid_r(uid, &entry, text, sizeof(text), &found);
	return refuse(error_create("it belongs to another user, %s (uid %u)",
				   found ? found->pw_name : "unknown", uid),
		      RUN_AS_ROOT);
}

// The kernel has said no; this finds the likeliest of its reasons.
static struct error *refusal_of_access(pid_t pid)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	if (proc_read(pid, "status", &status))
		return error_create("it has ended");
	if (!have_capability(CAP_SYS_PTRACE)) {
		uid_t uid = other_id(status.data, "Uid", geteuid());
		if (uid != geteuid())
			return refusal_of_owner(uid);
		if (other_id(status.data, "Gid", getegid()) != getegid())
			return refuse(error_create("it runs under another group"), RUN_AS_ROOT);
		// Reading this needs the same rights as tracing, but Yama has no say.
		CLEANUP(drop_free) char *executable = proc_read_link(pid, "exe");
		if (!executable)
			return refuse(
				error_create("it has changed its user, has capabilities, or has "
					     "made itself undumpable"),
				RUN_AS_ROOT);
		long scope = proc_read_setting("kernel/yama/ptrace_scope", YAMA_OFF);
		if (scope > YAMA_OFF)
			return refusal_of_yama(scope);
	}
	return refuse(error_create("ptrace is not permitted here: a seccomp filter on cairn, or "
				   "SELinux or AppArmor, forbids it"),
		      "allow ptrace (in a container, --cap-add SYS_PTRACE)");
}

struct error *refusal_of_ptrace(pid_t pid, pid_t tid)
{
	struct error *err = refusal_of_tracer(tid);
	return err ? err : refusal_of_access(pid);
}

static struct error *refusal_of_rights(pid_t pid)
{
	// Opening the memory needs exactly the rights that attaching does.
	CLEANUP(drop_fd) int mem = proc_open(pid, "mem", O_RDONLY);
	if (mem < 0 && errno != EACCES && errno != EPERM)
		return refusal_suggest_preload(error_hint(
			error_create("its main thread has ended, which hides its memory"),
			"use --cpu"));
	long scope = proc_read_setting("kernel/yama/ptrace_scope", YAMA_OFF);
	if (scope >= YAMA_NOBODY)
		return refusal_of_yama(scope);
	if (mem < 0)
		return refusal_of_access(pid);
	if (scope == YAMA_ADMINISTRATOR_ONLY && !have_capability(CAP_SYS_PTRACE))
		return refusal_of_yama(scope);
	return NULL;
}

static struct error *refusal_of_program(pid_t pid)
{
	CLEANUP(program_deinit) struct program program = { 0 };
	program_examine_process(pid, &program);
	// Only the loader's start-up ignores the client in a setuid program.
	if (!program.takes_client && program.kind != PROGRAM_PRIVILEGED)
		return program_error(&program);
	CLEANUP(buf_deinit) struct buf status = { 0 };
	const char *features = proc_read(pid, "status", &status)
				       ? NULL
				       : proc_find_field(status.data, "x86_Thread_features");
	if (features && memmem(features, strcspn(features, "\n"), "shstk", 5))
		return refuse(error_create("it runs with a shadow stack"),
			      "start it with GLIBC_TUNABLES=glibc.cpu.x86_shstk=off");
	return NULL;
}

struct error *refusal_find(pid_t pid)
{
	struct proc_stat stat;
	if (pid <= 0 || proc_read_stat(pid, &stat)) {
		struct error *err = error_create("there is no such process");
		err->errnum = ESRCH;
		return error_hint(err, "find its pid with pgrep, or give its name with -n");
	}
	if (stat.is_kernel_thread)
		return error_hint(error_create("it is a kernel thread, which has no heap"),
				  "use --cpu");
	if (stat.state == 'Z' && stat.thread_count <= 1)
		return error_from_errno(ESRCH, "it has ended");
	if (pid == getpid())
		return error_create("it is cairn itself");
	struct error *err = refusal_of_rights(pid);
	err = err ? err : refusal_of_program(pid);
	err = err ? err : refusal_of_tracer(pid);
	return err ? err : seccomp_refusal(pid);
}
