/* Allocates while the loader's locks are held, by this thread or by one that waits for it: in a
 * dl_iterate_phdr callback and in a library's constructor. Then forks under that lock.
 * build: -rdynamic
 * plugins: 1
 * exit: 0
 * expect: in_callback allocated=100 live=100
 * expect: in_other_thread allocated=400 live=400
 * expect: in_constructor allocated=1000 live=1000
 * expect: in_child allocated=60 live=60
 */
#include "case.h"
#include <link.h>

void wait_for_other_thread(void);

#ifdef PLUGIN
LEAKS(in_constructor, 1000)
__attribute__((constructor)) static void start(void) { in_constructor(); wait_for_other_thread(); }
#else
LEAKS(in_callback, 100) LEAKS(in_other_thread, 200) LEAKS(in_child, 30)

static void *other(void *unused) {
  in_other_thread();
  munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  CHECK(pthread_setname_np(pthread_self(), "other") == 0);
  IN_CHILD(in_child());
  CHECK(system("true") == 0);
  return NULL;
}

void wait_for_other_thread(void) { CHECK(pthread_join(start_thread(other, NULL), NULL) == 0); }

static int callback(struct dl_phdr_info *info, size_t size, void *data) {
  in_callback();
  wait_for_other_thread();
  return 1;
}

int main(int argc, char **argv) {
  CHECK(dlopen(argv[1], RTLD_NOW));
  dl_iterate_phdr(callback, NULL);
  return 0;
}
#endif
