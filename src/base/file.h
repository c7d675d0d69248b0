// Descriptors and whole files. Functions that return int give 0 or an errno value.
#pragma once

#include "base/buf.h"

// For CLEANUP(drop_fd): closes it unless it is negative, sets it to -1 and keeps errno.
void drop_fd(int *fd);

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

// Append the rest of the file to `content`, with a NUL after it. EFBIG past `limit` bytes.
int fd_read_all(int fd, size_t limit, struct buf *content);
int file_read(const char *path, size_t limit, struct buf *content);

int fd_write_all(int fd, const void *bytes, size_t size);

// The part after the last slash.
const char *path_base_name(const char *path);

// A program's name, from its argument 0. Servers replace that with a title, such as "nginx: master
// process /usr/sbin/nginx" or "/usr/bin/redis-server 127.0.0.1:6379". The caller frees it.
char *program_name_of(const char *argument);
