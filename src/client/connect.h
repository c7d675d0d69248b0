// The client's side of the handshake. Callers keep errno and block signals.
#pragma once

#include "client/client.h"

// Returns a socket that is connected to an engine which the contact vouches for, or -errno.
int connect_to_engine(const struct wire_contact *contact);

// Fills in the rest of the hello, sends it and waits for the welcome. Returns 0 or an errno value.
int connect_shake_hands(int socket, struct wire_hello *hello, struct wire_config *config,
			struct wire_welcome_fds *fds);
