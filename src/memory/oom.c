#include "memory/oom.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"

// A large victim takes a while to give up its memory, and only then ends.
#define RECENT_NS (5 * NS_PER_S)
#define NO_COUNT UINT64_MAX
#define NO_LIMIT (UINT64_C(1) << 62)

static const struct hierarchy {
	const char *marker; // In /proc/PID/cgroup, before the group's path.
	const char *mount;
	const char *events_file;
	const char *limit_file;
} hierarchies[] = {
	{ ":memory:", "/sys/fs/cgroup/memory", "memory.oom_control", "memory.limit_in_bytes" },
	{ "0::", "/sys/fs/cgroup", "memory.events", "memory.max" },
};

static uint64_t read_kill_count(const char *path)
{
	static const char key[] = "\noom_kill ";
	CLEANUP(buf_deinit) struct buf text = { 0 };
	const char *line = file_read(path, MIB, &text) == 0 ? strstr(text.data, key) : NULL;
	return line ? strtoull(line + strlen(key), NULL, 10) : NO_COUNT;
}

void oom_watch_init(struct oom_watch *watch)
{
	*watch = (struct oom_watch){ .kills = NO_COUNT };
	oom_watch_check(watch);
}

void oom_watch_check(struct oom_watch *watch)
{
	uint64_t kills = read_kill_count("/proc/vmstat");
	watch->checked_ns = monotonic_ns();
	if (kills == NO_COUNT)
		return;
	if (kills > watch->kills)
		watch->risen_ns = watch->checked_ns;
	watch->kills = kills;
}

bool oom_watch_struck(struct oom_watch *watch)
{
	oom_watch_check(watch);
	return watch->risen_ns && watch->checked_ns - watch->risen_ns < RECENT_NS;
}

static void examine_folder(struct oom_group *group, const struct hierarchy *hierarchy,
			   const char *folder)
{
	CLEANUP(drop_free)
	char *limit_path = xasprintf("%s%s/%s", hierarchy->mount, folder, hierarchy->limit_file);
	CLEANUP(buf_deinit) struct buf text = { 0 };
	uint64_t limit = file_read(limit_path, KIB, &text) == 0 ? strtoull(text.data, NULL, 10) : 0;
	if (limit && limit < NO_LIMIT && (!group->limit || limit < group->limit))
		group->limit = limit;
	if (group->events_path)
		return;
	CLEANUP(drop_free)
	char *events = xasprintf("%s%s/%s", hierarchy->mount, folder, hierarchy->events_file);
	group->kills = read_kill_count(events);
	if (group->kills != NO_COUNT)
		group->events_path = take_ptr(&events);
}

void oom_group_init(struct oom_group *group, pid_t pid)
{
	*group = (struct oom_group){ 0 };
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (proc_read(pid, "cgroup", &text) != 0)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(hierarchies); i++) {
		char *folder = strstr(text.data, hierarchies[i].marker);
		if (!folder)
			continue;
		folder += strlen(hierarchies[i].marker);
		folder[strcspn(folder, "\n")] = '\0';
		// Going up also finds the group of a container that has it mounted at the root.
		for (char *cut = strchr(folder, '\0'); cut; cut = strrchr(folder, '/')) {
			*cut = '\0';
			examine_folder(group, &hierarchies[i], folder);
		}
		return;
	}
}

void oom_group_deinit(struct oom_group *group)
{
	free(group->events_path);
	*group = (struct oom_group){ 0 };
}

bool oom_group_was_spared(const struct oom_group *group)
{
	return group->events_path && read_kill_count(group->events_path) == group->kills;
}
