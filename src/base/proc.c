#include "base/proc.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_FILE_SIZE (256 * MIB)
#define KERNEL_THREAD_FLAG 0x00200000

struct proc_path {
	char text[128];
};

static struct proc_path path_of(pid_t pid, const char *name)
{
	struct proc_path path;
	if (pid)
		snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
	else
		snprintf(path.text, sizeof(path.text), "/proc/self/%s", name);
	return path;
}

int proc_read(pid_t pid, const char *name, struct buf *content)
{
	return file_read(path_of(pid, name).text, MAX_FILE_SIZE, content);
}

int proc_open(pid_t pid, const char *name, int flags)
{
	return open(path_of(pid, name).text, flags | O_CLOEXEC);
}

char *proc_read_link(pid_t pid, const char *name)
{
	char target[PATH_MAX];
	ssize_t length = readlink(path_of(pid, name).text, target, sizeof(target));
	return length < 0 ? NULL : xstrndup(target, length);
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
	// Field numbers, as in proc(5).
	enum {
		PPID = 4,
		GROUP,
		FLAGS = 9,
		USER = 14,
		SYSTEM,
		CHILD_USER,
		CHILD_SYSTEM,
		THREADS = 20,
		START = 22
	};
	// The name may hold anything, brackets too.
	const char *open = strchr(text, '('), *close = strrchr(text, ')');
	if (!open || !close || close < open || close[1] != ' ' || !close[2])
		return false;
	uint64_t fields[START + 1];
	const char *at = close + 3;
	for (int i = PPID; i <= START; i++) {
		char *end;
		fields[i] = strtoull(at, &end, 10);
		if (end == at)
			return false;
		at = end;
	}
	uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	*stat = (struct proc_stat){
		.state = close[2],
		.ppid = (pid_t)fields[PPID],
		.process_group = (pid_t)fields[GROUP],
		.is_kernel_thread = fields[FLAGS] & KERNEL_THREAD_FLAG,
		.cpu_ns = (fields[USER] + fields[SYSTEM]) * tick_ns,
		.children_cpu_ns = (fields[CHILD_USER] + fields[CHILD_SYSTEM]) * tick_ns,
		.start_ticks = fields[START],
		.thread_count = (uint32_t)fields[THREADS],
	};
	memcpy(stat->comm, open + 1, MIN((size_t)(close - open - 1), sizeof(stat->comm) - 1));
	return true;
}

int proc_read_stat(pid_t pid, struct proc_stat *stat)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	int errnum = proc_read(pid, "stat", &text);
	if (errnum)
		return errnum;
	return proc_parse_stat(text.data, stat) ? 0 : ESRCH;
}

const char *proc_find_field(const char *text, const char *key)
{
	size_t length = strlen(key);
	for (const char *line = text; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (!strncmp(line, key, length) && line[length] == ':')
			return line + length + 1 + strspn(line + length + 1, " \t");
	}
	return NULL;
}

uint64_t proc_field_number(const char *text, const char *key, uint64_t fallback)
{
	const char *value = proc_find_field(text, key);
	return value && *value >= '0' && *value <= '9' ? strtoull(value, NULL, 10) : fallback;
}

uint64_t proc_anonymous_bytes(pid_t pid)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	if (proc_read(pid, "status", &status))
		return 0;
	return (proc_field_number(status.data, "RssAnon", 0) +
		proc_field_number(status.data, "VmSwap", 0)) *
	       KIB;
}

long proc_read_setting(const char *name, long fallback)
{
	CLEANUP(drop_free) char *path = xasprintf("/proc/sys/%s", name);
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (file_read(path, 4 * KIB, &text))
		return fallback;
	char *end;
	long value = strtol(text.data, &end, 10);
	return end == text.data ? fallback : value;
}

static int list_numbers(const char *path, pid_list *numbers)
{
	DIR *folder = opendir(path);
	if (!folder)
		return errno;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		char *end;
		long number = strtol(entry->d_name, &end, 10);
		if (number > 0 && !*end)
			VEC_PUSH(numbers, (pid_t)number);
	}
	closedir(folder);
	return 0;
}

int proc_list_processes(pid_list *pids)
{
	return list_numbers("/proc", pids);
}

int proc_list_threads(pid_t pid, pid_list *tids)
{
	return list_numbers(path_of(pid, "task").text, tids);
}

void proc_add_descendants(pid_list *pids)
{
	CLEANUP(drop_vec) pid_list all = { 0 };
	CLEANUP(map_deinit) struct map parents = { 0 }, listed = { 0 };
	proc_list_processes(&all);
	VEC_EACH(pid, &all) {
		struct proc_stat stat;
		if (!proc_read_stat(*pid, &stat))
			map_insert(&parents, *pid)->value = stat.ppid;
	}
	VEC_EACH(pid, pids)
		map_insert(&listed, *pid);
	for (size_t before = 0; before != pids->count;) {
		before = pids->count;
		VEC_EACH(pid, &all) {
			const struct map_entry *parent = map_find(&parents, *pid);
			if (parent && map_find(&listed, parent->value) &&
			    !map_find(&listed, *pid)) {
				map_insert(&listed, *pid);
				VEC_PUSH(pids, *pid);
			}
		}
	}
}

bool pid_list_contains(const pid_list *pids, pid_t pid)
{
	VEC_EACH(listed, pids)
		if (*listed == pid)
			return true;
	return false;
}

bool proc_has_name(pid_t pid, const char *name)
{
	CLEANUP(buf_deinit) struct buf cmdline = { 0 };
	if (!proc_read(pid, "cmdline", &cmdline) && !strcmp(path_base_name(cmdline.data), name))
		return true;
	struct proc_stat stat;
	if (!proc_read_stat(pid, &stat) && !strcmp(stat.comm, name))
		return true;
	CLEANUP(drop_free) char *executable = proc_read_link(pid, "exe");
	if (!executable)
		return false;
	if (text_ends_with(executable, " (deleted)"))
		executable[strlen(executable) - strlen(" (deleted)")] = '\0';
	return !strcmp(path_base_name(executable), name);
}

int proc_open_pidfd(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}
