// A private socket for the process tree that an engine starts.
//
// It has no thread and needs no loop, so it can be made before fork() and served on either side.
// Programs still reach it after setuid, chroot, or a change of /tmp or of the network namespace.
#pragma once

#include "base/error.h"

struct heap_listener;

struct error *heap_listener_create(struct heap_listener **ret);

// The NAME=VALUE strings, ending in NULL, that lead a program's client here. The caller adds
// LD_PRELOAD. They live as long as the listener.
const char *const *heap_listener_environment(const struct heap_listener *listener);

// For a listener that no service has taken. Closes this process's copy and nothing more, so that
// the side of a fork that does not serve it can call this. Accepts NULL.
void heap_listener_destroy(struct heap_listener *listener);
