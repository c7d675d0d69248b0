/* Libraries that have no file by the time that they first allocate: one deleted after loading, one
 * loaded from memory, and one found by a relative path before a change of directory.
 * build:
 * plugins: 3
 * exit: 0
 * expect: plugin_alloc allocated=600 live=600
 * expect: call_plugin allocated=600 live=600
 */
#include "case.h"
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>

#ifdef PLUGIN
LEAKS(plugin_alloc, 100 * PLUGIN)
#else
NOINLINE void call_plugin(void (*function)(void)) { function(); NO_TAIL_CALL(); }

int main(int argc, char **argv) {
  char path[32];
  int memory = memfd_create("plugin", 0);
  CHECK(sendfile(memory, open(argv[2], O_RDONLY), NULL, 1 << 24) > 0);
  snprintf(path, sizeof(path), "/proc/self/fd/%d", memory);
  void *plugins[] = { dlopen(argv[1], RTLD_NOW), dlopen(path, RTLD_NOW), dlopen("./plugin3.so", RTLD_NOW) };
  CHECK(unlink(argv[1]) == 0 && unlink(argv[2]) == 0 && close(memory) == 0 && chdir("/") == 0);
  for (int i = 0; i < 3; i++) {
    CHECK(plugins[i]);
    call_plugin((void (*)(void))dlsym(plugins[i], "plugin_alloc"));
  }
  return 0;
}
#endif
