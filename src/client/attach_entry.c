// Where a thread that the engine has borrowed comes to start a session: see wire/attach.h.
//
// The thread may have been in the middle of a sleep, of which the kernel keeps the rest. Nothing
// on this path may call nanosleep(), which would make it forget.
#include <errno.h>
#include <string.h>

#include "arch/syscall.h"
#include "client/connect.h"
#include "client/lifecycle.h"
#include "client/sandbox.h"
#include "client/unwatched.h"
#include "wire/attach.h"

static char preload_path[WIRE_ATTACH_PATH_BYTES] LARGE;

// Returns a descriptor or -errno.
static int reach_engine(const struct wire_attach *message)
{
	if (message->address[0]) {
		struct wire_contact engine = { 0 };
		memcpy(engine.addresses[0], message->address, WIRE_ADDRESS_BYTES);
		return connect_to_engine(&engine);
	}
	int pair[2] = { -1, -1 };
	long result = RAW_SYSCALL(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair);
	if (result < 0)
		return (int)result;
	RAW_SYSCALL(SYS_close, pair[1]);
	return pair[0];
}

static int start_session(const struct wire_attach *message)
{
	if (message->magic != WIRE_MAGIC || message->version != WIRE_VERSION)
		return EPROTONOSUPPORT;
	sandbox_forbid(message->forbidden_calls);
	// Set once, since other threads may be reading it.
	if (!lifecycle_library_path()[0] && message->preload_path[0]) {
		memcpy(preload_path, message->preload_path, sizeof(preload_path) - 1);
		lifecycle_set_library_path(preload_path);
	}
	int socket = reach_engine(message);
	if (socket < 0)
		return -socket;
	struct unwatched stretch = unwatched_begin();
	int failure = client_connect_socket(socket, 0, HELLO_ATTACHED);
	RAW_SYSCALL(SYS_close, socket);
	unwatched_end(&stretch);
	return failure;
}

EXPORT void cairn_attach(struct wire_attach *message)
{
	message->result = start_session(message);
}
