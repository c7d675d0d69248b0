/* Allocates in all three fork handlers, and forks from an exit handler, at the end of a chain of
 * children, and while another thread loads and unloads a library.
 * build:
 * plugins: 1
 * exit: 0
 * expect: before_fork allocated=41 live=41
 * expect: in_parent_handler allocated=410 live=410
 * expect: in_child_handler allocated=4100 live=4100
 */
#include "case.h"

#ifdef PLUGIN
CHURNS(plugin_work, 10)
#else
LEAKS(before_fork, 1) LEAKS(in_parent_handler, 10) LEAKS(in_child_handler, 100)
static volatile int finished;

static void *reload(void *path) {
  while (!finished) {
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "plugin_work"))();
    dlclose(plugin);
  }
  return NULL;
}

static void chain(int length) { if (length) IN_CHILD(chain(length - 1)); }
static void at_exit(void) { chain(1); }

int main(int argc, char **argv) {
  pthread_atfork(before_fork, in_parent_handler, in_child_handler);
  pthread_t thread = start_thread(reload, argv[1]);
  for (int i = 0; i < 30; i++) chain(1);
  finished = 1;
  pthread_join(thread, NULL);
  chain(10);
  return atexit(at_exit);
}
#endif
