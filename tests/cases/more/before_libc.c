/* Allocates from .preinit_array, before libc has set `environ` and before any constructor.
 * build:
 * exit: 0
 * expect: before_everything allocated=123 live=123
 * expect: in_main allocated=45 live=45
 */
#include "case.h"

LEAKS(before_everything, 123) LEAKS(in_main, 45)
static void early(void) { before_everything(); CHECK(!environ); }
__attribute__((section(".preinit_array"), used)) static void (*const entry)(void) = early;

int main(void) {
  in_main();
  return !getenv("PATH");
}
