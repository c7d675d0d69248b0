/* A thousand threads miss the same rules at once, and each frees its neighbour's block. Then the
 * process exits while others are still allocating.
 * build:
 * exit: 0
 * expect: hand_over allocated=100000 live=0
 * expect: keep allocated=10000 live=10000
 */
#include "case.h"

enum { THREADS = 1000 };
static pthread_barrier_t barrier;
static void *blocks[THREADS];

LEAKS(keep, 10) CHURNS(until_exit, 50)
NOINLINE void hand_over(long index) { CHECK(blocks[index] = malloc(100)); }

static void *run(void *index) {
  pthread_barrier_wait(&barrier);
  hand_over((long)index);
  pthread_barrier_wait(&barrier);
  free(blocks[((long)index + 1) % THREADS]);
  keep();
  return NULL;
}

static void *for_ever(void *unused) { for (;;) until_exit(); }

int main(void) {
  static pthread_t threads[THREADS];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 16);
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (long i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], &attributes, run, (void *)i) == 0);
  for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  for (int i = 0; i < 4; i++) start_thread(for_ever, NULL);
  for (int i = 0; i < 10000; i++) until_exit();
  return 0;
}
