// Tells the program's own code from allocators and runtimes, by name.
#pragma once

#include "report/profile.h"

// ROLE_ALLOCATOR, ROLE_LIBRARY or ROLE_PROGRAM, for a demangled name.
enum function_role role_of_function(const char *name);

bool role_is_runtime_source(const char *path);
bool role_is_runtime_library(const char *path);

// Whether cairn's client calls this frame's function on the program's behalf, not its own.
bool role_is_forwarded(const struct profile *profile, const struct profile_frame *frame);

// Fills in each stack's blamed part.
void roles_assign_blame(struct profile *profile);
