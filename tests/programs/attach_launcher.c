// Runs a command as its child when a line of input comes; or becomes the command at once, with the
// system call that an option names forbidden.
#include "attach_filter.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
	if (!strncmp(argv[1], "--forbid-", 9)) {
		forbid(strcmp(argv[1], "--forbid-ptrace") ? SYS_pidfd_getfd : SYS_ptrace,
		       SECCOMP_RET_ERRNO | EPERM);
		CHECK(!execv(argv[2], argv + 2));
	}
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	await_line();
	if (!fork())
		CHECK(!execv(argv[1], argv + 1));
	wait(NULL);
	return 0;
}
