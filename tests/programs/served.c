// Prints its pid, then carries out one order on each line of its input and answers "done".
#include "cairn.h"
#include "program.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
	MAX_BLOCKS = 100000,
	BLOCK_SIZE = 1000,
	PAGE = 4096
};

static void *blocks[MAX_BLOCKS];
static long block_count;
static uint32_t pool;

NOINLINE static void hold_blocks(long count)
{
	while (count--)
		CHECK(block_count < MAX_BLOCKS && (blocks[block_count++] = malloc(BLOCK_SIZE)));
}

NOINLINE static void drop_blocks(long count)
{
	while (count-- && block_count)
		free(blocks[--block_count]);
}

// Enough of it makes a dormant client look for a recording.
NOINLINE static void churn(long count)
{
	for (long i = 0; i < count; i++) {
		char *block = malloc(BLOCK_SIZE);
		CHECK(block);
		memset(block, (char)i, BLOCK_SIZE);
		KEEP(block);
		CHECK(block[0] == (char)i && block[BLOCK_SIZE - 1] == (char)i);
		free(block);
	}
}

// Works until the next order comes.
NOINLINE static void keep_busy(long count)
{
	while (poll(&(struct pollfd){ .events = POLLIN }, 1, 1) == 0)
		churn(count);
}

NOINLINE static void fill_pool(long count)
{
	for (long i = 1; i <= count; i++)
		AHeapProfile_reportAllocation(pool, (uint64_t)i, BLOCK_SIZE);
}

NOINLINE static void spin(long milliseconds)
{
	burn((double)milliseconds / 1000);
}

NOINLINE static void touch_pages(long count)
{
	char *pages = mmap(NULL, (size_t)count * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(pages != MAP_FAILED);
	madvise(pages, (size_t)count * PAGE, MADV_NOHUGEPAGE);
	for (long i = 0; i < count; i++)
		pages[i * PAGE] = 1;
}

NOINLINE static void nap(long count)
{
	while (count--)
		usleep(100);
}

static void pin(long cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(sched_setaffinity(0, sizeof(set), &set) == 0);
}

NOINLINE static void hold_in_child(long count)
{
	pid_t child = fork();
	if (child == 0) {
		churn(1000);
		hold_blocks(count);
		_exit(0);
	}
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static const struct {
	const char *name;
	void (*run)(long amount);
} orders[] = {
	{ "hold", hold_blocks }, { "drop", drop_blocks },
	{ "churn", churn },	 { "busy", keep_busy },
	{ "pool", fill_pool },	 { "spin", spin },
	{ "nap", nap },		 { "touch", touch_pages },
	{ "pin", pin },		 { "fork", hold_in_child },
};

// Reads no further than the line, and allocates nothing.
static int read_order(char *line, size_t size)
{
	for (size_t at = 0; at < size && read(STDIN_FILENO, &line[at], 1) == 1; at++) {
		if (line[at] == '\n') {
			line[at] = '\0';
			return 1;
		}
	}
	return 0;
}

int main(void)
{
	char line[64];
	pool = AHeapProfile_registerHeap(AHeapInfo_create("pool"));
	snprintf(line, sizeof(line), "%d", getpid());
	say(line);
	while (read_order(line, sizeof(line))) {
		size_t i = 0;
		while (strncmp(line, orders[i].name, strlen(orders[i].name)) != 0)
			CHECK(++i < sizeof(orders) / sizeof(orders[0]));
		orders[i].run(strtol(line + strlen(orders[i].name), NULL, 10));
		say("done");
	}
	return 0;
}
