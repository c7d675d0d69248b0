// Brings the running processes that a heap config names into its session. Dormant clients come by
// themselves; the others are attached to, on a thread that keeps the loop free, or refused.
#pragma once

#include "recording/recording.h"

struct entry;

// Called from the loop.
struct entry_callbacks {
	void (*refused)(void *context, pid_t pid, struct error *why); // Owns the error.
	void (*first_round_done)(void *context);
	void *context;
};

struct entry *entry_start(struct loop *loop, struct heap_service *service,
			  struct heap_session *session, const struct heap_config *config,
			  enum recording_entry mode, struct entry_callbacks callbacks);

// Waits for an attach that is under way. Call it before the session stops.
void entry_destroy(struct entry *entry);
