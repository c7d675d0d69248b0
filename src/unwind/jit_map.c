#include "unwind/jit_map.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/thread.h"
#include "unwind/origin.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_READ_BYTES (512 * MIB)
#define LOOK_INTERVAL_NS (10 * NS_PER_MS)

enum {
	// How much older than its first sample a process is taken to be, if it has gone by then.
	ASSUMED_AGE_S = 10,
	HEAD_BYTES = 256,
};

struct jit_map {
	atomic_uint references;
	pthread_mutex_t lock;
	struct origin origin;
	char path[32];
	time_t process_start; // An older file is from an earlier process with the same pid.
	int fd;
	uint64_t next_look_ns;
	bool has_looked_last;
	uint64_t position, total_read;
	char head[HEAD_BYTES]; // The file's first bytes, to notice when it is written anew.
	struct jit_symbols symbols;
};

static time_t start_time(pid_t pid)
{
	struct proc_stat stat;
	if (proc_read_stat(pid, &stat))
		return time(NULL) - ASSUMED_AGE_S;
	time_t boot = time(NULL) - (time_t)(boottime_ns() / NS_PER_S);
	// Each of the three terms is rounded to seconds.
	return boot + (time_t)(stat.start_ticks / (uint64_t)sysconf(_SC_CLK_TCK)) - 2;
}

struct jit_map *jit_map_create(struct origin *origin)
{
	struct jit_map *map = NEW(struct jit_map);
	atomic_init(&map->references, 1);
	pthread_mutex_init(&map->lock, NULL);
	origin_init_child(&map->origin, origin, origin->pid);
	snprintf(map->path, sizeof(map->path), "/tmp/perf-%d.map", origin_own_pid(origin));
	map->process_start = start_time(origin->pid);
	map->fd = -1;
	return map;
}

struct jit_map *jit_map_ref(struct jit_map *map)
{
	atomic_fetch_add(&map->references, 1);
	return map;
}

void jit_map_unref(struct jit_map *map)
{
	if (!map || atomic_fetch_sub(&map->references, 1) != 1)
		return;
	jit_symbols_deinit(&map->symbols);
	drop_fd(&map->fd);
	origin_deinit(&map->origin);
	pthread_mutex_destroy(&map->lock);
	free(map);
}

// Anyone can write to /tmp, so another user's file is not believed.
static void open_file(struct jit_map *map)
{
	CLEANUP(drop_fd) int fd = origin_open(&map->origin, map->path);
	struct stat status;
	if (fd >= 0 && !fstat(fd, &status) && status.st_mtime >= map->process_start &&
	    (status.st_uid == map->origin.viewer.uid || status.st_uid == 0))
		map->fd = take_fd(&fd);
}

static void rewind_if_rewritten(struct jit_map *map)
{
	char head[HEAD_BYTES];
	size_t size = MIN(map->position, sizeof(head));
	struct stat status;
	if (!fstat(map->fd, &status) && (uint64_t)status.st_size >= map->position &&
	    pread(map->fd, head, size, 0) == (ssize_t)size && !memcmp(head, map->head, size))
		return;
	map->position = 0;
	map->symbols.unfinished_line.size = 0;
}

static void read_additions(struct jit_map *map)
{
	char text[16 << 10];
	while (map->total_read < MAX_READ_BYTES) {
		ssize_t size = pread(map->fd, text, sizeof(text), (off_t)map->position);
		if (size <= 0)
			return;
		if (map->position < HEAD_BYTES)
			memcpy(map->head + map->position, text,
			       MIN((size_t)size, HEAD_BYTES - map->position));
		jit_symbols_parse(&map->symbols, text, (size_t)size);
		map->position += (uint64_t)size;
		map->total_read += (uint64_t)size;
	}
}

bool jit_map_find(struct jit_map *map, uint64_t address, struct jit_symbol *symbol)
{
	LOCK_SCOPE(&map->lock);
	uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
	bool is_due = now >= map->next_look_ns;
	if (is_due) {
		map->next_look_ns = now + LOOK_INTERVAL_NS;
		if (map->fd < 0)
			open_file(map);
		else
			rewind_if_rewritten(map);
	} else if (jit_symbols_find(&map->symbols, address, symbol)) {
		return true;
	}
	if (map->fd >= 0)
		read_additions(map);
	return jit_symbols_find(&map->symbols, address, symbol);
}

static void hasten_last_look(struct jit_map *map)
{
	LOCK_SCOPE(&map->lock);
	if (!map->has_looked_last)
		map->next_look_ns = 0;
	map->has_looked_last = true;
}

bool jit_map_find_at_last(struct jit_map *map, uint64_t address, struct jit_symbol *symbol)
{
	hasten_last_look(map);
	return jit_map_find(map, address, symbol);
}

bool jit_map_has_names(struct jit_map *map)
{
	LOCK_SCOPE(&map->lock);
	return map->symbols.links.count;
}
