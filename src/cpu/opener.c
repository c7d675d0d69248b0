#include "cpu/opener.h"

#include "base/alloc.h"
#include "base/thread.h"

struct cpu_opener {
	pid_t pid;
	pthread_t thread;
	bool has_thread;
	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t changed;
	bool finished;
	struct space *space;
};

struct space *cpu_space_create(pid_t pid)
{
	return space_create((struct space_owner){ pid, (uid_t)-1, (gid_t)-1 });
}

static void *run(void *data)
{
	struct cpu_opener *opener = data;
	struct space *space = cpu_space_create(opener->pid);
	struct error *err = space_read_maps(space);
	if (err) {
		error_destroy(err);
		space_destroy(take_ptr(&space));
	} else {
		space_open_files(space);
	}
	LOCK_SCOPE(&opener->lock);
	opener->space = space;
	opener->finished = true;
	pthread_cond_signal(&opener->changed);
	return NULL;
}

struct cpu_opener *cpu_opener_start(pid_t pid)
{
	struct cpu_opener *opener = NEW(struct cpu_opener);
	opener->pid = pid;
	pthread_mutex_init(&opener->lock, NULL);
	pthread_cond_init(&opener->changed, NULL);
	struct error *err = thread_start(&opener->thread, "cairn-cpu-open", run, opener);
	opener->has_thread = !err;
	if (err)
		run(opener);
	error_destroy(err);
	return opener;
}

bool cpu_opener_wait(struct cpu_opener *opener, uint64_t timeout_ns)
{
	LOCK_SCOPE(&opener->lock);
	while (!opener->finished && timeout_ns &&
	       cond_wait_ns(&opener->changed, &opener->lock, timeout_ns))
		;
	return opener->finished;
}

struct space *cpu_opener_finish(struct cpu_opener *opener)
{
	if (opener->has_thread)
		pthread_join(opener->thread, NULL);
	struct space *space = opener->space;
	pthread_cond_destroy(&opener->changed);
	pthread_mutex_destroy(&opener->lock);
	free(opener);
	return space;
}
