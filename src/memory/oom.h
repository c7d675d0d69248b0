// Evidence of the out-of-memory killer. Only the kernel's log names its victims, and few may read
// that, so this goes by the kernel's counts of kills. Not synchronised.
#pragma once

#include "base/macros.h"

#include <sys/types.h>

// The count for the whole machine, which includes kills at a control group's limit.
struct oom_watch {
	uint64_t kills;
	uint64_t checked_ns;
	uint64_t risen_ns; // When it was last seen to have risen; 0 if never.
};

void oom_watch_init(struct oom_watch *watch);
void oom_watch_check(struct oom_watch *watch);

// Checks, and tells whether the count has risen in the last few seconds.
bool oom_watch_struck(struct oom_watch *watch);

// A process's memory control group. A zeroed one stands for an unknown group.
struct oom_group {
	char *events_path;
	uint64_t kills;
	uint64_t limit; // The lowest of the group and those above it, in bytes; 0 if there is none.
};

void oom_group_init(struct oom_group *group, pid_t pid);
void oom_group_deinit(struct oom_group *group);

// True if the group is known to have had no kill since oom_group_init().
bool oom_group_was_spared(const struct oom_group *group);
