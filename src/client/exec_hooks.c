// Carries the client into the programs that this one runs, whatever environment it gives them, and
// tells the engine what to expect. Where the client would do harm it is taken out instead.
#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/syscall.h"
#include "client/environment.h"
#include "client/lifecycle.h"
#include "client/program_file.h"
#include "client/sandbox.h"
#include "client/session.h"
#include "client/walk.h"

enum {
	MAX_STACK_BYTES = 8192
};

enum function {
	EXECVE,
	EXECVPE,
	FEXECVE,
	EXECVEAT,
	SPAWN,
	SPAWNP,
};

struct launch {
	enum function function;
	int folder; // The descriptor, for fexecve.
	const char *path;
	char *const *arguments;
	char *const *environment;
	int flags;
	pid_t *pid_ret;
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

struct plan {
	struct environment environment;
	const struct wire_contact *contact; // To put in; NULL to take the client out.
	bool rewrites;
	bool notifies;
	enum process_obstacle obstacle;
};

static enum process_obstacle find_obstacle(const struct plan *plan, enum program_kind kind)
{
	const char *preload = plan->environment.preload, *library = lifecycle_library_path();
	if (kind == PROGRAM_FOREIGN || (preload && program_file_names_sanitizer(preload)))
		return OBSTACLE_FOREIGN;
	// By the real user and without capabilities, as it will be after the exec.
	if (!*library || RAW_SYSCALL(SYS_faccessat, AT_FDCWD, library, R_OK) < 0)
		return OBSTACLE_NO_LIBRARY;
	return OBSTACLE_NONE;
}

static bool may_look_at_files(void)
{
	return sandbox_allows_handshake() && sandbox_allows(SYS_faccessat) &&
	       sandbox_allows(SYS_newfstatat) && sandbox_allows(SYS_gettid);
}

static struct plan make_plan(char *const *entries, int folder, const char *path)
{
	struct plan plan = { environment_read(entries), lifecycle_contact(), false, false,
			     OBSTACLE_SECCOMP };
	if (plan.contact ? environment_has_other_engine(&plan.environment, plan.contact)
			 : !plan.environment.preloads_client)
		return plan;
	if (may_look_at_files()) {
		enum program_kind kind = program_file_examine(folder, path);
		plan.obstacle = find_obstacle(&plan, kind);
		plan.notifies = plan.contact && kind != PROGRAM_MISSING;
	} else {
		plan.notifies = plan.contact;
	}
	if (plan.obstacle) {
		plan.contact = NULL;
		plan.rewrites = plan.environment.preloads_client;
	} else if (plan.contact) {
		plan.rewrites = !plan.environment.preloads_client || !plan.environment.contact;
	}
	return plan;
}

// A vfork child shares the session, but is not the thread whose variables it sees.
static void notify(enum process_event event, pid_t pid, const struct plan *plan, const char *path)
{
	struct session *session = client_current_session();
	if (!session || !plan->notifies)
		return;
	if (!pid)
		pid = sandbox_allows(SYS_getpid) ? (pid_t)RAW_SYSCALL(SYS_getpid) : session->pid;
	uint32_t options = session->ring.config.options;
	if (pid != session->pid && (!(options & WIRE_FOLLOW_FORKS) ||
				    (event != PROCESS_SPAWNED && (options & WIRE_IGNORE_VFORK))))
		return;
	struct record_process record = {
		.header = { .type = RECORD_PROCESS, .tid = (uint32_t)session->pid },
		.pid = pid,
		.event = (uint16_t)event,
		.obstacle = (uint16_t)plan->obstacle,
	};
	session_send_with_path(session, &record, sizeof(record), path);
}

static int call_exec(const struct launch *launch, char *const *environment)
{
	switch (launch->function) {
	case EXECVE:
		return CLIENT_NEXT(execve)(launch->path, launch->arguments, environment);
	case EXECVPE:
		return CLIENT_NEXT(execvpe)(launch->path, launch->arguments, environment);
	case FEXECVE:
		return CLIENT_NEXT(fexecve)(launch->folder, launch->arguments, environment);
	default:
		return CLIENT_NEXT(execveat)(launch->folder, launch->path, launch->arguments,
					     environment, launch->flags);
	}
}

static int carry_out(const struct launch *launch, const struct plan *plan, const char *path,
		     char *const *environment)
{
	if (launch->function == SPAWN || launch->function == SPAWNP) {
		pid_t pid;
		__typeof__(posix_spawn) *spawn = launch->function == SPAWN
							 ? CLIENT_NEXT(posix_spawn)
							 : CLIENT_NEXT(posix_spawnp);
		int failure = spawn(&pid, launch->path, launch->actions, launch->attributes,
				    launch->arguments, environment);
		if (failure)
			return failure;
		if (launch->pid_ret)
			*launch->pid_ret = pid;
		notify(PROCESS_SPAWNED, pid, plan, path);
		return 0;
	}
	notify(PROCESS_EXEC, 0, plan, path);
	lifecycle_before_exec();
	int result = call_exec(launch, environment), failure = errno;
	lifecycle_after_failed_exec();
	notify(PROCESS_EXEC_FAILED, 0, plan, "");
	errno = failure;
	return result;
}

static int run(struct launch launch)
{
	char found[WIRE_PATH_BYTES];
	const char *path = launch.path ? launch.path : "";
	if ((launch.function == EXECVPE || launch.function == SPAWNP) && may_look_at_files())
		path = program_file_search(path, found);
	struct plan plan = make_plan(launch.environment, launch.folder, path);
	if (!plan.rewrites)
		return carry_out(&launch, &plan, path, launch.environment);

	const char *library = lifecycle_library_path();
	size_t size = environment_rewrite_size(&plan.environment, library);
	// A vfork child that succeeds leaves a mapping behind in its parent, so the stack comes
	// first.
	long memory = size <= MAX_STACK_BYTES
			      ? (long)alloca(size)
			      : RAW_SYSCALL(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (memory < 0)
		return carry_out(&launch, &plan, path, launch.environment);
	int result = carry_out(
		&launch, &plan, path,
		environment_rewrite(&plan.environment, library, plan.contact, (void *)memory));
	if (size > MAX_STACK_BYTES)
		RAW_SYSCALL(SYS_munmap, memory, size);
	return result;
}

static int run_exec(enum function function, const char *path, char *const *arguments,
		    char *const *environment)
{
	return run(
		(struct launch){ function, AT_FDCWD, path, arguments, .environment = environment });
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
	return run_exec(EXECVE, path, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
	return run_exec(EXECVE, path, arguments, environ);
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
	return run_exec(EXECVPE, name, arguments, environment);
}

EXPORT int execvp(const char *name, char *const arguments[])
{
	return run_exec(EXECVPE, name, arguments, environ);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
	return run((struct launch){ FEXECVE, fd, "", arguments, .environment = environment });
}

EXPORT int execveat(int folder, const char *path, char *const arguments[],
		    char *const environment[], int flags)
{
	return run(
		(struct launch){ EXECVEAT, folder, path, arguments, environment, .flags = flags });
}

static int run_list(enum function function, const char *path, const char *first, va_list rest,
		    bool has_environment)
{
	size_t count = 1;
	va_list counting;
	va_copy(counting, rest);
	while (va_arg(counting, char *))
		count++;
	va_end(counting);
	char **arguments = alloca((count + 1) * sizeof(*arguments));
	arguments[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		arguments[i] = va_arg(rest, char *);
	return run_exec(function, path, arguments,
			has_environment ? va_arg(rest, char **) : environ);
}

#define LIST_HOOK(name, function, has_environment)                                   \
	EXPORT int name(const char *path, const char *first, ...)                    \
	{                                                                            \
		va_list rest;                                                        \
		va_start(rest, first);                                               \
		int result = run_list(function, path, first, rest, has_environment); \
		va_end(rest);                                                        \
		return result;                                                       \
	}

LIST_HOOK(execl, EXECVE, false)
LIST_HOOK(execle, EXECVE, true)
LIST_HOOK(execlp, EXECVPE, false)

#define SPAWN_HOOK(name, function)                                                               \
	EXPORT int name(pid_t *pid_ret, const char *path,                                        \
			const posix_spawn_file_actions_t *actions,                               \
			const posix_spawnattr_t *attributes, char *const arguments[],            \
			char *const environment[])                                               \
	{                                                                                        \
		return run((struct launch){ function, AT_FDCWD, path, arguments, environment, 0, \
					    pid_ret, actions, attributes });                     \
	}

SPAWN_HOOK(posix_spawn, SPAWN)
SPAWN_HOOK(posix_spawnp, SPAWNP)

// system() and popen() take the environment from `environ`, where another thread may pick the copy
// up and keep parts of it. So the copy is never freed, and serves again until the environment
// changes.
struct lasting_copy {
	uint64_t summary;
	char **entries;
	char *memory[];
};

static char **lasting_environment(const struct plan *plan)
{
	static struct lasting_copy *_Atomic last;
	uint64_t summary = plan->contact ? plan->contact->token + 1 : 0;
	for (size_t i = 0; i < plan->environment.count; i++)
		summary = walk_mix(summary, (uint64_t)plan->environment.entries[i]);
	struct lasting_copy *copy = last;
	if (copy && copy->summary == summary)
		return copy->entries;
	const char *library = lifecycle_library_path();
	copy = client_map(sizeof(*copy) + environment_rewrite_size(&plan->environment, library));
	if (!copy)
		return environ;
	copy->summary = summary;
	copy->entries =
		environment_rewrite(&plan->environment, library, plan->contact, copy->memory);
	last = copy;
	return copy->entries;
}

struct swap {
	char **original, **copy;
};

static struct swap swap_environment(void)
{
	struct swap swap = { environ, NULL };
	struct plan plan = make_plan(environ, AT_FDCWD, "/bin/sh");
	if (plan.rewrites)
		environ = swap.copy = lasting_environment(&plan);
	// The shell's pid is not to be had, so only a certain failure is told, under the caller's.
	plan.notifies &= plan.obstacle != OBSTACLE_NONE;
	notify(PROCESS_SPAWNED, 0, &plan, "/bin/sh");
	return swap;
}

static void restore_environment(const struct swap *swap)
{
	if (swap->copy && environ == swap->copy)
		environ = swap->original;
}

EXPORT int system(const char *command)
{
	struct swap swap = swap_environment();
	int status = CLIENT_NEXT(system)(command);
	restore_environment(&swap);
	return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
	struct swap swap = swap_environment();
	FILE *stream = CLIENT_NEXT(popen)(command, mode);
	restore_environment(&swap);
	return stream;
}
