// The text form of a contact is "TOKEN,UID,ADDRESS[,ADDRESS...]", with both numbers in hex. The
// client parses it before libc is fully up, hence no stdio and no locale.
#include <string.h>

#include "wire/handshake.h"

static const char hex_digits[] = "0123456789abcdef";

static char *put_hex(char *text, uint64_t value)
{
	for (int shift = value ? (63 - __builtin_clzll(value)) / 4 * 4 : 0; shift >= 0; shift -= 4)
		*text++ = hex_digits[value >> shift & 0xf];
	return text;
}

void wire_contact_format(const struct wire_contact *contact, char text[WIRE_CONTACT_BYTES])
{
	text = put_hex(text, contact->token);
	*text++ = ',';
	text = put_hex(text, contact->uid);
	for (size_t i = 0; i < WIRE_MAX_ADDRESSES && contact->addresses[i][0]; i++) {
		*text++ = ',';
		const char *address = contact->addresses[i];
		text = mempcpy(text, address, strnlen(address, WIRE_ADDRESS_BYTES - 1));
	}
	*text = '\0';
}

// Returns what follows the number and its comma, or NULL.
static const char *take_hex(const char *text, size_t max_digits, uint64_t *value)
{
	size_t digits = 0;
	*value = 0;
	for (const char *digit; *(digit = strchrnul(hex_digits, text[digits])); digits++)
		*value = *value << 4 | (uint64_t)(digit - hex_digits);
	return digits && digits <= max_digits && text[digits] == ',' ? text + digits + 1 : NULL;
}

bool wire_contact_parse(struct wire_contact *contact, const char *text)
{
	uint64_t uid;
	memset(contact, 0, sizeof(*contact));
	text = take_hex(text, 16, &contact->token);
	text = text ? take_hex(text, 8, &uid) : NULL;
	if (!text)
		return false;
	contact->uid = (uint32_t)uid;
	for (size_t i = 0; i < WIRE_MAX_ADDRESSES; i++) {
		size_t length = (size_t)(strchrnul(text, ',') - text);
		if (!length || length >= WIRE_ADDRESS_BYTES)
			return false;
		memcpy(contact->addresses[i], text, length);
		if (!text[length])
			return true;
		text += length + 1;
	}
	return false;
}

socklen_t wire_socket_address(struct sockaddr_un *socket_address, const char *address)
{
	size_t length = strnlen(address, WIRE_ADDRESS_BYTES);
	if (length < 2 || length == WIRE_ADDRESS_BYTES || (address[0] != '@' && address[0] != '/'))
		return 0;
	*socket_address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(socket_address->sun_path, address, length);
	if (address[0] == '@')
		socket_address->sun_path[0] = '\0';
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}
