#include "image/contents.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define COPY_LIMIT (256 * KIB)

// Guards are reused but never freed, so the signal handler can walk the list without a lock.
struct fault_guard {
	struct fault_guard *next;
	_Atomic uintptr_t start; // 0 while the guard is free.
	_Atomic size_t size;
	atomic_bool faulted;
};

static pthread_mutex_t guards_lock = PTHREAD_MUTEX_INITIALIZER;
static struct fault_guard *_Atomic guards;
static struct sigaction earlier_action;

static void handle_bus_error(int signal, siginfo_t *info, void *context)
{
	(void)context;
	uintptr_t address = info->si_code > 0 ? (uintptr_t)info->si_addr : 0;
	for (struct fault_guard *guard = guards; guard; guard = guard->next) {
		uintptr_t start = guard->start;
		if (!start || address - start >= guard->size)
			continue;
		guard->faulted = true;
		char *page = (char *)info->si_addr - address % PAGE_BYTES;
		if (mmap(page, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
			 0) != MAP_FAILED)
			return;
	}
	sigaction(SIGBUS, &earlier_action, NULL);
	raise(signal);
}

static struct fault_guard *guard_acquire(const void *start, size_t size)
{
	pthread_mutex_lock(&guards_lock);
	// Installed each time, in case a library has put in a handler of its own since.
	struct sigaction action = { .sa_sigaction = handle_bus_error, .sa_flags = SA_SIGINFO };
	struct sigaction current;
	if (sigaction(SIGBUS, &action, &current) == 0 && current.sa_sigaction != handle_bus_error)
		earlier_action = current;
	struct fault_guard *guard = guards;
	while (guard && guard->start)
		guard = guard->next;
	if (!guard) {
		guard = NEW(struct fault_guard);
		guard->next = guards;
		guards = guard;
	}
	guard->faulted = false;
	guard->size = size;
	guard->start = (uintptr_t)start;
	pthread_mutex_unlock(&guards_lock);
	return guard;
}

static size_t reserved_size(size_t size)
{
	return align_up(size, PAGE_BYTES) + PAGE_BYTES;
}

static void *reserve(size_t size, int protection)
{
	return mmap(NULL, reserved_size(size), protection,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

void contents_init_blank(struct contents *contents, size_t size)
{
	void *data = reserve(size, PROT_READ | PROT_WRITE);
	if (data == MAP_FAILED)
		alloc_fail();
	*contents = (struct contents){ .data = data, .size = size };
}

static struct error *copy_file(struct contents *contents, int fd, size_t size)
{
	contents_init_blank(contents, size);
	for (size_t done = 0; done < size;) {
		ssize_t count = pread(fd, contents->data + done, size - done, (off_t)done);
		if (count > 0) {
			done += (size_t)count;
		} else if (count == 0 || errno != EINTR) {
			struct error *err = count ? error_from_errno(errno, "cannot read it")
						  : error_create("it shrank while it was read");
			contents_deinit(contents);
			return err;
		}
	}
	return NULL;
}

struct error *contents_init_file(struct contents *contents, int fd, const struct stat *status)
{
	if (!S_ISREG(status->st_mode))
		return error_create("it is not a regular file");
	size_t size = (size_t)status->st_size;
	if (size <= COPY_LIMIT)
		return copy_file(contents, fd, size);

	void *data = reserve(size, PROT_READ);
	if (data == MAP_FAILED)
		return error_from_errno(errno, "cannot map it");
	int own_fd = -1;
	if (mmap(data, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED ||
	    (own_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3)) < 0) {
		struct error *err = error_from_errno(errno, "cannot map it");
		munmap(data, reserved_size(size));
		return err;
	}
	*contents = (struct contents){
		.data = data,
		.size = size,
		.guard = guard_acquire(data, align_up(size, PAGE_BYTES)),
		.fd = own_fd,
		.modified = status->st_mtim,
	};
	return NULL;
}

void contents_deinit(struct contents *contents)
{
	if (contents->guard) {
		contents->guard->start = 0;
		close(contents->fd);
	}
	if (contents->data)
		munmap(contents->data, reserved_size(contents->size));
	*contents = (struct contents){ 0 };
}

enum contents_state contents_check(const struct contents *contents)
{
	if (!contents->guard)
		return CONTENTS_UNCHANGED;
	struct stat status;
	if (contents->guard->faulted || fstat(contents->fd, &status) != 0 ||
	    (size_t)status.st_size != contents->size)
		return CONTENTS_DAMAGED;
	bool same_time = status.st_mtim.tv_sec == contents->modified.tv_sec &&
			 status.st_mtim.tv_nsec == contents->modified.tv_nsec;
	return same_time ? CONTENTS_UNCHANGED : CONTENTS_TOUCHED;
}

void contents_trim(const struct contents *contents)
{
	if (contents->guard)
		madvise(contents->data, contents->size, MADV_DONTNEED);
}
