// What is learnt of a process before any of its threads is stopped.
#pragma once

#include "base/map.h"
#include "unwind/unwind.h"

enum code_owner {
	CODE_OF_PROGRAM,
	CODE_OF_LIBC,
	CODE_OF_LOADER,
	CODE_OF_ALLOCATOR, // A library other than libc that defines malloc.
	CODE_OF_CLIENT,
};

struct target {
	pid_t pid;
	uid_t uid;
	gid_t gid;
	// No function can be told from the executable's own allocator, or from a goroutine with
	// little stack, so only a waiting thread will do.
	bool needs_waiting_thread;
	struct space *space;
	struct unwinder *unwinder;
	struct map owners; // By image serial: 1 + enum code_owner.

	// Addresses in the process. Those after the first line may be 0.
	uint64_t mmap, munmap, dlopen, dlerror, signal_return;
	uint64_t errno_offset_place;
	int64_t errno_to_dlerror; // From a thread's errno to its pointer to what dlerror() will
				  // say.
	uint64_t loader_state, loader_state_size;
	uint64_t client_entry;
};

// `errnum` is EAGAIN if the process has not loaded its libraries yet.
struct error *target_init(struct target *target, pid_t pid);
void target_deinit(struct target *target);

// Whether the process has called exec, or ended, since.
bool target_has_changed(const struct target *target);

// Looks for the client again, and sets client_entry.
void target_find_client(struct target *target);

enum code_owner target_owner_of(struct target *target, const struct mapping *mapping);
enum code_owner target_owner_at(struct target *target, uint64_t address);

// Whether some thread is inside dlopen(), dlclose() or the like.
bool target_loader_is_busy(const struct target *target);
