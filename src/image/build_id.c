#include "image/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

char *build_id_format(const struct build_id *id, char text[static 2 * BUILD_ID_MAX + 1])
{
	text[0] = '\0';
	for (size_t i = 0; i < id->size; i++)
		snprintf(text + 2 * i, 3, "%02x", id->bytes[i]);
	return text;
}

bool build_id_parse(const char *text, struct build_id *ret)
{
	size_t length = strspn(text, "0123456789abcdefABCDEF");
	if (!length || text[length] || length % 2 || length / 2 > BUILD_ID_MAX)
		return false;
	*ret = (struct build_id){ .size = (uint8_t)(length / 2) };
	for (size_t i = 0; i < ret->size; i++)
		ret->bytes[i] =
			(uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	return true;
}
