// How a client finds an engine and gets a ring.
//
// The client connects to a SOCK_SEQPACKET socket, sends a hello, receives a welcome and closes the
// socket. It does so at start-up, in a forked child, and when woken or attached to. Each accepted
// hello starts a new generation of its pid, with an empty heap and no modules or stack keys; any
// earlier generation has ended by exec or by leaving. The program waits meanwhile, so be quick.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

// `record` sets this, with wire_contact_format(), and puts libcairn.so's absolute path first in
// LD_PRELOAD. The client restores both in programs that the process runs. Without it, the client
// is dormant: see wanted.h.
#define WIRE_CONTACT_VARIABLE "CAIRN_ENGINE"

enum {
	WIRE_MAGIC = 0x6e726163,
	WIRE_VERSION = 1,
	WIRE_MAX_ADDRESSES = 4,
	WIRE_ADDRESS_BYTES = 108,
	WIRE_CONTACT_BYTES = 512, // The longest text form, with its NUL.
};

// Where an engine listens. Addresses are tried in turn, up to the first empty one:
//   @NAME       abstract; survives chroot and a private /tmp
//   /PATH       survives a private network; /proc/ENGINE/root/PATH survives a private /tmp too
//   #FD.INODE   an inherited, connected socket; used once and closed
// They cannot hold a comma.
struct wire_contact {
	uint64_t token; // Comes back in the hello: says which recording, and is hard to guess.
	uint32_t uid;	// The engine's. A client talks only to this user, its own, or root.
	char addresses[WIRE_MAX_ADDRESSES][WIRE_ADDRESS_BYTES];
};

void wire_contact_format(const struct wire_contact *contact, char text[WIRE_CONTACT_BYTES]);
bool wire_contact_parse(struct wire_contact *contact, const char *text);

// Converts an @NAME or /PATH address for bind() or connect(). Returns its length, or 0.
socklen_t wire_socket_address(struct sockaddr_un *socket_address, const char *address);

enum hello_reason {
	HELLO_STARTUP, // Before the first allocation of a new program: from_startup.
	HELLO_FORK,    // A child of a profiled process, with its parent's token.
	HELLO_WOKEN,   // A dormant client, in mid-run.
	HELLO_ATTACHED,
	HELLO_REASONS,
};

// Comes with /proc/self/maps and /proc/self/mem, or with no descriptors if it cannot open both.
// Identity is the socket's (SO_PEERCRED); nothing here is proof of anything but the token.
struct wire_hello {
	uint32_t magic, version;
	uint64_t token;
	uint64_t parent_cookie; // HELLO_FORK: the cookie of the parent's connection.
	uint32_t reason;	// enum hello_reason
	int32_t own_pid;	// In its own pid namespace, as in its records.
	uint32_t flags;		// enum hello_flag
	uint32_t unused;
	char name[16]; // As in /proc/PID/comm.
};

enum hello_flag {
	// The program's calls to malloc do not reach the client: the executable defines its own.
	HELLO_MALLOC_BYPASSED = 1 << 0,
};

enum wire_option {
	WIRE_BLOCK = 1 << 0,	    // Wait for room in a full ring, else end with CLIENT_RING_FULL.
	WIRE_FOLLOW_FORKS = 1 << 1, // Forked children say hello. Otherwise they are dormant.
	WIRE_TIMESTAMPS = 1 << 2,   // Send RECORD_TIME, for stream_allocations.
	WIRE_CHECK_WALKS = 1 << 3,  // Send every stack whole and with a ticket, to be compared.
	WIRE_IGNORE_VFORK = 1 << 4, // Send no notices from children that share the memory.
};

struct wire_config {
	uint64_t cookie;	   // The engine's name for this connection.
	uint64_t ring_bytes;	   // ring_reader.size
	uint64_t block_timeout_us; // With WIRE_BLOCK; 0 is for ever.
	// While fewer bytes than this are free, each sample doubles its heap's interval, up to the
	// maximum (0 is none).
	uint64_t adaptive_free_bytes, adaptive_max_interval;
	uint64_t cpu_period_ns;	    // Non-zero asks for per-thread CPU timers.
	uint32_t answer_timeout_us; // The longest wait for ring_answer(); 0 is for ever.
	uint32_t patience_ms;	    // Any wait ends the profile if the heartbeat stops this long.
	uint32_t options;	    // enum wire_option
	uint32_t cpu_clock;	    // The clockid_t of RECORD_CPU_SAMPLE's times.
	// Where children are to say hello, if not where this client did. An attached one needs it.
	struct wire_contact contact;
};

enum {
	WIRE_DEFAULT_PATIENCE_MS = 3000
};

struct wire_welcome {
	uint32_t magic;
	uint32_t accepted; // If 0, no descriptors come and the client goes dormant.
	struct wire_config config;
};

struct wire_hello_fds {
	int maps, mem; // Both -1, or neither.
};

struct wire_welcome_fds {
	int ring, rules, doorbell;
};

// These return 0 or an errno value, never raise SIGPIPE, and block only if the socket does. The
// receivers give EAGAIN if nothing has come, ECONNRESET at end-of-file, EPROTONOSUPPORT for another
// version, EMFILE if the descriptors did not fit, and EPROTO for anything malformed, such as a
// partial set of them. On failure they leave no descriptor open. The engine still has to check what
// kind of file it was sent.
int wire_send_hello(int socket, const struct wire_hello *hello, const struct wire_hello_fds *fds);
int wire_receive_hello(int socket, struct wire_hello *hello, struct wire_hello_fds *fds);
// Set the ring's intervals first. A NULL config turns the client away.
int wire_send_welcome(int socket, const struct wire_config *config,
		      const struct wire_welcome_fds *fds);
// ECONNREFUSED if turned away.
int wire_receive_welcome(int socket, struct wire_config *config, struct wire_welcome_fds *fds);
