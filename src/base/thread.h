// The engine's threads, and locks that are released on every way out of a scope.
#pragma once

#include "base/error.h"

#include <pthread.h>

// Starts a thread with all signals blocked: they are the event loop's. The name has at most 15
// bytes. The caller joins it.
struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data);

// Asks that the calling thread, when it wakes, need not wait behind busy ones.
void thread_run_promptly(void);

// How many processors this process may run on; at least 1.
unsigned usable_cpu_count(void);

// Waits on a condition variable for at most that long. Returns false if the time ran out.
bool cond_wait_ns(pthread_cond_t *cond, pthread_mutex_t *mutex, uint64_t timeout_ns);

static inline pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void drop_lock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

// Holds the mutex until the end of the enclosing block.
#define LOCK_SCOPE(mutex)  \
	CLEANUP(drop_lock) \
	__attribute__((unused)) pthread_mutex_t *scope_lock_ = mutex_acquire(mutex)
