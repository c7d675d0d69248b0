#include "cli/record_program.h"

#include "base/clock.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_children(void)
{
	siginfo_t info;
	return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static void list_children(const pid_list *except, pid_list *children)
{
	CLEANUP(drop_vec) pid_list all = { 0 };
	proc_list_processes(&all);
	VEC_EACH(pid, &all) {
		struct proc_stat stat;
		if (!proc_read_stat(*pid, &stat) && stat.ppid == getpid() &&
		    !pid_list_contains(except, *pid))
			VEC_PUSH(children, *pid);
	}
}

uint64_t record_program_cpu_ns(const struct record_program *program)
{
	struct rusage used;
	if (!program->is_child || getrusage(RUSAGE_CHILDREN, &used))
		return 0;
	return (uint64_t)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * NS_PER_S +
	       (uint64_t)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) * NS_PER_US -
	       program->earlier_cpu_ns;
}

struct error *record_program_launch(struct record_program *program,
				    const struct launch_request *request, bool beside)
{
	*program = (struct record_program){ .is_child = !beside, .exit_status = EXIT_CAIRN_FAILED };
	program->earlier_cpu_ns = record_program_cpu_ns(program);
	if (!beside && has_children())
		list_children(&(pid_list){ 0 }, &program->inherited_children);
	struct error *err = (beside ? launch_beside : launch_child)(request, &program->launch);
	program->running = !err;
	return err;
}

void record_program_deinit(struct record_program *program)
{
	VEC_FREE(&program->inherited_children);
}

void record_program_forward(const struct record_program *program,
			    const struct signalfd_siginfo *info)
{
	pid_t pid = program->launch.pid;
	// Under --exec the program is the one that others know and signal.
	if (!program->running || !program->is_child || (pid_t)info->ssi_pid == pid)
		return;
	// The terminal signals the whole foreground group, but tells only a session's leader that
	// it has hung up.
	bool to_leader_only = info->ssi_signo == SIGHUP && getsid(0) == getpid();
	if (info->ssi_code == SI_KERNEL && !to_leader_only && getpgid(pid) == getpgrp())
		return;
	kill(pid, (int)info->ssi_signo);
}

pid_t record_program_reap(struct record_program *program, int *wait_status)
{
	pid_t pid;
	pid_list *inherited = &program->inherited_children;
	while ((pid = waitpid(-1, wait_status, WNOHANG)) > 0 && pid_list_contains(inherited, pid))
		for (size_t i = inherited->count; i--;)
			if (inherited->items[i] == pid)
				VEC_SWAP_REMOVE(inherited, i);
	if (program->running && pid == program->launch.pid) {
		program->running = false;
		program->exit_status = WIFSIGNALED(*wait_status) ? 128 + WTERMSIG(*wait_status)
								 : WEXITSTATUS(*wait_status);
	}
	return MAX(pid, 0);
}

bool record_program_tree_runs(const struct record_program *program, pid_list *children)
{
	if (program->running || (!children && !program->inherited_children.count))
		return program->running || has_children();
	CLEANUP(drop_vec) pid_list unwanted = { 0 };
	children = children ? children : &unwanted;
	list_children(&program->inherited_children, children);
	return children->count > 0;
}
