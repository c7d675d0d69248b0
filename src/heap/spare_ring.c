#include "heap/spare_ring.h"

#include <unistd.h>

void spare_ring_prepare(struct spare_ring *spare, uint64_t size)
{
	if (!spare->ready)
		spare->ready = !ring_reader_init(&spare->reader, size, &spare->fd);
}

int spare_ring_take(struct spare_ring *spare, uint64_t size, struct ring_reader *reader,
		    int *fd_ret)
{
	if (!spare->ready)
		return ring_reader_init(reader, size, fd_ret);
	spare->ready = false;
	*reader = spare->reader;
	*fd_ret = spare->fd;
	return 0;
}

void spare_ring_deinit(struct spare_ring *spare)
{
	if (!spare->ready)
		return;
	spare->ready = false;
	ring_reader_deinit(&spare->reader);
	close(spare->fd);
}
