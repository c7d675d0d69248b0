// The client's side of the handshake. Callers keep errno and block signals.
#pragma once

#include "client/client.h"

// Returns a socket that is connected to an engine which the contact vouches for, or -errno.
int connect_to_engine(const struct wire_contact *contact);

// These return 0 or an errno value. The first fills in the rest of the hello.
int connect_say_hello(int socket, struct wire_hello hello);
int connect_await_welcome(int socket, struct wire_config *config, struct wire_welcome_fds *fds);
