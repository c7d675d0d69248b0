/* Forks twice, starts a session and closes every descriptor. The work is done after the process that
 * was started has gone, and the last of it after the main thread has.
 * build:
 * exit: 0
 * expect: in_daemon allocated=4000 live=4000
 * expect: after_main_thread allocated=500 live=500
 */
#include "case.h"

LEAKS(in_daemon, 4000) LEAKS(after_main_thread, 500)

static void *outlive(void *main_thread) {
  CHECK(pthread_join((pthread_t)main_thread, NULL) == 0);
  after_main_thread();
  return NULL;
}

int main(void) {
  int parents_life[2];
  char byte;
  CHECK(pipe(parents_life) == 0);
  if (fork()) return 0;
  close(parents_life[1]);
  CHECK(read(parents_life[0], &byte, 1) == 0);
  CHECK(daemon(0, 0) == 0 && close_range(0, ~0U, 0) == 0);
  if (fork()) _exit(0);
  in_daemon();
  start_thread(outlive, (void *)pthread_self());
  pthread_exit(NULL);
}
