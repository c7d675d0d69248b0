#include "image/cfi_entry.h"

#include <dwarf.h>

enum {
	FORMAT_BITS = 0x0f,
	MAX_AUGMENTATION = 16,
};

static uint64_t read_number(struct reader *reader, uint8_t encoding)
{
	switch (encoding & FORMAT_BITS) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return reader_u64(reader);
	case DW_EH_PE_udata4:
		return reader_u32(reader);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)reader_u32(reader);
	case DW_EH_PE_udata2:
		return reader_u16(reader);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)reader_u16(reader);
	case DW_EH_PE_uleb128:
		return reader_varint(reader);
	case DW_EH_PE_sleb128:
		return (uint64_t)reader_sleb128(reader);
	default:
		reader_fail(reader);
		return 0;
	}
}

uint64_t cfi_read_pointer(struct reader *reader, uint8_t encoding, const struct image_bytes *bytes)
{
	const uint8_t *place = reader->at;
	uint64_t value = read_number(reader, encoding);
	uint8_t base = encoding & ~FORMAT_BITS;
	if (base == DW_EH_PE_pcrel && bytes)
		return value + bytes->address + (uint64_t)(place - bytes->data);
	if (base != DW_EH_PE_absptr)
		reader_fail(reader);
	return value;
}

struct entry {
	struct reader body;
	bool is_common;
	uint64_t common_offset;
};

// Splits off the length and the id that both kinds of entry start with.
static bool open_entry(const struct cfi_section *section, uint64_t *offset, struct entry *entry)
{
	struct reader reader = reader_over(section->bytes.data, section->bytes.size);
	reader_take(&reader, *offset);
	uint64_t length = reader_u32(&reader);
	bool is_wide = length == UINT32_MAX;
	if (is_wide)
		length = reader_u64(&reader);
	uint64_t id_offset = section->bytes.size - reader.left;
	entry->body = reader_slice(&reader, length);
	if (reader.failed || !length)
		return false;
	*offset = id_offset + length;
	uint64_t id = reader_uint(&entry->body, is_wide && section->is_debug_frame ? 8 : 4);
	if (length > CFI_MAX_ENTRY_BYTES)
		reader_fail(&entry->body);
	if (section->is_debug_frame) {
		entry->is_common = id == (is_wide ? UINT64_MAX : UINT32_MAX);
		entry->common_offset = id;
	} else {
		entry->is_common = !id;
		entry->common_offset = id_offset - id;
	}
	return true;
}

static bool read_augmentation(struct reader data, const char *letters,
			      struct cfi_function *function)
{
	for (; *letters; letters++) {
		if (*letters == 'R')
			function->pointer_encoding = reader_u8(&data);
		else if (*letters == 'S')
			function->is_signal_frame = true;
		else if (*letters == 'L')
			reader_take(&data, 1);
		else if (*letters == 'P')
			read_number(&data, reader_u8(&data));
		else
			return false;
	}
	return !data.failed;
}

static bool read_common(const struct cfi_section *section, uint64_t offset,
			struct cfi_function *function, bool *is_augmented)
{
	struct entry entry;
	if (!open_entry(section, &offset, &entry) || !entry.is_common)
		return false;
	struct reader *body = &entry.body;
	uint8_t version = reader_u8(body);
	char letters[MAX_AUGMENTATION] = { 0 };
	for (size_t i = 0; (letters[i] = (char)reader_u8(body)); i++) {
		if (i == MAX_AUGMENTATION - 1)
			return false;
	}
	if (version == 4) {
		uint8_t address_size = reader_u8(body), segment_size = reader_u8(body);
		if (address_size != 8 || segment_size)
			return false;
	} else if (version != 1 && version != 3) {
		return false;
	}
	function->code_alignment = reader_varint(body);
	function->data_alignment = reader_sleb128(body);
	uint64_t return_register = version == 1 ? reader_u8(body) : reader_varint(body);
	function->return_register = (uint8_t)return_register;
	*is_augmented = letters[0] == 'z';
	struct reader data = reader_slice(body, *is_augmented ? reader_varint(body) : 0);
	function->common_instructions = *body;
	return !body->failed && return_register < REG_COUNT &&
	       read_augmentation(data, letters + *is_augmented, function);
}

enum cfi_entry_kind cfi_read_entry(const struct cfi_section *section, uint64_t *offset,
				   struct cfi_function *function)
{
	struct entry entry;
	if (!open_entry(section, offset, &entry))
		return CFI_ENTRY_END;
	*function = (struct cfi_function){ .pointer_encoding = DW_EH_PE_absptr };
	bool is_augmented = false;
	if (entry.is_common || !read_common(section, entry.common_offset, function, &is_augmented))
		return CFI_ENTRY_OTHER;
	struct reader *body = &entry.body;
	function->start = cfi_read_pointer(body, function->pointer_encoding, &section->bytes);
	function->end = function->start + read_number(body, function->pointer_encoding);
	if (is_augmented)
		reader_take(body, reader_varint(body));
	function->instructions = *body;
	// Linkers leave the entries of discarded functions at address 0.
	bool is_usable = !body->failed && function->start && function->end > function->start;
	return is_usable ? CFI_ENTRY_FUNCTION : CFI_ENTRY_OTHER;
}
