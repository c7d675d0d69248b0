#include "image/sorted.h"

#include <string.h>

#define DIGIT_BITS 8
#define DIGIT_VALUES (1 << DIGIT_BITS)

static uint64_t address_at(const char *item)
{
	uint64_t address;
	memcpy(&address, item, sizeof(address));
	return address;
}

static void distribute(const char *from, char *to, size_t bytes, size_t item_size, unsigned shift)
{
	size_t places[DIGIT_VALUES + 1] = { 0 };
	for (size_t at = 0; at < bytes; at += item_size)
		places[(address_at(from + at) >> shift) % DIGIT_VALUES + 1] += item_size;
	for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
		places[digit] += places[digit - 1];
	for (size_t at = 0; at < bytes; at += item_size) {
		size_t *place = &places[(address_at(from + at) >> shift) % DIGIT_VALUES];
		memcpy(to + *place, from + at, item_size);
		*place += item_size;
	}
}

// A radix sort: the addresses of one file differ in about three bytes, and programs wait while
// their symbols are sorted.
void sorted_sort(void *items, size_t count, size_t item_size)
{
	char *from = items;
	size_t bytes = count * item_size;
	uint64_t differing = 0;
	bool is_sorted = true;
	for (size_t at = item_size; at < bytes; at += item_size) {
		differing |= address_at(from + at) ^ address_at(from);
		is_sorted &= address_at(from + at - item_size) <= address_at(from + at);
	}
	if (is_sorted)
		return;
	CLEANUP(drop_free) char *spare = xmalloc(bytes);
	for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
		if ((differing >> shift) % DIGIT_VALUES == 0)
			continue;
		char *to = from == spare ? items : spare;
		distribute(from, to, bytes, item_size, shift);
		from = to;
	}
	if (from == spare)
		memcpy(items, spare, bytes);
}
