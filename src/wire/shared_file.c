#include "wire/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int shared_file_create(const char *name, size_t file_bytes, size_t map_bytes, int seals,
		       int *fd_ret, void **memory_ret)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return errno;
	void *memory = MAP_FAILED;
	if (ftruncate(fd, (off_t)file_bytes) == 0)
		memory = mmap(NULL, map_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory != MAP_FAILED &&
	    fcntl(fd, F_ADD_SEALS, seals | F_SEAL_SHRINK | F_SEAL_SEAL) == 0) {
		*fd_ret = fd;
		*memory_ret = memory;
		return 0;
	}
	int failure = errno;
	if (memory != MAP_FAILED)
		munmap(memory, map_bytes);
	close(fd);
	return failure;
}
