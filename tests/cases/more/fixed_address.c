/* An executable that is not position-independent and takes the addresses of malloc and free, so that
 * stubs in it stand for them everywhere. It has no frame information for its own code, and rewrites
 * its arguments and environment as servers do.
 * build: -fno-pie -no-pie -fno-asynchronous-unwind-tables
 * exit: 0
 * expect: by_pointer allocated=300 live=200
 * expect: in_child allocated=40 live=40
 */
#include "case.h"

static void *(*volatile allocate)(size_t);
static void (*volatile release)(void *);
LEAKS(in_child, 20)
NOINLINE void leak(size_t size, void **block) { CHECK(*block = allocate(size)); }
NOINLINE void by_pointer(void) { void *block; leak(100, &block); release(block); leak(200, &block); }

int main(int argc, char **argv) {
  if (argc > 1) return in_child(), 0;
  allocate = malloc;
  release = free;
  CHECK(dlopen("libm.so.6", RTLD_NOW));
  by_pointer();
  memset(argv[0], 'x', strlen(argv[0]));
  for (char **entry = environ; *entry; entry++) memset(*entry, 'x', strlen(*entry));
  IN_CHILD(in_child());
  IN_CHILD(execl("/proc/self/exe", "again", "again", NULL); CHECK(0));
  return 0;
}
