/* malloc and free are no cancellation points: a thread with a cancellation pending gets through
 * them, and through fork. Its clean-up handler allocates while the stack is being unwound.
 * build:
 * exit: 0
 * expect: while_cancelled allocated=2000000 live=0
 * expect: in_cleanup allocated=200 live=200
 * expect: in_child allocated=60 live=60
 */
#include "case.h"

CHURNS(while_cancelled, 100) LEAKS(in_cleanup, 10) LEAKS(in_child, 3)
static void clean_up(void *unused) { in_cleanup(); }

static void *run(void *child) {
  pthread_cleanup_push(clean_up, NULL);
  CHECK(pthread_cancel(pthread_self()) == 0);
  for (int i = 0; i < 1000; i++) while_cancelled();
  if (!(*(pid_t *)child = fork())) {
    in_child();
    _exit(0);
  }
  pthread_testcancel();
  pthread_cleanup_pop(0);
  return NULL;
}

int main(void) {
  for (int i = 0; i < 20; i++) {
    void *result;
    pid_t child = 0;
    CHECK(pthread_join(start_thread(run, &child), &result) == 0 && result == PTHREAD_CANCELED);
    await_child(child);
  }
  return 0;
}
