/* Code that finds malloc in libc itself, past any preloaded library: a plugin opened with
 * RTLD_DEEPBIND, and dlsym() on libc's handle, as in Python's ctypes. Blocks cross both ways.
 * build:
 * plugins: 1
 * exit: 0
 * expect: in_constructor allocated=50 live=50
 * expect: plugin_swap allocated=2000 live=2000
 * expect: for_plugin allocated=1000 live=0
 * expect: through_handle allocated=300 live=300
 */
#include "case.h"

#ifdef PLUGIN
LEAKS(in_constructor, 50)
__attribute__((constructor)) static void start(void) { in_constructor(); }
void plugin_swap(void **block) { free(*block); *block = calloc(2, 1000); }
#else
NOINLINE void for_plugin(void **block) { CHECK(*block = malloc(1000)); }
NOINLINE void through_handle(void *(*allocate)(size_t)) { CHECK(allocate(300)); }

int main(int argc, char **argv) {
  void *block, *plugin = dlopen(argv[1], RTLD_LAZY | RTLD_DEEPBIND);
  CHECK(plugin);
  for_plugin(&block);
  void *volatile keeps_address_in_use = malloc(1000);
  ((void (*)(void **))dlsym(plugin, "plugin_swap"))(&block);
  through_handle(dlsym(dlopen("libc.so.6", RTLD_NOW), "malloc"));
  return !keeps_address_in_use;
}
#endif
