// What the engine and the client agree on for an attach.
//
// The engine has a borrowed thread call dlopen() on WIRE_ATTACH_LIBRARY and then the entry, and
// watches the system calls that it makes. Neither depends on the engine to finish.
#pragma once

#include "wire/handshake.h"
#include "wire/seccomp.h"

// No such file can exist. The engine turns the loader's attempt to open it into a memfd, so the
// process needs no library in its file system. Under this name the client redirects calls.
#define WIRE_ATTACH_LIBRARY "/dev/null/libcairn.so"
#define WIRE_ATTACH_ENTRY "cairn_attach"

enum {
	WIRE_ATTACH_PATH_BYTES = 1024
};

// Watching costs two stops for each system call, so the client marks the stretches that are of no
// interest. It calls getpid(WATCH_ASK, &signal), and the engine may store a signal that the process
// ignores. The thread then sends itself that with tgkill(), with WATCH_PAUSE as a fourth argument
// before the stretch and WATCH_RESUME after it. Only a traced thread stops for such a signal.
enum wire_watch {
	WATCH_ASK = 0x63616901,
	WATCH_PAUSE,
	WATCH_RESUME,
};

// The entry's argument. The first three members are the same in every version.
struct wire_attach {
	uint32_t magic, version;
	int32_t result; // Set by the entry: 0 or an errno value.
	// If this is empty the entry makes a socket pair, and the engine takes the second socket as
	// that call returns. Otherwise it connects here.
	char address[WIRE_ADDRESS_BYTES];
	// The library's path for programs that the process runs; empty if it cannot open that.
	char preload_path[WIRE_ATTACH_PATH_BYTES];
	// A bit for each system call that the process's seccomp filters might kill it for.
	uint64_t forbidden_calls[SECCOMP_CALL_WORDS];
};
