// The thread that accepts connections and reads hellos. Programs wait for it, so it has a loop of
// its own that nothing slow runs on. It also keeps clients' patience while a worker is busy.
#pragma once

#include "heap/admission.h"
#include "heap/sockets.h"

struct gate;

struct error *gate_start(struct heap_service *service, struct gate **ret);

// Ends the thread and the handshakes under way. Accepts NULL.
void gate_stop(struct gate *gate);

// The sockets must outlive the gate. `listener` is theirs if they are private, else NULL.
void gate_listen(struct gate *gate, const struct sockets *sockets,
		 const struct heap_listener *listener);

// Takes over a connected socket whose other end is known to be this peer's.
void gate_adopt(struct gate *gate, int socket, struct peer peer);
