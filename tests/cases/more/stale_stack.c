/* A thread runs on a stack of its own making, of which the upper part is then taken away. A frame
 * with no call frame information still has rbp pointing there.
 * build:
 * exit: 0
 * expect: leak allocated=400 live=400
 */
#include "case.h"

LEAKS(leak, 100)
typedef void switcher(void (*function)(void), void *top, void *rbp);

/* push %rbx; push %rbp; mov %rsp, %rbx; mov %rsi, %rsp; mov %rdx, %rbp; call *%rdi
 * mov %rbx, %rsp; pop %rbp; pop %rbx; ret */
static const unsigned char code[] = { 0x53, 0x55, 0x48, 0x89, 0xe3, 0x48, 0x89, 0xf4, 0x48, 0x89,
                                      0xd5, 0xff, 0xd7, 0x48, 0x89, 0xdc, 0x5d, 0x5b, 0xc3 };

int main(void) {
  char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  switcher *call_on_stack = (switcher *)memcpy(page, code, sizeof(code));
  enum { HALF = 1 << 16 };
  char *stack = mmap(NULL, 2 * HALF, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < 4; i++) {
    if (i == 2) CHECK(mprotect(stack + HALF, HALF, PROT_NONE) == 0);
    call_on_stack(leak, stack + HALF - 256, stack + HALF + 8192);
  }
  return 0;
}
