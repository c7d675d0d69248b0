// Raw system calls, since libc's would be cancellation points inside the program's malloc.
#include "wire/handshake.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "arch/syscall.h"

enum {
	HELLO_FDS = 2,
	WELCOME_FDS = 3,
	MAX_FDS = 4
};

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MAX_FDS * sizeof(int)) + CMSG_SPACE(sizeof(struct ucred))];
};

struct fd_list {
	size_t count;
	int fds[sizeof(union fd_space) / sizeof(int)];
};

static int send_message(int socket, const void *data, size_t size, const int *fds, size_t fd_count)
{
	union fd_space space = { .bytes = { 0 } };
	struct iovec part = { (void *)data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fd_count) {
		space.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		memcpy(space.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
		message.msg_control = &space;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	long result;
	do {
		result = RAW_SYSCALL(SYS_sendmsg, socket, &message, MSG_NOSIGNAL);
	} while (result == -EINTR);
	return result < 0 ? (int)-result : 0;
}

static void collect_fds(struct msghdr *message, struct fd_list *list)
{
	for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part;
	     part = CMSG_NXTHDR(message, part)) {
		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(&list->fds[list->count], CMSG_DATA(part), count * sizeof(int));
		list->count += count;
	}
}

// Fills `list` even when it fails.
static int receive_message(int socket, void *data, size_t size, struct fd_list *list)
{
	union fd_space space = { .bytes = { 0 } };
	struct iovec part = { data, size };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &space,
				  .msg_controllen = sizeof(space) };
	memset(data, 0, size);
	*list = (struct fd_list){ 0 };
	long result = RAW_SYSCALL(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
	if (result < 0)
		return (int)-result;
	collect_fds(&message, list);
	if (!result)
		return ECONNRESET;
	// There was space to list more descriptors, but none in the table to put them.
	if ((message.msg_flags & MSG_CTRUNC) && list->count < MAX_FDS)
		return EMFILE;
	return (size_t)result != size || (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) ? EPROTO
											: 0;
}

static int refuse(const struct fd_list *list, int failure)
{
	for (size_t i = 0; i < list->count; i++)
		RAW_SYSCALL(SYS_close, list->fds[i]);
	return failure;
}

int wire_send_hello(int socket, const struct wire_hello *hello, const struct wire_hello_fds *fds)
{
	return send_message(socket, hello, sizeof(*hello), (const int[]){ fds->maps, fds->mem },
			    fds->maps < 0 ? 0 : HELLO_FDS);
}

int wire_receive_hello(int socket, struct wire_hello *hello, struct wire_hello_fds *fds)
{
	struct fd_list list;
	*fds = (struct wire_hello_fds){ -1, -1 };
	int failure = receive_message(socket, hello, sizeof(*hello), &list);
	if (hello->magic == WIRE_MAGIC && hello->version != WIRE_VERSION)
		return refuse(&list, EPROTONOSUPPORT);
	if (failure)
		return refuse(&list, failure);
	if (hello->magic != WIRE_MAGIC || hello->reason >= HELLO_REASONS ||
	    (list.count && list.count != HELLO_FDS))
		return refuse(&list, EPROTO);
	hello->name[sizeof(hello->name) - 1] = '\0';
	if (list.count)
		*fds = (struct wire_hello_fds){ list.fds[0], list.fds[1] };
	return 0;
}

int wire_send_welcome(int socket, const struct wire_config *config,
		      const struct wire_welcome_fds *fds)
{
	struct wire_welcome welcome = { .magic = WIRE_MAGIC };
	if (!config)
		return send_message(socket, &welcome, sizeof(welcome), NULL, 0);
	welcome.accepted = 1;
	welcome.config = *config;
	return send_message(socket, &welcome, sizeof(welcome),
			    (const int[]){ fds->ring, fds->rules, fds->doorbell }, WELCOME_FDS);
}

int wire_receive_welcome(int socket, struct wire_config *config, struct wire_welcome_fds *fds)
{
	struct wire_welcome welcome;
	struct fd_list list;
	int failure = receive_message(socket, &welcome, sizeof(welcome), &list);
	if (failure)
		return refuse(&list, failure);
	if (welcome.magic == WIRE_MAGIC && !welcome.accepted)
		return refuse(&list, ECONNREFUSED);
	if (welcome.magic != WIRE_MAGIC || list.count != WELCOME_FDS)
		return refuse(&list, EPROTO);
	*config = welcome.config;
	*fds = (struct wire_welcome_fds){ list.fds[0], list.fds[1], list.fds[2] };
	return 0;
}
