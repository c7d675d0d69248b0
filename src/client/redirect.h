// Sends a running program's calls to the hooks, as if the client had been preloaded.
#pragma once

// For a name that the client exports: the definition that the program used before the client came,
// or NULL. Once calls are redirected, dlsym() gives the hook instead.
void *redirect_original(const char *name);
