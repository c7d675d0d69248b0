/* A child gets to run only after its parent has exited and the profiler has finished with that.
 * build:
 * exit: 0
 * expect: in_orphan allocated=200 live=200
 */
#include "case.h"

LEAKS(in_orphan, 100)
static int parents_life[2];

/* Registered from .preinit_array, and so ahead of any library's handler. */
static void hold_child(void) {
  char byte;
  close(parents_life[1]);
  CHECK(read(parents_life[0], &byte, 1) == 0);
  usleep(300000);
}

static void early(void) { pthread_atfork(NULL, NULL, hold_child); }
__attribute__((section(".preinit_array"), used)) static void (*const entry)(void) = early;

int main(void) {
  CHECK(pipe(parents_life) == 0);
  if (fork()) return 0;
  in_orphan();
  in_orphan();
  return 0;
}
