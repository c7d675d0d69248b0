// Sizes, times and counts, as people type them and as they like to read them.
#pragma once

#include "base/error.h"

// 4096, 4k, 4KB, 4 KiB, 1.5M: all powers of 1024.
struct error *parse_size(const char *text, uint64_t *bytes);

// 30 (seconds), 500ms, 2m, 1h, 1m30s.
struct error *parse_duration(const char *text, uint64_t *ns);

// A whole number from min to max.
struct error *parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *number);

// Returned by value, for use within one expression: printf("%s", format_size(n).text).
struct short_text {
	char text[32];
};

struct short_text format_size(uint64_t bytes);	// 512 B, 1.50 MiB, 23.4 GiB
struct short_text format_duration(uint64_t ns); // 250 ms, 1.50 s, 2m 05s, 3h 20m
struct short_text format_count(uint64_t count); // 1,234,567
