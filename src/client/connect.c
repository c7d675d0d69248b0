#include "client/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "arch/syscall.h"
#include "client/allocator.h"
#include "client/sandbox.h"
#include "client/threads.h"

// A private daemon may keep its program waiting for 10 s. A stopped engine is given up on sooner.
enum {
	SLICE_US = 100000,
	MAX_SLICES = 150,
	MAX_STOPPED_SLICES = 2,
	MAX_CONNECT_SLICES = 30
};

static void set_timeout(int socket, int option)
{
	struct timeval slice = { .tv_usec = SLICE_US };
	RAW_SYSCALL(SYS_setsockopt, socket, SOL_SOCKET, option, &slice, sizeof(slice));
}

static struct ucred peer_of(int socket)
{
	struct ucred peer = { 0, (uid_t)-1, (gid_t)-1 };
	socklen_t size = sizeof(peer);
	RAW_SYSCALL(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	return peer;
}

// Anyone can take over a dead engine's address, and the hello opens this process's memory to them.
static bool is_trusted(int socket, const struct wire_contact *contact)
{
	uid_t uid = peer_of(socket).uid;
	return uid == 0 || uid == contact->uid || uid == (uid_t)RAW_SYSCALL(SYS_geteuid);
}

static uint64_t take_decimal(const char **text)
{
	uint64_t value = 0;
	for (; **text >= '0' && **text <= '9'; ++*text)
		value = value * 10 + (uint64_t)(**text - '0');
	return value;
}

// The inode shows that the number has not been closed and used for something else.
static int inherited_socket(const char *address)
{
	address++;
	int fd = (int)take_decimal(&address);
	struct stat status = { 0 };
	if (*address++ != '.' || RAW_SYSCALL(SYS_fstat, fd, &status) < 0 ||
	    !S_ISSOCK(status.st_mode) || status.st_ino != take_decimal(&address))
		return -EBADF;
	return fd;
}

static int connect_to_address(const char *address, const struct wire_contact *contact)
{
	if (address[0] == '#')
		return inherited_socket(address);
	struct sockaddr_un name;
	socklen_t size = wire_socket_address(&name, address);
	long fd = size ? RAW_SYSCALL(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC) : -EINVAL;
	if (fd < 0)
		return (int)fd;
	set_timeout((int)fd, SO_SNDTIMEO);
	long result = -EAGAIN;
	for (int slice = 0; slice < MAX_CONNECT_SLICES && (result == -EAGAIN || result == -EINTR);
	     slice++)
		result = RAW_SYSCALL(SYS_connect, fd, &name, size);
	if (result == 0 && is_trusted((int)fd, contact))
		return (int)fd;
	RAW_SYSCALL(SYS_close, fd);
	return result ? (int)result : -EPERM;
}

int connect_to_engine(const struct wire_contact *contact)
{
	int fd = -ENOENT;
	for (size_t i = 0; i < WIRE_MAX_ADDRESSES && contact->addresses[i][0]; i++) {
		fd = connect_to_address(contact->addresses[i], contact);
		if (fd >= 0 || fd == -EAGAIN)
			break;
	}
	return fd;
}

static bool is_stopped(pid_t pid)
{
	char text[64] = "/proc/", digits[12], *end = text + strlen(text);
	size_t count = 0;
	for (; pid > 0; pid /= 10)
		digits[count++] = (char)('0' + pid % 10);
	while (count)
		*end++ = digits[--count];
	memcpy(end, "/stat", sizeof("/stat"));
	long fd = RAW_SYSCALL(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	long size = RAW_SYSCALL(SYS_read, fd, text, sizeof(text));
	RAW_SYSCALL(SYS_close, fd);
	const char *name_end = size > 2 ? memrchr(text, ')', (size_t)size - 2) : NULL;
	return name_end && name_end[2] == 'T';
}

int connect_await_welcome(int socket, struct wire_config *config, struct wire_welcome_fds *fds)
{
	set_timeout(socket, SO_RCVTIMEO);
	for (int slice = 0, stopped = 0; slice < MAX_SLICES && stopped < MAX_STOPPED_SLICES;
	     slice++) {
		int failure = wire_receive_welcome(socket, config, fds);
		if (failure != EAGAIN && failure != EINTR)
			return failure;
		stopped = is_stopped(peer_of(socket).pid) ? stopped + 1 : 0;
	}
	return ETIMEDOUT;
}

static int open_own(const char *path)
{
	return (int)RAW_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

int connect_say_hello(int socket, struct wire_hello hello)
{
	hello.magic = WIRE_MAGIC;
	hello.version = WIRE_VERSION;
	hello.own_pid = (int32_t)RAW_SYSCALL(SYS_getpid);
	hello.flags = allocator_is_interposed() || client_loaded_late() ? 0 : HELLO_MALLOC_BYPASSED;
	thread_own_name(hello.name);

	// A process that has changed its user may no longer open its own memory.
	int mem = open_own("/proc/self/mem"), maps = mem < 0 ? -1 : open_own("/proc/self/maps");
	struct wire_hello_fds own = { maps, mem }, none = { -1, -1 };
	int failure = wire_send_hello(socket, &hello, maps < 0 ? &none : &own);
	if (mem >= 0)
		RAW_SYSCALL(SYS_close, mem);
	if (maps >= 0)
		RAW_SYSCALL(SYS_close, maps);
	return failure;
}
