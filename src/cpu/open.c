#include "cpu/open.h"

#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"
#include "cpu/pmu.h"
#include "cpu/probe.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REFUSAL "perf events are not available"
#define LOWER_PARANOID "sudo sysctl kernel.perf_event_paranoid="

int perf_open(const struct perf_event_attr *attr, pid_t task, int cpu, int leader)
{
	struct perf_event_attr sized = *attr;
	sized.size = sizeof(sized);
	return (int)syscall(SYS_perf_event_open, &sized, task, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

struct perf_event_attr perf_dummy_attr(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
}

static int try_dummy(bool in_kernel)
{
	struct perf_event_attr attr = perf_dummy_attr();
	attr.exclude_kernel = !in_kernel;
	CLEANUP(drop_fd) int fd = perf_open(&attr, 0, PERF_ANY_CPU, -1);
	return fd < 0 ? errno : 0;
}

bool perf_may_count_kernel(void)
{
	return !try_dummy(true);
}

struct perf_rules perf_rules_read(void)
{
	return (struct perf_rules){
		.paranoid = proc_read_setting("kernel/perf_event_paranoid", 2),
		.has_seccomp_filter = prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER,
	};
}

struct error *perf_refusal(int errnum, struct perf_rules rules)
{
	struct error *err = error_from_errno(errnum, REFUSAL);
	if (errnum == EACCES && rules.paranoid > 2)
		return error_hint(
			err,
			"kernel.perf_event_paranoid is %ld; allow them with: " LOWER_PARANOID "2",
			rules.paranoid);
	if (rules.has_seccomp_filter)
		return error_hint(err, "a seccomp filter forbids perf_event_open; in Docker, start "
				       "the container with --cap-add PERFMON");
	if (errnum == EACCES || errnum == EPERM)
		return error_hint(err, "a security module such as SELinux forbids them; allow "
				       "perf_event for cairn, or run it as root");
	return error_hint(err, "this kernel or sandbox lacks them (CONFIG_PERF_EVENTS)");
}

bool cpu_error_is_refusal(const struct error *err)
{
	return err && strstr(err->message, REFUSAL);
}

static struct error *explain_denial(struct error *err, const struct perf_event_attr *attr,
				    pid_t task)
{
	long paranoid = perf_rules_read().paranoid;
	if (task == PERF_ALL_TASKS)
		return error_hint(
			err,
			"kernel.perf_event_paranoid is %ld; run as root, or: " LOWER_PARANOID "0",
			paranoid);
	if (!attr->exclude_kernel && !perf_may_count_kernel())
		return error_hint(
			err,
			"kernel.perf_event_paranoid is %ld, which hides the kernel; run as "
			"root, or: " LOWER_PARANOID "1",
			paranoid);
	CLEANUP(buf_deinit) struct buf status = { 0 };
	if (task <= 0 || proc_read(task, "status", &status))
		return error_hint(err, "run cairn as root");
	uint64_t owner = proc_field_number(status.data, "Uid", getuid());
	if (owner != getuid())
		return error_hint(err, "it belongs to another user (uid %u); run cairn with sudo",
				  (unsigned)owner);
	return error_hint(err,
			  "it has changed its rights or made itself undumpable; run cairn with "
			  "sudo, or start the program with cairn");
}

static struct error *explain_unsupported(int errnum, const char *name,
					 const struct perf_event_attr *attr)
{
	struct error *err = error_create("this machine cannot %s %s",
					 attr->sample_period ? "sample" : "count", name);
	err->errnum = errnum;
	bool is_hardware = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
			   attr->type == PERF_TYPE_RAW;
	if (is_hardware && !pmu_has_hardware())
		return error_hint(err, "it has no hardware counters, like most virtual machines; "
				       "cpu-clock needs none");
	if (errnum == EINVAL && attr->inherit && (attr->sample_type & PERF_SAMPLE_READ))
		return error_hint(err, "before Linux 6.12, followers need the right to sample "
				       "whole CPUs: run as root");
	return error_hint(err, "the kernel says: %s; cpu-clock works everywhere", strerror(errnum));
}

struct error *perf_open_error(int errnum, const struct cpu_event *event,
			      const struct perf_event_attr *attr, pid_t task)
{
	if (errnum == EMFILE || errnum == ENFILE)
		return error_hint(
			error_from_errno(errnum, "cannot open perf events"),
			"each thread needs a descriptor for each CPU; raise `ulimit -Hn`");
	int dummy_errnum = try_dummy(false);
	if (dummy_errnum)
		return perf_refusal(dummy_errnum, perf_rules_read());

	CLEANUP(drop_free) char *name = event ? cpu_event_name(event) : xstrdup("cpu-clock");
	if (errnum == ENOENT || errnum == EOPNOTSUPP || errnum == EINVAL || errnum == ENODEV)
		return explain_unsupported(errnum, name, attr);
	struct error *err;
	if (task > 0)
		err = error_from_errno(errnum, "cannot sample process %d", task);
	else if (task == PERF_ALL_TASKS)
		err = error_from_errno(errnum, "cannot sample all processes");
	else
		err = error_from_errno(errnum, "cannot sample %s",
				       attr->exclude_kernel ? name : "the kernel");
	return errnum == EACCES || errnum == EPERM ? explain_denial(err, attr, task) : err;
}
