/* Libraries with no build id take turns at one address, from a path that is relative, reused and
 * then deleted. They have thread-local variables, which the loader allocates.
 * build: -Wl,--build-id=none
 * plugins: 2
 * exit: 0
 * expect: first_alloc allocated=5000 live=5000
 * expect: other_alloc allocated=10000 live=10000
 * expect: call_plugin allocated=15000 live=15000
 */
#include "case.h"

#ifdef PLUGIN
#if PLUGIN == 1
#define PLUGIN_ALLOC first_alloc
#else
#define PLUGIN_ALLOC other_alloc
#endif
static __thread int calls;
NOINLINE int PLUGIN_ALLOC(void) {
  void *volatile frame[64 * PLUGIN];
  return (frame[0] = malloc(1000 * PLUGIN)) != NULL;
}
int plugin_count(void) { return ++calls; }
int plugin_entry(void) { return PLUGIN_ALLOC() ? PLUGIN : -1; }
#else
NOINLINE void call_plugin(int (*entry)(void), int number) { CHECK(entry() == number); }

int main(int argc, char **argv) {
  for (int round = 0; round < 10; round++) {
    CHECK(link(argv[1 + round % 2], "current.so") == 0);
    void *library = dlopen("./current.so", RTLD_NOW);
    CHECK(library && ((int (*)(void))dlsym(library, "plugin_count"))() == 1);
    call_plugin((int (*)(void))dlsym(library, "plugin_entry"), 1 + round % 2);
    CHECK(dlclose(library) == 0 && unlink("current.so") == 0);
  }
  return 0;
}
#endif
