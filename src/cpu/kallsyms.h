// Names for the kernel's addresses. Listing its symbols costs the kernel tens of milliseconds, so
// the list is read only as far as the addresses asked for. For one thread at a time.
#pragma once

#include "base/macros.h"

#define KALLSYMS_PATH "/proc/kallsyms"

struct kallsyms;

// Never fails: a file that cannot be read has no names.
struct kallsyms *kallsyms_open(const char *path);
void kallsyms_close(struct kallsyms *symbols); // Accepts NULL.

// False if the kernel hides them from this user.
bool kallsyms_has_addresses(struct kallsyms *symbols);

// The function that holds the address, or NULL. The name is valid until the next call.
const char *kallsyms_find(struct kallsyms *symbols, uint64_t address);
