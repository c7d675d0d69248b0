#include "cli/doctor_probes.h"

#include "base/file.h"
#include "base/loop.h"
#include "base/proc.h"
#include "heap/service.h"
#include "recording/client_library.h"
#include "traced/address.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static int exit_status_of(pid_t child)
{
	int status;
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return errno;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

// Runs cairn, and collects what it prints on both streams.
static int run_cairn(char *const *arguments, struct buf *output)
{
	CLEANUP(drop_fd) int capture = memfd_create("cairn-doctor", MFD_CLOEXEC);
	pid_t child = fork();
	if (child == 0) {
		dup2(capture, STDOUT_FILENO);
		dup2(capture, STDERR_FILENO);
		execv("/proc/self/exe", arguments);
		_exit(errno);
	}
	int status = exit_status_of(child);
	lseek(capture, 0, SEEK_SET);
	output->size = 0;
	fd_read_all(capture, 64 * MIB, output);
	return status;
}

struct error *doctor_try_preload(void)
{
	CLEANUP(drop_free) char *library = NULL;
	struct error *err = client_library_for_preload(&library);
	if (err)
		return err;
	CLEANUP(drop_fd) int trace = memfd_create("cairn-doctor", 0);
	if (trace < 0)
		return error_hint(error_from_errno(errno, "cannot make shared memory"),
				  "allow memfd_create in this container's seccomp profile");
	CLEANUP(drop_free) char *path = xasprintf("/proc/self/fd/%d", trace);
	CLEANUP(buf_deinit) struct buf output = { 0 };
	char *record[] = { "cairn", "record",  "--heap", "--exact",    "-q", "-o",
			   path,    "/bin/sh", "-c",	 "name=value", NULL };
	char *report[] = { "cairn", "report", "-m", "alloc-count", "-f", "folded", path, NULL };
	int status = run_cairn(record, &output);
	if (!status && !(status = run_cairn(report, &output)) &&
	    memchr(output.data, ';', output.size))
		return NULL;
	err = error_create("a trial recording of /bin/sh %s",
			   status ? "failed" : "holds no allocation");
	if (output.size)
		error_hint(err, "it said: %.*s", (int)strcspn(output.data, "\n"), output.data);
	return error_hint(err, "check that %s is on a file system without noexec: findmnt -T %s",
			  library, library);
}

struct error *doctor_try_ptrace(void)
{
	pid_t target = fork();
	if (target == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			pause();
	}
	if (target < 0)
		return error_from_errno(errno, "cannot start a process to try it on");
	pid_t tracer = fork();
	if (tracer == 0)
		_exit(ptrace(PTRACE_SEIZE, target, NULL, NULL) ? errno : 0);
	int errnum = exit_status_of(tracer);
	kill(target, SIGKILL);
	exit_status_of(target);
	if (!errnum)
		return NULL;
	struct error *err = error_from_errno(errnum > 128 ? EPERM : errnum,
					     "cannot trace a process of your own");
	long scope = proc_read_setting("kernel/yama/ptrace_scope", 0);
	if (scope >= 3)
		error_hint(err, "kernel.yama.ptrace_scope is %ld, which only a reboot undoes",
			   scope);
	else if (scope > 0)
		error_hint(err, "run cairn with sudo, or: sudo sysctl kernel.yama.ptrace_scope=0");
	else
		error_hint(err, "a seccomp filter or security module forbids it; in Docker, add "
				"--cap-add SYS_PTRACE");
	return error_hint(
		err, "or start the program with LD_PRELOAD=libcairn.so, which needs no ptrace");
}

struct error *doctor_try_run_directory(void)
{
	struct loop *loop;
	struct error *err = loop_create(&loop);
	if (err)
		return err;
	struct heap_service *service = heap_service_create(loop, NULL);
	err = heap_service_open_run_directory(service, -1);
	heap_service_destroy(service);
	loop_destroy(loop);
	return err;
}

struct error *doctor_try_traced(void)
{
	CLEANUP(drop_fd) int connection = -1;
	struct error *err = traced_connect(&connection);
	if (err && !err->hint)
		error_hint(err, "install Perfetto and run 'sudo systemctl start traced', or set "
				"PERFETTO_PRODUCER_SOCK_NAME");
	return err;
}
