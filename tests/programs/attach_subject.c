// A program to attach to. It obeys a command on each line of input and answers "done". Each leak_*
// function leaks 1 MiB in a way of its own.
#define _GNU_SOURCE
#include "attach_filter.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

enum {
	MIB = 1 << 20
};

void leak_in_linked(void) __attribute__((weak));

static void *(*volatile stored_malloc)(size_t) = malloc;
static char text[MIB];
static void *held;

NOINLINE static void leak_directly(void)
{
	KEEP(malloc(MIB));
}

NOINLINE static void leak_by_strdup(void)
{
	memset(text, 'x', sizeof(text) - 1);
	KEEP(strdup(text));
}

NOINLINE static void leak_by_pointer(void)
{
	KEEP(stored_malloc(MIB));
}

NOINLINE static void leak_by_dlsym(void)
{
	void *(*found)(size_t, size_t) = dlsym(RTLD_DEFAULT, "calloc");
	KEEP(found(1, MIB));
}

NOINLINE static void leak_aligned(void)
{
	void *block;
	CHECK(!posix_memalign(&block, 4096, MIB));
	KEEP(block);
}

NOINLINE static void leak_by_growing(void)
{
	KEEP(realloc(held, MIB));
	held = NULL;
}

NOINLINE static void free_again(void)
{
	void *block = malloc(MIB);
	KEEP(block);
	free(block);
}

NOINLINE static void leak_at_start(void)
{
	KEEP(malloc(MIB));
}

static void leak_every_way(void)
{
	leak_directly();
	leak_by_strdup();
	leak_by_pointer();
	leak_by_dlsym();
	leak_aligned();
	leak_by_growing();
	free_again();
	if (leak_in_linked)
		leak_in_linked();
}

// Only the executable's own run path leads to the library.
static void leak_in_plugin(void)
{
	void *plugin = dlopen("libplugin.so", RTLD_LAZY);
	CHECK(plugin);
	void (*leak)(void) = dlsym(plugin, "leak_in_loaded");
	leak();
	CHECK(!dlclose(plugin));
}

// errno and dlerror() must outlast an attach that happens during the wait.
static void keep_errors(void)
{
	CHECK(!dlopen("libmissing.so", RTLD_NOW));
	say("waiting");
	errno = EDOM;
	await_line();
	CHECK(errno == EDOM);
	const char *message = dlerror();
	CHECK(message && strstr(message, "libmissing.so"));
}

static void fork_leaker(void)
{
	int done[2];
	CHECK(!pipe(done));
	if (!fork()) {
		leak_directly();
		close(done[1]);
		for (;;)
			pause();
	}
	close(done[1]);
	CHECK(!read(done[0], text, 1));
	close(done[0]);
}

static void obey(const char *command, char **argv)
{
	if (!*command)
		leak_directly();
	else if (!strcmp(command, "all"))
		leak_every_way();
	else if (!strcmp(command, "plugin"))
		leak_in_plugin();
	else if (!strcmp(command, "errors"))
		keep_errors();
	else if (!strcmp(command, "no-errors"))
		CHECK(!dlerror());
	else if (!strcmp(command, "die-of-urg"))
		signal(SIGURG, _exit);
	else if (!strcmp(command, "die-of-winch"))
		signal(SIGWINCH, _exit);
	else if (!strcmp(command, "fork"))
		fork_leaker();
	else if (!strcmp(command, "exec"))
		CHECK(!execv(argv[0], argv));
	else if (!strcmp(command, "churn"))
		for (int i = 0; i < 300000; i++)
			KEEP(held = realloc(held, 16 + i % 2 * 64));
	else if (!strcmp(command, "kill-on-memfd"))
		forbid(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
	else if (!strcmp(command, "kill-on-reboot"))
		forbid(SYS_reboot, SECCOMP_RET_KILL_PROCESS);
	else if (!strcmp(command, "fail-on-memfd"))
		forbid(SYS_memfd_create, SECCOMP_RET_ERRNO | EPERM);
	else if (!strcmp(command, "fail-on-socketpair"))
		forbid(SYS_socketpair, SECCOMP_RET_ERRNO | EPERM);
	else if (!strcmp(command, "use-up-descriptors"))
		CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }));
	else if (!strcmp(command, "strict"))
		CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	else if (!strcmp(command, "undumpable"))
		CHECK(!prctl(PR_SET_DUMPABLE, 0));
	else if (!strcmp(command, "trace-me"))
		CHECK(!ptrace(PTRACE_TRACEME, 0, 0, 0));
	else if (!strcmp(command, "jail"))
		CHECK(!chroot("jail") && !chdir("/") && !setgid(65534) && !setuid(65534));
	else
		CHECK(!"a known command");
}

int main(int argc, char **argv)
{
	leak_at_start();
	held = malloc(16);
	// Where Yama is on, only this lets the same user's cairn in.
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	char line[64];
	for (size_t length = 0; read(STDIN_FILENO, &line[length], 1) == 1;) {
		if (line[length++] != '\n')
			continue;
		line[length - 1] = '\0';
		obey(line, argv);
		say("done");
		length = 0;
	}
	return 0;
}
