// The engine's side of the in-program walk: computes compact rules and publishes them for the
// clients of one user. It holds every image that it has published rules for, since a client may
// then walk through that image, and be gone, before the engine hears of it.
//
// Any thread may use a rulebook, each with its own spaces.
#pragma once

#include "unwind/unwind.h"

struct record_miss;
struct record_module;
struct rulebook;

struct error *rulebook_create(struct rulebook **ret);
void rulebook_destroy(struct rulebook *book);

// The rule table's descriptor, for the welcome. Borrowed.
int rulebook_fd(const struct rulebook *book);

// From now on the module is at its range in the space, whatever was there and whatever the maps
// later say. Works after it was unloaded or the process has gone. Returns the module's key, which
// answers the record's ticket.
uint64_t rulebook_load_module(struct rulebook *book, struct space *space,
			      const struct record_module *module);

// Publishes the rules around the missed address, and around every frame of the waiting thread.
// The caller then answers the ticket.
void rulebook_serve_miss(struct rulebook *book, struct unwinder *unwinder, struct space *space,
			 const struct record_miss *miss);

// The next miss is often near the last. Publishes the nth nearest chunk of code, counting from 0.
// Returns false once that is no longer worth while.
bool rulebook_publish_nearby(struct rulebook *book, struct space *space, uint64_t address,
			     unsigned nth);
