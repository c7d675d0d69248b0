// A thread that drains the rings of the profiles it was given, takes their dumps and ends them.
//
// It sleeps on a doorbell that its clients share, and looks on a tick too, since they ring only
// when a ring fills or a thread waits. Requests may come from any thread and keep their order.
#pragma once

#include "heap/dump.h"

struct heap_profile;
struct worker;

struct error *worker_start(struct worker **ret);

// It must have no profile left.
void worker_stop(struct worker *worker);

int worker_doorbell_fd(const struct worker *worker);

// How many profiles it has.
unsigned worker_load(const struct worker *worker);

// It has been on one job for so long that its clients had better give up.
bool worker_is_stuck(const struct worker *worker);

// If it has an earlier profile of the same pid, that one ends first, with `previous_end`.
void worker_adopt(struct worker *worker, struct heap_profile *profile, enum heap_end previous_end);

// The name may be NULL.
void worker_dump_session(struct worker *worker, const struct heap_session *session,
			 HeapDetail__Reason reason, const char *name);
void worker_end_session(struct worker *worker, const struct heap_session *session,
			enum heap_end end);
