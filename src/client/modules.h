// Finds the ELF object that an address lies in, and tells the engine of it the first time.
//
// Objects that came with the program never go away. Any other may have been replaced since the
// last walk, at the same address and with no sign of it, so its identity is checked at each use.
#pragma once

#include "client/client.h"

enum {
	MAX_FIXED_MODULES = 128,
	LOADED_MODULE_SLOTS = 512
};

struct module {
	uint64_t start, end, bias;
	uint64_t key; // In the rule table; 0 if the engine has none for it.
	bool unloadable;
};

// Threads write a slot without agreeing on who does; `check` covers the rest of it, so that a torn
// slot counts as an empty one.
struct loaded_module {
	_Atomic uint64_t start, end, key, build_id_offset;
	_Atomic uint64_t check;
};

// What the engine has been told in one session.
struct module_table {
	struct loaded_module loaded[LOADED_MODULE_SLOTS];
	_Atomic uint64_t fixed_keys[MAX_FIXED_MODULES];
};

// Once, at start-up. `nothing_loaded_yet` says that the program cannot have used dlopen() so far.
void modules_init(bool nothing_loaded_yet);

// Returns false for an address in no object, such as JIT code. The object has to stay loaded during
// the call, as one does that has a frame on this thread's stack.
bool modules_find(struct session *session, uint64_t address, struct module *module);
// The same for an address that is known to be in no object that came with the program.
bool modules_find_unloadable(struct session *session, uint64_t address, struct module *module);

// Whether the address is in libcairn.so.
bool modules_is_own(uint64_t address);
