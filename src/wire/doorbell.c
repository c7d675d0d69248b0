#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "wire/futex.h"
#include "wire/ring_reader.h"
#include "wire/shared_file.h"

int doorbell_init(struct doorbell *bell)
{
	return shared_file_create("cairn-doorbell", DOORBELL_BYTES, DOORBELL_BYTES, F_SEAL_GROW,
				  &bell->fd, (void **)&bell->page);
}

void doorbell_deinit(struct doorbell *bell)
{
	munmap(bell->page, DOORBELL_BYTES);
	close(bell->fd);
}

// Sequentially consistent, as is doorbell_wait(): either the ringer sees `asleep`, or the worker's
// futex sees the new count.
void doorbell_ring(struct doorbell_page *page)
{
	atomic_fetch_add(&page->rings, 1);
	if (atomic_load(&page->asleep))
		futex_wake_all(&page->rings);
}

uint32_t doorbell_peek(const struct doorbell *bell)
{
	return atomic_load(&bell->page->rings);
}

void doorbell_wait(struct doorbell *bell, uint32_t seen, int timeout_ms)
{
	atomic_store(&bell->page->asleep, 1);
	futex_wait(&bell->page->rings, seen, (int64_t)timeout_ms * 1000);
	atomic_store(&bell->page->asleep, 0);
}
