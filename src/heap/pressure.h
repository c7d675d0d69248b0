// What happens when a program makes records faster than its worker takes them.
#pragma once

#include "heap/profile.h"

// Sets how long the client may wait, and when it widens its intervals by itself.
void pressure_configure(const struct heap_profile *profile, struct wire_config *config);

// Call it a few times a second. Under HEAP_PRESSURE_AUTOMATIC it widens intervals while the program
// is being held up, and narrows them again once it has been calm.
void pressure_adjust(struct heap_profile *profile, uint64_t now_ns);

// Forces the profile's end if the client has given up.
void pressure_check_client(struct heap_profile *profile);
