#include "recording/process_watch.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/map.h"

#include <sys/ioctl.h>
#include <unistd.h>

// From Linux 6.15, a pidfd keeps the exit status after the parent has collected it.
struct pidfd_exit_info {
	uint64_t mask;
	uint32_t others[13];
	int32_t exit_code;
};
#define PIDFD_GET_EXIT_INFO _IOWR(0xff, 11, struct pidfd_exit_info)
#define PIDFD_EXIT_BIT (1u << 3)

struct watched {
	struct process_watch *watch;
	pid_t pid;
	int pidfd;
	struct loop_watch *readable; // NULL if there is no pidfd: it is then polled.
};

struct process_watch {
	struct loop *loop;
	bool descendants;
	process_ended *ended;
	void *context;
	struct map processes;
	struct loop_timer timer;
};

static int kept_status(int pidfd)
{
	struct pidfd_exit_info info = { .mask = PIDFD_EXIT_BIT };
	return !ioctl(pidfd, PIDFD_GET_EXIT_INFO, &info) && (info.mask & PIDFD_EXIT_BIT)
		       ? info.exit_code
		       : -1;
}

// A zombie shows its status in the last field of stat. It shows 0 to those who may not know it.
static int zombie_status(pid_t pid)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	struct proc_stat stat;
	if (proc_read(pid, "stat", &text) || !proc_parse_stat(text.data, &stat) ||
	    stat.state != 'Z')
		return -1;
	return (int)strtol(strrchr(text.data, ' '), NULL, 10);
}

static void on_ended(void *data, uint32_t events)
{
	(void)events;
	const struct watched *process = data;
	struct process_watch *watch = process->watch;
	pid_t pid = process->pid;
	int status = zombie_status(pid);
	if (status < 0)
		status = kept_status(process->pidfd);
	process_watch_remove(watch, pid);
	watch->ended(watch->context, pid, status);
}

static void look_around(void *data)
{
	struct process_watch *watch = data;
	CLEANUP(drop_vec) pid_list pids = { 0 };
	process_watch_list(watch, &pids);
	if (watch->descendants)
		proc_add_descendants(&pids);
	VEC_EACH(pid, &pids) {
		struct watched *process = map_get_pointer(&watch->processes, *pid);
		struct proc_stat stat;
		if (process && process->readable)
			continue;
		bool runs = !proc_read_stat(*pid, &stat) &&
			    (stat.state != 'Z' || stat.thread_count > 1);
		if (runs)
			process_watch_add(watch, *pid);
		else if (process)
			on_ended(process, 0);
	}
}

struct process_watch *process_watch_create(struct loop *loop, bool descendants,
					   process_ended *ended, void *context)
{
	struct process_watch *watch = NEW(struct process_watch);
	*watch = (struct process_watch){
		.loop = loop, .descendants = descendants, .ended = ended, .context = context
	};
	loop_timer_start(loop, &watch->timer, NS_PER_S, NS_PER_S, look_around, watch);
	return watch;
}

void process_watch_add(struct process_watch *watch, pid_t pid)
{
	if (pid == getpid() || map_find(&watch->processes, pid))
		return;
	struct watched *process = NEW(struct watched);
	*process = (struct watched){ .watch = watch, .pid = pid, .pidfd = proc_open_pidfd(pid) };
	map_insert(&watch->processes, pid)->pointer = process;
	if (process->pidfd >= 0)
		process->readable =
			loop_watch(watch->loop, process->pidfd, EPOLLIN, on_ended, process);
	if (!process->readable && watch->timer.due_ns > monotonic_ns() + 10 * NS_PER_MS)
		loop_timer_start(watch->loop, &watch->timer, 10 * NS_PER_MS, NS_PER_S, look_around,
				 watch);
}

static void release(struct watched *process)
{
	loop_unwatch(process->watch->loop, process->readable);
	drop_fd(&process->pidfd);
	free(process);
}

bool process_watch_remove(struct process_watch *watch, pid_t pid)
{
	struct watched *process = map_get_pointer(&watch->processes, pid);
	if (process)
		release(process);
	return map_remove(&watch->processes, pid);
}

size_t process_watch_count(const struct process_watch *watch)
{
	return watch->processes.count;
}

void process_watch_list(const struct process_watch *watch, pid_list *pids)
{
	MAP_EACH(entry, &watch->processes)
		VEC_PUSH(pids, (pid_t)entry->key);
}

void process_watch_destroy(struct process_watch *watch)
{
	if (!watch)
		return;
	MAP_EACH(entry, &watch->processes)
		release(entry->pointer);
	map_deinit(&watch->processes);
	loop_timer_stop(watch->loop, &watch->timer);
	free(watch);
}
