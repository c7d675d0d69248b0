// A session's next ring, made while no program is waiting for it. The service's lock guards it.
#pragma once

#include "wire/ring_reader.h"

struct spare_ring {
	bool ready;
	int fd;
	struct ring_reader reader;
};

// A failure is left for spare_ring_take() to meet again.
void spare_ring_prepare(struct spare_ring *spare, uint64_t size);

// As ring_reader_init(). Every call must give the same size.
int spare_ring_take(struct spare_ring *spare, uint64_t size, struct ring_reader *reader,
		    int *fd_ret);

void spare_ring_deinit(struct spare_ring *spare);
