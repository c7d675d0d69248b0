#include "cpu/scope.h"

#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#define DELETED " (deleted)"
// As in Perfetto, patterns see no more of argument 0 than this.
#define MAX_MATCHED_BYTES 511

void cpu_identity_deinit(struct cpu_identity *identity)
{
	buf_deinit(&identity->cmdline);
	free(identity->executable);
	*identity = (struct cpu_identity){ 0 };
}

bool cpu_identity_read(pid_t pid, struct cpu_identity *identity)
{
	identity->pid = pid;
	if (proc_read(pid, "cmdline", &identity->cmdline))
		identity->cmdline.size = 0;
	char *executable = identity->executable = proc_read_link(pid, "exe");
	if (executable && text_ends_with(executable, DELETED))
		executable[strlen(executable) - strlen(DELETED)] = '\0';
	// Last, so that a caller who knows comm can tell whether an exec came in between.
	struct proc_stat stat;
	if (proc_read_stat(pid, &stat))
		return false;
	snprintf(identity->comm, sizeof(identity->comm), "%.*s", CPU_COMM_BYTES - 1, stat.comm);
	identity->parent = stat.ppid;
	identity->is_kernel_thread = stat.is_kernel_thread;
	return true;
}

const char *cpu_identity_argument0(struct cpu_identity *identity)
{
	if (identity->cmdline.size)
		return buf_text(&identity->cmdline);
	// comm is the start of the name by which the program was run, and that may be a link.
	const char *executable = identity->executable;
	if (executable && !strncmp(path_base_name(executable), identity->comm, CPU_COMM_BYTES - 1))
		return executable;
	return identity->comm;
}

void cpu_scope_init(struct cpu_scope *scope, const struct cpu_config *config, uint32_t shard)
{
	*scope = (struct cpu_scope){
		.config = &config->scope,
		.chosen_shard = shard,
		.kernel_threads =
			!config->callstacks || config->kernel_frames == CPU_KERNEL_FRAMES_ON,
	};
}

void cpu_scope_deinit(struct cpu_scope *scope)
{
	interner_deinit(&scope->additional);
}

static bool admits_by_default(const struct cpu_scope_config *config)
{
	return !config->target_pids.count && !config->target_cmdlines.count &&
	       !config->target_names.count && !config->additional_cmdline_count &&
	       !config->process_shard_count;
}

bool cpu_scope_is_open(const struct cpu_scope_config *config)
{
	return admits_by_default(config) && !config->exclude_pids.count &&
	       !config->exclude_cmdlines.count;
}

static bool has_pid(const struct cpu_pids *pids, pid_t pid)
{
	const pid_list list = { pids->items, pids->count, pids->count };
	return pid_list_contains(&list, pid);
}

static bool matches_glob(const struct cpu_strings *patterns, const char *argument0)
{
	for (size_t i = 0; i < patterns->count; i++) {
		const char *pattern = patterns->items[i];
		if (!fnmatch(pattern, pattern[0] == '/' ? argument0 : path_base_name(argument0),
			     FNM_NOESCAPE))
			return true;
	}
	return false;
}

static bool matches_name(const struct cpu_strings *names, const struct cpu_identity *identity,
			 const char *argument0)
{
	for (size_t i = 0; i < names->count; i++) {
		const char *name = names->items[i];
		if (!strcmp(name, path_base_name(argument0)) || !strcmp(name, identity->comm) ||
		    (identity->executable && !strcmp(name, path_base_name(identity->executable))))
			return true;
	}
	return false;
}

static bool admit_additional(struct cpu_scope *scope, const char *argument0)
{
	if (scope->additional.entries.count < scope->config->additional_cmdline_count)
		intern_text(&scope->additional, argument0);
	return interner_find(&scope->additional, argument0, strlen(argument0)) != INTERN_NONE;
}

enum cpu_verdict cpu_scope_judge(struct cpu_scope *scope, struct cpu_identity *identity,
				 bool descends_from_target)
{
	const struct cpu_scope_config *config = scope->config;
	char argument0[MAX_MATCHED_BYTES + 1];
	snprintf(argument0, sizeof(argument0), "%s", cpu_identity_argument0(identity));
	bool has_names = !identity->is_kernel_thread;

	if ((identity->is_kernel_thread && !scope->kernel_threads) ||
	    has_pid(&config->exclude_pids, identity->pid) ||
	    (has_names && matches_glob(&config->exclude_cmdlines, argument0)))
		return CPU_REJECTED;
	if (has_pid(&config->target_pids, identity->pid) ||
	    (config->descendants && descends_from_target) ||
	    (has_names && (matches_glob(&config->target_cmdlines, argument0) ||
			   matches_name(&config->target_names, identity, argument0))))
		return CPU_TARGETED;
	if (admits_by_default(config) ||
	    (config->process_shard_count &&
	     (uint32_t)identity->pid % config->process_shard_count == scope->chosen_shard) ||
	    (has_names && admit_additional(scope, argument0)))
		return CPU_ADMITTED;
	return CPU_REJECTED;
}

bool cpu_scope_admits_command(const struct cpu_scope_config *scope, pid_t pid,
			      const char *argument0)
{
	CLEANUP(cpu_scope_deinit) struct cpu_scope judge = { .config = scope };
	if (scope->process_shard_count)
		judge.chosen_shard = (uint32_t)pid % scope->process_shard_count;
	CLEANUP(cpu_identity_deinit) struct cpu_identity identity = { .pid = pid };
	buf_append(&identity.cmdline, argument0, strlen(argument0) + 1);
	return cpu_scope_judge(&judge, &identity, false) != CPU_REJECTED;
}

bool cpu_scope_names_running_process(const struct cpu_scope_config *scope)
{
	CLEANUP(cpu_scope_deinit) struct cpu_scope judge = { .config = scope };
	CLEANUP(drop_vec) pid_list pids = { 0 };
	proc_list_processes(&pids);
	VEC_EACH(pid, &pids) {
		CLEANUP(cpu_identity_deinit) struct cpu_identity identity = { 0 };
		if (*pid != getpid() && cpu_identity_read(*pid, &identity) &&
		    cpu_scope_judge(&judge, &identity, false) == CPU_TARGETED)
			return true;
	}
	return false;
}
