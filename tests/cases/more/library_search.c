/* dlopen() and dlsym() depend on who calls them: on its run path, and its place in the search order.
 * dlerror() must have nothing to tell at first, and must keep what it has while hooks run.
 * build: -Wl,--enable-new-dtags,-rpath,$ORIGIN
 * plugins: 2
 * exit: 0
 * expect: plugin_alloc allocated=300 live=300
 * expect: called_back allocated=70 live=70
 */
#include "case.h"

#ifdef PLUGIN
LEAKS(plugin_alloc, 100 * PLUGIN)
void *plugin_open(const char *name) { void *volatile found = dlopen(name, RTLD_NOW); return found; }
void plugin_call(void (*function)(void)) { function(); NO_TAIL_CALL(); }
#else
LEAKS(called_back, 70)

int main(void) {
  CHECK(!dlerror());
  CHECK(!dlopen("no-such-library.so", RTLD_NOW));
  CHECK(pthread_join(start_thread((void *(*)(void *))getpid, NULL), NULL) == 0);
  CHECK(pthread_setname_np(pthread_self(), "searcher") == 0 && system("true") == 0);
  const char *complaint = dlerror();
  CHECK(complaint && strstr(complaint, "no-such-library"));

  void *first = dlopen("plugin1.so", RTLD_NOW);
  CHECK(first);
  void *second = ((void *(*)(const char *))dlsym(first, "plugin_open"))("$ORIGIN/plugin2.so");
  CHECK(second);
  ((void (*)(void))dlsym(first, "plugin_alloc"))();
  ((void (*)(void))dlsym(second, "plugin_alloc"))();

  void *apart = dlmopen(LM_ID_NEWLM, "plugin1.so", RTLD_NOW);
  CHECK(apart);
  ((void (*)(void (*)(void)))dlsym(apart, "plugin_call"))(called_back);
  return dlclose(apart);
}
#endif
