// What the service keeps for each user: a rule table that no other user sees, and what counts
// towards that user's limits. All but user_charge() needs the service's lock.
#pragma once

#include "base/map.h"
#include "heap/service.h"

#include <stdatomic.h>

struct user {
	uid_t uid;
	bool trusted;
	struct rulebook *rules; // NULL until a program of the user's is admitted.
	uint32_t handshakes, processes;
	uint64_t memory_limit;
	_Atomic uint64_t memory_bytes;
	bool told_of_limit;
};

struct users {
	struct heap_user_limits limits;
	struct map by_uid;
};

// Root, or the engine's own user.
bool user_is_trusted(uid_t uid);

// Limits left 0 get their defaults.
void users_init(struct users *users, struct heap_user_limits limits);
void users_deinit(struct users *users);

// Makes the user if need be. It lasts while it has handshakes or processes.
struct user *users_get(struct users *users, uid_t uid);

// Frees the users that have neither, with their rule tables and the images that those hold.
void users_drop_idle(struct users *users);

// Why the user may not have another profile, with a ring of that size; or NULL.
struct error *users_check_room(const struct users *users, const struct user *user,
			       uint64_t ring_bytes);

// Returns whether the user is still within the limit on memory.
static inline bool user_charge(struct user *user, int64_t bytes)
{
	uint64_t total = atomic_fetch_add(&user->memory_bytes, (uint64_t)bytes) + (uint64_t)bytes;
	return total <= user->memory_limit;
}
