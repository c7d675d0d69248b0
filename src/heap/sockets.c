#include "heap/sockets.h"

#include "base/file.h"
#include "heap/state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void add_socket(struct sockets *sockets, int fd, const char *address)
{
	sockets->fds[sockets->count++] = fd;
	snprintf(sockets->contact.addresses[sockets->address_count++], WIRE_ADDRESS_BYTES, "%s",
		 address);
}

// Returns 0 or an errno value.
static int listen_at(struct sockets *sockets, const char *address)
{
	struct sockaddr_un where;
	socklen_t length = wire_socket_address(&where, address);
	if (!length || strchr(address, ','))
		return EINVAL;
	CLEANUP(drop_fd) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&where, length) || listen(fd, SOMAXCONN))
		return errno;
	add_socket(sockets, take_fd(&fd), address);
	return 0;
}

struct error *sockets_init(struct sockets *sockets)
{
	*sockets = (struct sockets){ .contact = { .token = random_secret(), .uid = geteuid() } };
	char address[WIRE_ADDRESS_BYTES];
	snprintf(address, sizeof(address), "@cairn-%016" PRIx64, random_secret());
	int failure = listen_at(sockets, address);
	return failure ? error_from_errno(failure, "cannot make a socket for heap clients") : NULL;
}

bool sockets_add_path(struct sockets *sockets, const char *path)
{
	if (listen_at(sockets, path))
		return false;
	sockets->path = xstrdup(path);
	// The folder may be another user's, who could have put a link in the socket's place by now.
	(void)!fchmodat(AT_FDCWD, path, 0666, AT_SYMLINK_NOFOLLOW);
	return true;
}

struct error *sockets_add_inherited(struct sockets *sockets, int fd)
{
	CLEANUP(drop_fd) int owned = fd;
	struct sockaddr_un where = { 0 };
	socklen_t length = sizeof(where);
	if (getsockname(fd, (struct sockaddr *)&where, &length) || fcntl(fd, F_SETFL, O_NONBLOCK) ||
	    fcntl(fd, F_SETFD, FD_CLOEXEC))
		return error_from_errno(errno, "cannot use the socket that was passed in");
	char *address = where.sun_path;
	if (!address[0])
		address[0] = '@';
	if (strnlen(address, WIRE_ADDRESS_BYTES) == WIRE_ADDRESS_BYTES || strchr(address, ','))
		return error_create(
			"cannot use the socket %.*s: its name is too long or has a comma",
			WIRE_ADDRESS_BYTES, address);
	add_socket(sockets, take_fd(&owned), address);
	return NULL;
}

void sockets_unlink(const struct sockets *sockets)
{
	if (sockets->path)
		unlink(sockets->path);
}

void sockets_deinit(struct sockets *sockets)
{
	for (size_t i = 0; i < sockets->count; i++)
		close(sockets->fds[i]);
	free(sockets->path);
}
