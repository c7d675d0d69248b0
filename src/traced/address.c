#include "traced/address.h"

#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ADDRESS_VARIABLE "PERFETTO_PRODUCER_SOCK_NAME"

static const char public_address[] = "/tmp/perfetto-producer";

const char *traced_address(void)
{
	const char *chosen = getenv(ADDRESS_VARIABLE);
	if (chosen && *chosen)
		return chosen;
	return access("/run/perfetto/", X_OK) ? public_address
					      : "/run/perfetto/traced-producer.sock";
}

// The service decides what is profiled and receives the stacks, and anyone can listen in /tmp.
static struct error *check_listener(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return error_from_errno(errno, "cannot tell who listens on %s", public_address);
	if (peer.uid == 0 || peer.uid == geteuid())
		return NULL;
	return error_hint(error_from_errno(EPERM, "not serving user %u, who listens on %s",
					   peer.uid, public_address),
			  "to let that user see these programs' stacks, set " ADDRESS_VARIABLE
			  "=%s",
			  public_address);
}

static struct error *connect_error(int errnum, const char *name)
{
	struct error *err = error_from_errno(errnum, "cannot reach traced at %s", name);
	if (errnum == EACCES)
		return error_hint(err, "join the group that owns the socket, or run as root");
	return error_hint(err, "start traced, or set " ADDRESS_VARIABLE " to its producer socket");
}

struct error *traced_connect(int *ret)
{
	const char *name = traced_address();
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(name);
	bool abstract = *name == '@';
	if (length >= sizeof(address.sun_path))
		return error_create(ADDRESS_VARIABLE
				    " is longer than a socket's name may be, %zu bytes",
				    sizeof(address.sun_path) - 1);
	if (!abstract && (strstr(name, "://") || (strchr(name, ':') && !strchr(name, '/'))))
		return error_hint(error_create("cannot share memory with a traced at %s", name),
				  "set " ADDRESS_VARIABLE " to a path, or to @NAME");
	memcpy(address.sun_path + abstract, name + abstract, length - abstract);

	CLEANUP(drop_fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return error_from_errno(errno, "cannot create a socket");
	if (connect(fd, (struct sockaddr *)&address,
		    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)))
		return connect_error(errno, name);
	struct error *err = name == public_address ? check_listener(fd) : NULL;
	if (!err)
		*ret = take_fd(&fd);
	return err;
}
