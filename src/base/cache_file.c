#include "base/cache_file.h"

#include "base/alloc.h"
#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static char *path_of(const char *folder, const char *name)
{
	return xasprintf("%s/%s.%u", folder, name, (unsigned)geteuid());
}

int cache_file_open(const char *folder, const char *name, struct stat *status)
{
	CLEANUP(drop_free) char *path = path_of(folder, name);
	CLEANUP(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	bool is_private = fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) &&
			  status->st_uid == geteuid() && !(status->st_mode & 077);
	return is_private ? take_fd(&fd) : -1;
}

void cache_file_store(const char *folder, const char *name, const struct iovec *parts, size_t count)
{
	// Whatever the umask, since dormant clients of other users look into the run directory.
	if (mkdir(folder, 0755) == 0)
		chmod(folder, 0755);
	CLEANUP(drop_free) char *path = path_of(folder, name);
	CLEANUP(drop_free) char *draft = xasprintf("%s.XXXXXX", path);
	CLEANUP(drop_fd) int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return;
	size_t done = 0;
	while (done < count && fd_write_all(fd, parts[done].iov_base, parts[done].iov_len) == 0)
		done++;
	if (done < count || rename(draft, path) != 0)
		unlink(draft);
}
