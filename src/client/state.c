#include "client/state.h"

struct process_state this_process;
CLIENT_TLS struct thread_state this_thread;
