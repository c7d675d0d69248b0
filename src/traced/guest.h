// The one program that a private daemon serves. It keeps the pid that cairn was started with, and
// waits just before exec, so that a recording that claims it sees it from its first instruction.
#pragma once

#include "recording/config.h"
#include "recording/recording.h"

struct guest;

// Returns in the daemon's process; see launch_beside(). The program starts by itself if the daemon
// dies, or has not released it some time after wait_ms.
struct error *guest_launch(char *const *command, uint32_t wait_ms, struct guest **ret);

// Accepts NULL. Destroy it before the loop.
void guest_destroy(struct guest *guest);

// Hands the program's sockets to the service, and calls `ended` when the program has.
struct error *guest_serve(struct guest *guest, struct loop *loop, struct heap_service *service,
			  void (*ended)(void *context), void *context);

// Whether the source's targets include the program, by its pid or the first word of its command.
bool guest_is_wanted(const struct guest *guest, const struct config_source *source);

// Adds the source to the recording, for this program and no other.
struct error *guest_record(struct guest *guest, const struct config_source *source,
			   enum recording_entry entry, struct recording *recording);

bool guest_is_waiting(const struct guest *guest);

// Lets the program run, unless it does already.
void guest_release(struct guest *guest);
