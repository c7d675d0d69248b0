#include "heap/spare_descriptors.h"

#include "base/thread.h"

#include <unistd.h>

struct call {
	void (*function)(void *data);
	void *data;
	bool made;
};

static void *run_call(void *data)
{
	struct call *call = data;
	call->made = close_range(STDIN_FILENO, STDOUT_FILENO, CLOSE_RANGE_UNSHARE) == 0;
	if (call->made)
		call->function(call->data);
	return NULL;
}

bool call_with_spare_descriptors(void (*function)(void *data), void *data)
{
	struct call call = { function, data, false };
	pthread_t thread;
	struct error *err = thread_start(&thread, "cairn-spare", run_call, &call);
	if (!err)
		pthread_join(thread, NULL);
	error_destroy(err);
	return call.made;
}
