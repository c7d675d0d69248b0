#include "traced/activation.h"

#include "base/file.h"
#include "base/units.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define FIRST_SOCKET 3
#define MAX_SOCKETS 1024

// 0 if the variable is missing or no such number.
static uint64_t read_variable(const char *name, uint64_t max)
{
	uint64_t number;
	struct error *err = parse_number(getenv(name) ?: "", 1, max, &number);
	if (!err)
		return number;
	error_destroy(err);
	return 0;
}

static bool has_option(int fd, int option, int wanted)
{
	int value;
	socklen_t size = sizeof(value);
	return !getsockopt(fd, SOL_SOCKET, option, &value, &size) && value == wanted;
}

static bool is_usable(int fd)
{
	return has_option(fd, SO_DOMAIN, AF_UNIX) && has_option(fd, SO_TYPE, SOCK_SEQPACKET) &&
	       has_option(fd, SO_ACCEPTCONN, 1) && !fcntl(fd, F_SETFD, FD_CLOEXEC);
}

int activation_take_socket(void)
{
	if (read_variable("LISTEN_PID", INT32_MAX) != (uint64_t)getpid())
		return -1;
	int count = (int)read_variable("LISTEN_FDS", MAX_SOCKETS), chosen = -1;
	for (int i = 0; i < count; i++) {
		CLEANUP(drop_fd) int fd = FIRST_SOCKET + i;
		if (chosen < 0 && is_usable(fd))
			chosen = take_fd(&fd);
	}
	if (count && chosen < 0)
		error_warn(error_hint(
			error_create(
				"making a socket of its own, since systemd's is not a listening "
				"sequential-packet socket"),
			"use ListenSequentialPacket=PATH, or systemd-socket-activate --seqpacket"));
	return chosen;
}
