/* Every form of operator new and delete, and destructors of thread_local and static objects.
 * build: -std=c++17 -fno-allocation-dce
 * exit: 0
 * expect: every_new allocated=2560 live=2560
 * expect: every_delete allocated=1280 live=0
 * expect: on_destruction allocated=300 live=300
 */
#include "case.h"
#include <new>
#include <thread>

struct Plain { char bytes[128]; };
struct alignas(128) Aligned { char bytes[128]; };
static void *volatile kept;

template <class T> inline void new_forms() {
  kept = new T;
  kept = new T[4];
  kept = new (std::nothrow) T;
  kept = new (std::nothrow) T[4];
}

template <class T> inline void delete_forms() {
  delete static_cast<T *>(kept = new T);
  delete[] static_cast<T *>(kept = new T[4]);
}

NOINLINE void every_new() { new_forms<Plain>(); new_forms<Aligned>(); }
NOINLINE void every_delete() { delete_forms<Plain>(); delete_forms<Aligned>(); }
LEAKS(on_destruction, 100)

struct Last { ~Last() { on_destruction(); } };
static Last in_process;
static void use_thread_local() { thread_local Last in_thread; }

int main() {
  every_new();
  every_delete();
  std::thread(use_thread_local).join();
  use_thread_local();
}
