// Which of a process's threads to try, judged from /proc without stopping any.
#pragma once

#include "arch/thread_state.h"
#include "base/proc.h"

// Appends those that a stop would not harm, best first: waiting threads before running ones, and
// the main thread after others of its kind. Returns 0 or an errno value.
int threads_list_candidates(pid_t pid, pid_list *tids);

// The call that it is blocked in, without a result; number -1 if there is none.
struct system_call thread_current_call(pid_t tid);

// Of the signals that do nothing by default, a bit for each that has no handler.
uint64_t thread_spare_signals(pid_t tid);

// Whether the thread is still fit to be stopped.
bool thread_is_candidate(pid_t tid);
