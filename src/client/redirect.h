// Sends a running program's calls to the hooks, as if the client had been preloaded.
#pragma once

#include <stdbool.h>

// Whether an attach has loaded this client.
bool redirect_is_wanted(void);

// For a name that the client exports: the definition that the program used before the attach, or
// NULL. Once calls are redirected, dlsym() gives the hook instead.
void *redirect_original(const char *name);
