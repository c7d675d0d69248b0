/* Blocks of no bytes, a total of over 4 GiB, sizes that overflow, and the slack that
 * malloc_usable_size() gives, which is the program's to write to.
 * build: -w
 * exit: 0
 * expect: huge allocated=5368709121 live=5368709121
 * expect: impossible allocated=0 live=0
 * expect: empty allocated=10 live=0
 * expect: use_slack allocated=5050 live=0
 */
#include "case.h"
#include <malloc.h>
#include <stdint.h>

static void *volatile block;
static volatile size_t most = SIZE_MAX;

NOINLINE void huge(void) { for (int i = 0; i < 5; i++) CHECK(block = malloc((1 << 30) + !i)); }

NOINLINE void impossible(void) {
  void *aligned = NULL;
  CHECK(!(block = malloc(most)) && !(block = malloc(most / 2 + 1)) && errno == ENOMEM);
  CHECK(!(block = calloc(most / 2 + 2, 2)) && !(block = calloc(1UL << 32, most >> 31)));
  CHECK(!(block = reallocarray(NULL, most / 2 + 2, 2)) && !(block = pvalloc(most)));
  CHECK(posix_memalign(&aligned, 64, most) == ENOMEM && !aligned);
}

NOINLINE void empty(void) {
  CHECK(block = malloc(0));
  CHECK(block = realloc(block, 10));
  CHECK(!(block = realloc(block, 0)));
  free(block);
  CHECK(block = calloc(0, most));
}

NOINLINE void use_slack(size_t size) {
  CHECK((block = malloc(size)) && malloc_usable_size(block) >= size);
  memset(block, 0xff, malloc_usable_size(block));
  free(block);
}

int main(void) {
  impossible();
  huge();
  empty();
  for (size_t size = 1; size <= 100; size++) use_slack(size);
  return 0;
}
