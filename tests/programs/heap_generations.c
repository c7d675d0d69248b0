// usage: heap_generations exec|reuse
// Runs two programs under one pid. The first leaks 1 MB and the second 2 MB, from the same
// function. With `reuse` the first exits, which needs a pid namespace of the caller's own.
#include "program.h"

#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

NOINLINE static void leak(size_t size)
{
	KEEP(malloc(size));
}

static void become(const char *path, const char *name)
{
	execl(path, name, "child", NULL);
	CHECK(!"exec");
}

static void run_as_pid(pid_t pid, const char *path, const char *name)
{
	struct clone_args arguments = { .exit_signal = SIGCHLD,
					.set_tid = (unsigned long)&pid,
					.set_tid_size = 1 };
	long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
	if (child == 0)
		become(path, name);
	int status;
	CHECK(child == pid && waitpid(pid, &status, 0) == pid && status == 0);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	if (!strcmp(argv[1], "reuse")) {
		run_as_pid(5000, argv[0], "first");
		run_as_pid(5000, argv[0], "second");
		return 0;
	}
	leak(strcmp(argv[0], "second") ? 1000000 : 2000000);
	if (!strcmp(argv[1], "exec"))
		become(argv[0], "second");
	return 0;
}
