#include "base/file.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void drop_fd(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(take_fd(fd));
	errno = saved;
}

int fd_read_all(int fd, size_t limit, struct buf *content)
{
	size_t start = content->size;
	for (;;) {
		char *room = buf_room(content, 4096);
		ssize_t got = read(fd, room, content->capacity - content->size - 1);
		int errnum = got < 0 ? errno : 0;
		if (got > 0)
			content->size += got;
		buf_text(content);
		if (content->size - start > limit)
			return EFBIG;
		if (got <= 0 && errnum != EINTR)
			return errnum;
	}
}

int file_read(const char *path, size_t limit, struct buf *content)
{
	CLEANUP(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd >= 0)
		return fd_read_all(fd, limit, content);
	int errnum = errno;
	buf_text(content);
	return errnum;
}

int fd_write_all(int fd, const void *bytes, size_t size)
{
	for (const char *at = bytes; size;) {
		ssize_t put = write(fd, at, size);
		if (put < 0 && errno != EINTR)
			return errno;
		if (put > 0) {
			at += put;
			size -= put;
		}
	}
	return 0;
}

const char *path_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

char *program_name_of(const char *argument)
{
	CLEANUP(drop_free) char *path = xstrdup(argument);
	// A mere space may be part of a path.
	for (char *space = path; *space && (space = strchr(space + 1, ' '));) {
		const char *word = space + 1;
		bool after_colon = space[-1] == ':';
		if (after_colon || word[strcspn(word, ": ")] == ':' || !strncmp(word, "--", 2)) {
			space[after_colon ? -1 : 0] = '\0';
			break;
		}
	}
	return xstrdup(path_base_name(path));
}
