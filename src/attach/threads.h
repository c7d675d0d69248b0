// Which of a process's threads to try, judged from /proc without stopping any.
#pragma once

#include "base/proc.h"

// Appends those that a stop would not harm, best first: waiting threads before running ones, and
// the main thread after others of its kind. Returns 0 or an errno value.
int threads_list_candidates(pid_t pid, pid_list *tids);

// Whether the thread is still fit to be stopped.
bool thread_is_candidate(pid_t tid);
