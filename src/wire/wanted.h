// The page in a run directory through which recordings wake dormant clients.
//
// It is the file "wanted", with a slot for each engine. A client maps it at start-up, creating it
// if it may, and compares the generation after every few kilobytes that a thread allocates. When
// that has changed it says hello to each engine whose slot matches it. A match is only a hint: the
// engine decides, and turns away those it does not want. The slot of a dead engine is void, since
// nobody answers at its address, and the next engine to publish clears it.
#pragma once

#include <stdatomic.h>

#include "wire/handshake.h"

#define WIRE_RUN_DIR_VARIABLE "CAIRN_RUN_DIR"
#define WIRE_SYSTEM_RUN_DIR "/run/cairn"

enum {
	WANTED_SLOTS = 16,
	WANTED_PIDS = 256,
	WANTED_NAMES = 32,
	WANTED_NAME_BYTES = 64
};

struct wanted_slot {
	uint32_t in_use;
	uint32_t everyone; // Also for patterns, or more pids or names than fit.
	uint32_t pid_count, name_count;
	struct wire_contact contact; // Anyone can read this token.
	int32_t pids[WANTED_PIDS];   // As each process sees itself: the last of its NSpid.
	// Each is compared with argument 0's base name (whole, and cut at '@'), comm and the
	// executable's base name. Longer names match by their first WANTED_NAME_BYTES - 1 bytes.
	char names[WANTED_NAMES][WANTED_NAME_BYTES];
};

struct wanted_page {
	_Atomic uint64_t generation; // Changes after any slot has. A file of zeros is valid.
	struct wanted_slot slots[WANTED_SLOTS];
};

// The caller's run directory: $CAIRN_RUN_DIR, else /run/cairn for root, else
// $XDG_RUNTIME_DIR/cairn. Returns false if there is none or it does not fit.
bool wanted_run_dir(char *path, size_t size);

// Opens the page of `run_dir`, creating both if need be. Returns a descriptor or -errno.
int wanted_open(const char *run_dir, bool writable);

// The engine's side. The slot is its own until wanted_release() or its death.
struct wanted_claim {
	int page_fd, lock_fd;
	unsigned slot;
};

// These return 0 or an errno value; EBUSY if every slot is taken.
int wanted_claim(struct wanted_claim *claim, const char *run_dir);
// Replaces the slot and makes clients look again, even if nothing in it has changed.
int wanted_publish(const struct wanted_claim *claim, const struct wanted_slot *slot);
void wanted_release(struct wanted_claim *claim);
