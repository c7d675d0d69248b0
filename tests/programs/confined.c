// Confines itself in the ways that its arguments name, as servers do. It then allocates 1,000 bytes
// in each of itself, a new thread and a forked child. At "--" it runs the rest as a command
// instead.
#define _GNU_SOURCE
#include "program.h"

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
	NOBODY = 65534
};

#define LEAKS(name)                              \
	static NOINLINE void *name(void *unused) \
	{                                        \
		KEEP(malloc(1000));              \
		return unused;                   \
	}
LEAKS(in_process)
LEAKS(in_thread)
LEAKS(in_child)

static void kill_on(int number)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(rules[0]), rules };
	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
}

// The current folder is in /tmp too, and stays in reach.
static void cover_tmp(void)
{
	CHECK(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	CHECK(!mount("none", "/tmp", "tmpfs", 0, NULL));
}

static void use_up_descriptors(void)
{
	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 8, 8 }));
	while (dup(0) >= 0)
		continue;
}

static void confine(const char *way)
{
	if (!strcmp(way, "setuid"))
		CHECK(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY));
	else if (!strcmp(way, "chroot"))
		CHECK(!chroot(".") && !chdir("/"));
	else if (!strcmp(way, "private-tmp"))
		cover_tmp();
	else if (!strcmp(way, "private-network"))
		CHECK(!unshare(CLONE_NEWNET));
	else if (!strcmp(way, "private-users"))
		CHECK(!unshare(CLONE_NEWUSER));
	else if (!strcmp(way, "undumpable"))
		CHECK(!prctl(PR_SET_DUMPABLE, 0));
	else if (!strcmp(way, "clearenv"))
		CHECK(!clearenv());
	else if (!strcmp(way, "no-ptrace"))
		kill_on(SYS_ptrace);
	else if (!strcmp(way, "no-sockets"))
		kill_on(SYS_socket);
	else if (!strcmp(way, "no-descriptors"))
		use_up_descriptors();
	else
		CHECK(!"a known way");
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--"))
			CHECK(!execv(argv[i + 1], argv + i + 1));
		confine(argv[i]);
	}
	in_process(NULL);
	pthread_t thread;
	CHECK(!pthread_create(&thread, NULL, in_thread, NULL) && !pthread_join(thread, NULL));
	if (fork() == 0) {
		in_child(NULL);
		_exit(0);
	}
	int status;
	CHECK(wait(&status) > 0 && status == 0);
}
