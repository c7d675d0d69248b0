// Eight threads that allocate, fork, load a library and sleep, and check all that they do. A line
// of input is answered once each has done more work, while all stand still; the next line lets them
// go on. The end of the input ends the program.
#include "program.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>

enum {
	THREADS = 8,
	BLOCKS = 64
};

static atomic_int is_pausing;
static pthread_barrier_t barrier;

static void allocate(unsigned *seed)
{
	unsigned char *blocks[BLOCKS];
	size_t sizes[BLOCKS];
	for (int i = 0; i < BLOCKS; i++) {
		sizes[i] = 1 + (size_t)rand_r(seed) % 3000;
		blocks[i] = memset(i % 2 ? malloc(sizes[i]) : calloc(1, sizes[i]), i, sizes[i]);
	}
	for (int i = 0; i < BLOCKS; i++) {
		blocks[i] = realloc(blocks[i], sizes[i] + 100);
		CHECK(blocks[i][0] == i && blocks[i][sizes[i] - 1] == i);
		free(blocks[i]);
	}
}

static void run_child(unsigned *seed)
{
	int status;
	pid_t child = fork();
	if (!child) {
		allocate(seed);
		_exit(5);
	}
	CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 5);
}

static void load_library(unsigned *seed)
{
	void *library = dlopen("libm.so.6", RTLD_LAZY);
	CHECK(library);
	double (*root)(double) = dlsym(library, "sqrt");
	CHECK(root(49) == 7 && !dlclose(library));
}

static void sleep_twice(unsigned *seed)
{
	static _Thread_local int poller;
	// While the forking thread is held, its SIGCHLD could come here: see docs/attaching.md.
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &child, NULL);
	poller = poller ? poller : epoll_create1(0);
	CHECK(!usleep(500) && !epoll_wait(poller, &(struct epoll_event){ 0 }, 1, 1));
}

static void *work(void *number)
{
	static void (*const jobs[THREADS])(unsigned *) = {
		allocate,  allocate,	 allocate,    allocate,
		run_child, load_library, sleep_twice, sleep_twice,
	};
	for (unsigned seed = (unsigned)(size_t)number;;) {
		int pauses = is_pausing;
		jobs[(size_t)number](&seed);
		allocate(&seed);
		// Leaves some of the machine to the engine and to other tests.
		CHECK(!usleep(jobs[(size_t)number] == allocate ? 200 : 2000));
		if (pauses) {
			pthread_barrier_wait(&barrier);
			pthread_barrier_wait(&barrier);
		}
	}
}

int main(void)
{
	pthread_t thread;
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&thread, NULL, work, (void *)i));
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	while (await_line()) {
		is_pausing = 1;
		pthread_barrier_wait(&barrier);
		is_pausing = 0;
		say("paused");
		await_line();
		pthread_barrier_wait(&barrier);
		say("working");
	}
	_exit(0);
}
