/* Stacks that end at the same call and the same stack pointer, thousands of times over: they differ
 * in one frame far out, in the frame pointer alone, or in the library that is loaded there.
 * build: -ldl
 * plugins: 2
 * exit: 0
 * expect: first_twin allocated=1600000 live=0
 * expect: second_twin allocated=3200000 live=0
 * expect: third_twin allocated=4800000 live=0
 * expect: narrow allocated=80000 live=0
 * expect: wide allocated=160000 live=0
 * expect: plugin_one allocated=160000 live=0
 * expect: plugin_two allocated=320000 live=0
 */
#include "case.h"

#include <alloca.h>

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum {
  ROUNDS = 5000,
  THREADS = 4,
  SMALL = 16,
  LARGE = 8192
};

typedef void allocator(size_t size);

#ifdef PLUGIN
#if PLUGIN == 1
#define PLUGIN_NAME plugin_one
#else
#define PLUGIN_NAME plugin_two
#endif

NOINLINE static void PLUGIN_NAME(allocator *allocate) {
  allocate((size_t)SMALL * PLUGIN);
  NO_TAIL_CALL();
}

void (*const plugin_entry)(allocator *) = PLUGIN_NAME;

#else
NOINLINE static void allocate(size_t size) {
  void *block = malloc(size);
  KEEP(block);
  free(block);
}

NOINLINE static void descend(size_t size, int levels) {
  if (levels)
    descend(size, levels - 1);
  else
    allocate(size);
  NO_TAIL_CALL();
}

#define TWIN(name, number) \
  NOINLINE static void name(int levels) { descend(SMALL * (number), levels); NO_TAIL_CALL(); }

TWIN(first_twin, 1)
TWIN(second_twin, 2)
TWIN(third_twin, 3)

static void *take_turns(void *unused) {
  static void (*const volatile twins[])(int) = { first_twin, second_twin, third_twin };
  static const int depths[] = { 0, 1, 20, 125, 300 };
  for (size_t depth = 0; depth < sizeof(depths) / sizeof(depths[0]); depth++)
    for (int turn = 0; turn < 3 * ROUNDS; turn++)
      twins[turn / (depth % 2 + 1) % 3](depths[depth]);
  return unused;
}

NOINLINE static void fill_up(size_t size, size_t frame_bytes) {
  KEEP(alloca(frame_bytes));
  allocate(size);
  NO_TAIL_CALL();
}

/* The return addresses that each of these leaves behind survive in the other's unused space. */
NOINLINE static void narrow(size_t small, size_t large) {
  KEEP(alloca(small));
  fill_up(small, large);
  NO_TAIL_CALL();
}

NOINLINE static void wide(size_t small, size_t large) {
  KEEP(alloca(large));
  fill_up(2 * small, small);
  NO_TAIL_CALL();
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    threads[i] = start_thread(take_turns, NULL);
  for (int i = 0; i < THREADS; i++)
    CHECK(pthread_join(threads[i], NULL) == 0);

  static void (*const volatile shapes[])(size_t, size_t) = { narrow, wide };
  for (int turn = 0; turn < 2 * ROUNDS; turn++)
    shapes[turn % 2](SMALL, LARGE);

  for (int turn = 0; turn < 4; turn++) {
    void *library = dlopen(argv[1 + turn % 2], RTLD_NOW);
    CHECK(library);
    void (*const *entry)(allocator *) = dlsym(library, "plugin_entry");
    CHECK(entry);
    for (int round = 0; round < ROUNDS; round++)
      (*entry)(allocate);
    CHECK(dlclose(library) == 0);
  }
  return 0;
}
#endif
