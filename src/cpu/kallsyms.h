// Names for the kernel's addresses. For one thread at a time.
//
// Listing its symbols costs the kernel more time than all the rest of a short recording. Those of
// the kernel proper stay the same until the next boot, so they are kept in a file that only the
// user can read. The list is read again only for an address in a module.
#pragma once

#include "base/macros.h"

#define KALLSYMS_PATH "/proc/kallsyms"

struct kallsyms;

// Never fails: a list that cannot be read has no names. The cache's folder may be NULL.
struct kallsyms *kallsyms_open(const char *path, const char *cache_folder);
void kallsyms_close(struct kallsyms *symbols); // Accepts NULL.

// False if the kernel hides them from this user.
bool kallsyms_has_addresses(const struct kallsyms *symbols);

// The function that holds the address, or NULL. The name is valid until the next call.
const char *kallsyms_find(struct kallsyms *symbols, uint64_t address);
