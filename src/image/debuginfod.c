#include "image/debuginfod.h"

#include "base/log.h"
#include "base/thread.h"
#include "image/names.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

// Loaded on demand: it brings in libcurl and some thirty other libraries, which would more than
// double the time that cairn takes to start.
#define LIBRARY "libdebuginfod.so.1"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *client;
static int (*find_debuginfo)(void *client, const unsigned char *id, int id_size, char **path);
static bool has_warned;

struct error *image_use_debuginfod(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");
	LOCK_SCOPE(&lock);
	if (client || !urls || !urls[strspn(urls, " ")])
		return NULL;
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return error_hint(error_create("cannot use DEBUGINFOD_URLS: %s", dlerror()),
				  "install elfutils' client library: apt install libdebuginfod1");
	void *(*begin)(void) = (void *(*)(void))dlsym(library, "debuginfod_begin");
	find_debuginfo = (__typeof__(find_debuginfo))dlsym(library, "debuginfod_find_debuginfo");
	client = begin && find_debuginfo ? begin() : NULL;
	return client ? NULL
		      : error_create("cannot use DEBUGINFOD_URLS: " LIBRARY " did not start");
}

int debuginfod_fetch(const struct build_id *id)
{
	LOCK_SCOPE(&lock);
	if (!client || !id->size)
		return -1;
	int fd = find_debuginfo(client, id->bytes, id->size, NULL);
	if (fd < 0 && fd != -ENOENT && !has_warned) {
		has_warned = true;
		log_warning("cannot download debug files from DEBUGINFOD_URLS: %s", strerror(-fd));
	}
	return fd < 0 ? -1 : fd;
}
