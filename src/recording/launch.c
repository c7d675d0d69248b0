#include "recording/launch.h"

#include "base/alloc.h"
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct signal_state {
	sigset_t mask;
	struct sigaction on_child;
};

static struct error *exec_error(const char *name, int errnum, int *status)
{
	*status = errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	struct error *err = error_from_errno(errnum, "cannot run %s", name);
	bool is_here = access(name, F_OK) == 0;
	if (errnum == ENOENT && is_here && !strchr(name, '/'))
		error_hint(err, "it is not in $PATH; for the file in this folder, write ./%s",
			   name);
	else if (errnum == ENOENT && is_here)
		error_hint(err,
			   "the file is there, but the interpreter or loader that it names is not");
	else if (errnum == ENOENT && strchr(name, ' '))
		error_hint(err,
			   "give the program and its arguments as separate words, or use sh -c");
	else if (errnum == ENOENT)
		error_hint(err, "check the spelling, or give the program's full path");
	else if (errnum == EACCES)
		error_hint(err, "it must be a file that you may execute (chmod +x)");
	return err;
}

static int runnable_errno(const char *path)
{
	struct stat file;
	if (stat(path, &file) || faccessat(AT_FDCWD, path, X_OK, AT_EACCESS))
		return errno;
	return S_ISREG(file.st_mode) ? 0 : EACCES;
}

static int search_path_errno(const char *name)
{
	const char *folders = getenv("PATH");
	int errnum = ENOENT;
	for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
		int length = (int)strcspn(at, ":");
		CLEANUP(drop_free)
		char *path = xasprintf("%.*s%s%s", length, at, length ? "/" : "", name);
		int found = runnable_errno(path);
		if (!found)
			return 0;
		if (found == EACCES && access(path, F_OK) == 0)
			errnum = EACCES;
		at += length;
		if (!*at)
			return errnum;
	}
}

struct error *launch_check(const char *name, int *status)
{
	int errnum = !*name		 ? ENOENT
		     : strchr(name, '/') ? runnable_errno(name)
					 : search_path_errno(name);
	return errnum ? exec_error(name, errnum, status) : NULL;
}

static void hold_signals(struct signal_state *before)
{
	static const int taken[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD };
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		sigaddset(&set, taken[i]);
	sigprocmask(SIG_BLOCK, &set, &before->mask);
	// While SIGCHLD is ignored, exit statuses are thrown away.
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &before->on_child);
}

static void extend_environment(const struct launch_request *request)
{
	for (const char *const *entry = request->environment; entry && *entry; entry++)
		putenv((char *)*entry);
	if (!request->library)
		return;
	// First, so that its hooks come before those of a preloaded allocator.
	const char *others = getenv("LD_PRELOAD");
	bool has_others = others && *others;
	CLEANUP(drop_free)
	char *list = xasprintf("%s%s%s", request->library, has_others ? ":" : "",
			       has_others ? others : "");
	setenv("LD_PRELOAD", list, true);
}

static ssize_t read_byte(int gate)
{
	char byte;
	ssize_t got;
	while ((got = read(gate, &byte, 1)) < 0 && errno == EINTR)
		;
	return got;
}

static _Noreturn void become_program(const struct launch_request *request, int gate,
				     const struct signal_state *signals)
{
	extend_environment(request);
	if (!request->patience_ms && read_byte(gate) != 1)
		_exit(EXIT_CAIRN_FAILED);
	sigaction(SIGCHLD, &signals->on_child, NULL);
	sigprocmask(SIG_SETMASK, &signals->mask, NULL);
	if (request->patience_ms)
		poll(&(struct pollfd){ .fd = gate, .events = POLLIN }, 1,
		     (int)request->patience_ms);
	execvp(request->command[0], request->command);
	int status;
	error_report(exec_error(request->command[0], errno, &status));
	send(gate, "!", 1, MSG_NOSIGNAL);
	_exit(status);
}

// A pipe or socket must close when the program closes it, not when the engine ends. The engine's
// own descriptors are told apart by being close-on-exec.
static void release_inherited_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
			close(fd);
	}
	if (folder)
		closedir(folder);
	CLEANUP(drop_fd) int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
}

void launch_prepare_engine(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

// Like fork(), but the new process is no child that wait() would find.
static pid_t fork_unrelated(void)
{
	int adopts_orphans = 0;
	prctl(PR_GET_CHILD_SUBREAPER, &adopts_orphans);
	// An orphan would come straight back. Without an exit signal a child is hidden from wait().
	if (adopts_orphans || getpid() == 1)
		return (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
	pid_t middle = fork();
	if (middle == 0) {
		pid_t engine = fork();
		if (engine != 0)
			_exit(engine < 0 ? errno : 0);
		return 0;
	}
	int status = 0;
	if (middle < 0 || waitpid(middle, &status, 0) < 0)
		return -1;
	// The program must not start with our SIGCHLD pending.
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigtimedwait(&child, NULL, &(struct timespec){ 0 });
	errno = WEXITSTATUS(status);
	return status ? -1 : middle;
}

static struct error *split(const struct launch_request *request, bool beside, struct launch *launch)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_hint(error_from_errno(errno, "cannot start %s", request->command[0]),
				  "raise the limit on open files (ulimit -n)");
	CLEANUP(drop_fd) int engine_end = ends[0], program_end = ends[1];
	struct signal_state signals;
	hold_signals(&signals);
	pid_t original = getpid(), forked = beside ? fork_unrelated() : fork();
	if (forked < 0)
		return error_hint(error_from_errno(errno, "cannot start %s", request->command[0]),
				  "raise the limit on processes (ulimit -u)");
	if (beside == (forked > 0)) {
		drop_fd(&engine_end);
		become_program(request, program_end, &signals);
	}
	if (beside)
		setsid();
	else
		prctl(PR_SET_CHILD_SUBREAPER, 1);
	release_inherited_descriptors();
	launch_prepare_engine();
	*launch =
		(struct launch){ .pid = beside ? original : forked, .gate = take_fd(&engine_end) };
	return NULL;
}

struct error *launch_child(const struct launch_request *request, struct launch *launch)
{
	return split(request, false, launch);
}

struct error *launch_beside(const struct launch_request *request, struct launch *launch)
{
	return split(request, true, launch);
}

bool launch_release(struct launch *launch)
{
	CLEANUP(drop_fd) int gate = take_fd(&launch->gate);
	send(gate, "!", 1, MSG_NOSIGNAL);
	return read_byte(gate) != 1;
}

void launch_abort(struct launch *launch)
{
	drop_fd(&launch->gate);
}
