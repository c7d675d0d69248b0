#include "attach/attach.h"
#include "base/loop.h"
#include "base/proc.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/doctor_probes.h"
#include "cpu/probe.h"
#include "heap/service.h"
#include "image/program.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>

enum {
	OPTION_PID = 1
};

static const struct option_spec options[] = {
	{ OPTION_PID, 'p', "pid", "PID", "Examine what can be recorded of this running process.",
	  COMPLETE_PIDS },
	{ 0 },
};

static void print_detail(const char *label, const char *text)
{
	while (text && *text) {
		CLEANUP(buf_deinit) struct buf line = { 0 };
		size_t length = strcspn(text, "\n");
		text_append_printable(&line, text, length);
		printf("      %s%s\n", label, buf_text(&line));
		text += length + (text[length] == '\n');
	}
}

// Prints one row, destroys the error and returns whether the capability works.
static bool show(const char *capability, const char *purpose, struct error *err)
{
	bool works = !err;
	printf("%-5s %-16s %s\n", works ? "ok" : "no", capability, purpose);
	if (err) {
		print_detail("", err->message);
		print_detail("hint: ", err->hint);
	}
	error_destroy(err);
	fflush(stdout);
	return works;
}

static bool examine_machine(void)
{
	bool heap = show("preload", "heap profiles of programs that cairn starts",
			 doctor_try_preload());
	bool cpu = show("perf events", "CPU profiles of your own programs", cpu_probe_own(NULL));
	if (cpu) {
		uint64_t ring_bytes = 0;
		struct error *err = cpu_probe_locked_memory(&ring_bytes);
		CLEANUP(drop_free)
		char *purpose = xasprintf("buffers for CPU samples: %s for each CPU",
					  format_size(ring_bytes).text);
		show("locked memory", purpose, err);
		show("kernel time", "samples taken inside the kernel", cpu_probe_kernel());
		show("all processes", "CPU profiles of the whole machine, with --all",
		     cpu_probe_all());
	}
	show("kernel symbols", "names for kernel frames", cpu_probe_kernel_symbols());
	show("ptrace", "heap profiles of running programs that were not prepared",
	     doctor_try_ptrace());
	show("run directory", "waking programs started with LD_PRELOAD=libcairn.so",
	     doctor_try_run_directory());
	show("traced", "only for 'cairn daemon', which serves Perfetto", doctor_try_traced());
	return heap && cpu;
}

static bool has_dormant_client(pid_t pid)
{
	struct loop *loop = NULL;
	error_destroy(loop_create(&loop));
	if (!loop)
		return false;
	struct heap_service *service = heap_service_create(loop, NULL);
	error_destroy(heap_service_open_run_directory(service, -1));
	bool dormant = heap_service_probe(service, pid) == HEAP_CLIENT_DORMANT;
	heap_service_destroy(service);
	loop_destroy(loop);
	return dormant;
}

static bool examine_process(pid_t pid, const struct proc_stat *stat)
{
	CLEANUP(buf_deinit) struct buf name = { 0 };
	text_append_printable(&name, stat->comm, strlen(stat->comm));
	printf("%s (pid %d)\n", buf_text(&name), pid);
	bool heap = has_dormant_client(pid)
			    ? show("heap", "through its dormant client", NULL)
			    : show("heap", "by attaching with ptrace", attach_check(pid));
	CLEANUP(program_deinit) struct program program = { 0 };
	program_examine_process(pid, &program);
	if (heap)
		show("whole heap", "all of its allocations pass through malloc",
		     program_error(&program));
	return show("perf events", "its CPU profile", cpu_probe_process(pid)) && heap;
}

static struct error *take_pid(void *pid, int id, const char *value)
{
	(void)id;
	return parse_number(value, 1, INT_MAX, pid);
}

static int run_doctor(const struct command *self, int argc, char **argv)
{
	uint64_t pid = 0;
	struct operands operands;
	struct error *err = command_parse(self, argc, argv, take_pid, &pid, &operands);
	if (!err && operands.count)
		err = error_hint(error_create("doctor does not take '%s'", operands.words[0]),
				 "for one process, use -p PID");
	if (err)
		return command_fail(self, err);
	// The probes wait for their children.
	signal(SIGCHLD, SIG_DFL);
	if (!pid)
		return !examine_machine();
	struct proc_stat stat;
	if (proc_read_stat((pid_t)pid, &stat))
		return command_fail(
			self, error_hint(error_create("cannot examine process %d: no such process",
						      (pid_t)pid),
					 "look its id up with pgrep"));
	return !examine_process((pid_t)pid, &stat);
}

COMMAND(doctor) = {
	.name = "doctor",
	.rank = 6,
	.summary = "find out what works on this machine, and how to mend the rest",
	.usage = "[-p PID]",
	.description =
		"Tries each capability for real, as the user who runs it, and gives the remedy for "
		"each that fails.\n"
		"Exits with 0 if both the heap and CPU time can be recorded, and otherwise with 1.",
	.examples = "cairn doctor\ncairn doctor -p 4242",
	.options = { options },
	.failure_status = 2,
	.run = run_doctor,
};
