// Learns when and how processes end that need not be the engine's children.
#pragma once

#include "base/proc.h"

struct loop;
struct process_watch;

// The status is as from waitpid(), or -1 if the kernel no longer tells. The process has left the
// watch by then. It must not destroy the watch.
typedef void process_ended(void *context, pid_t pid, int wait_status);

// With `descendants`, those of watched processes are looked for each second and added.
struct process_watch *process_watch_create(struct loop *loop, bool descendants,
					   process_ended *ended, void *context);
void process_watch_destroy(struct process_watch *watch); // Accepts NULL.

// One that has ended already is reported from the loop like any other.
void process_watch_add(struct process_watch *watch, pid_t pid);

// Returns whether the process was watched.
bool process_watch_remove(struct process_watch *watch, pid_t pid);

size_t process_watch_count(const struct process_watch *watch);
void process_watch_list(const struct process_watch *watch, pid_list *pids);
