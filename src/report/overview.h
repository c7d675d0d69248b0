// The selections that an overview shows, in any format.
#pragma once

#include "base/units.h"
#include "report/leaks.h"
#include "report/remarks.h"

struct overview {
	const struct profile *profile;
	const struct query *query;
	bool has_heap, has_cpu; // There is data of that kind.
	struct selection peak, live, allocated, temporary, cpu;
	struct leak_suspects suspects;
	VEC(struct other_heap *) other_heaps; // Those with something at their peak.
	struct remarks remarks;
};

struct other_heap {
	struct query query;
	struct selection peak, live;
	struct leak_suspects suspects;
};

// Deinitialise it even after an error.
struct error *overview_init(struct overview *overview, const struct profile *profile,
			    const struct query *query);
void overview_deinit(struct overview *overview);

// "at exit", "at the end" or "at 1.50 s": when the live memory of a selection was taken.
struct short_text selection_moment(const struct selection *selection);
