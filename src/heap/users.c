#include "heap/users.h"

#include "base/units.h"
#include "base/vec.h"
#include "unwind/rules.h"

#include <unistd.h>

enum {
	DEFAULT_HANDSHAKES = 64,
	DEFAULT_PROCESSES = 512,
	KEPT_USERS = 64, // Beyond these, idle ones lose their rule tables.
};

bool user_is_trusted(uid_t uid)
{
	return uid == 0 || uid == geteuid();
}

void users_init(struct users *users, struct heap_user_limits limits)
{
	uint64_t machine_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	*users = (struct users){ .limits = { limits.handshakes ?: DEFAULT_HANDSHAKES,
					     limits.processes ?: DEFAULT_PROCESSES,
					     limits.memory_bytes ?: machine_bytes / 4 } };
}

void users_deinit(struct users *users)
{
	users_drop_idle(users);
	map_deinit(&users->by_uid);
}

struct user *users_get(struct users *users, uid_t uid)
{
	struct user *user = map_get_pointer(&users->by_uid, uid);
	if (user)
		return user;
	if (users->by_uid.count >= KEPT_USERS)
		users_drop_idle(users);
	user = NEW(struct user);
	user->uid = uid;
	user->trusted = user_is_trusted(uid);
	user->memory_limit = users->limits.memory_bytes;
	map_insert(&users->by_uid, uid)->pointer = user;
	return user;
}

void users_drop_idle(struct users *users)
{
	CLEANUP(drop_vec) VEC(uid_t) idle = { 0 };
	MAP_EACH(entry, &users->by_uid) {
		struct user *user = entry->pointer;
		if (user->handshakes || user->processes)
			continue;
		VEC_PUSH(&idle, user->uid);
		if (user->rules)
			rulebook_destroy(user->rules);
		free(user);
	}
	VEC_EACH(uid, &idle)
		map_remove(&users->by_uid, *uid);
}

struct error *users_check_room(const struct users *users, const struct user *user,
			       uint64_t ring_bytes)
{
	if (user->processes >= users->limits.processes)
		return error_create("user %u has reached the limit of %u profiled processes",
				    user->uid, users->limits.processes);
	if (atomic_load(&user->memory_bytes) + ring_bytes > user->memory_limit)
		return error_create("user %u has reached the limit of %s of cairn's memory",
				    user->uid, format_size(user->memory_limit).text);
	return NULL;
}
