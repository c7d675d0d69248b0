// Quick hashes for tables in memory. Nothing here needs linking.
#pragma once

#include "base/macros.h"

// Folding the product's halves together spreads every input bit over the whole result.
static inline uint64_t hash_u64(uint64_t value)
{
	__uint128_t product = (__uint128_t)(value ^ 0x2d358dccaa6c78a5u) * 0x9e3779b97f4a7c15u;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_combine(uint64_t hash, uint64_t value)
{
	return hash_u64(hash_u64(hash) + value);
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
	const unsigned char *at = bytes;
	uint64_t hash = hash_u64(size), word;
	for (; size >= sizeof(word); size -= sizeof(word), at += sizeof(word)) {
		__builtin_memcpy(&word, at, sizeof(word));
		hash = hash_u64(hash + word);
	}
	for (word = 0; size; size--)
		word = word << 8 | at[size - 1];
	return hash_u64(hash + word);
}
