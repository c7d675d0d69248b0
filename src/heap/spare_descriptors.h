// Lets an engine that has used up its descriptors still turn a client away and say which it was.
#pragma once

#include <stdbool.h>

// Makes the call on a thread with its own copy of the descriptor table, in which standard input and
// output are closed, and waits for it. No other thread can take those two places first. Whatever
// the call opens is gone afterwards. Returns false if the call could not be made.
bool call_with_spare_descriptors(void (*function)(void *data), void *data);
