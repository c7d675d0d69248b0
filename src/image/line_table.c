#include "image/line_table.h"

#include "base/buf.h"
#include "base/reader.h"
#include "image/sorted.h"

#include <dwarf.h>
#include <limits.h>

#define ROWS_PER_CHECKPOINT 48
#define MAX_FILES (1 << 20)

struct named_entry {
	const char *name; // Inside a section; NULL if unknown.
	uint64_t folder;
};

typedef VEC(struct named_entry) entry_list;

// The decoder's state just after it has made a row.
struct row {
	uint64_t address;
	uint32_t offset; // Of the next instruction in the program.
	uint32_t file;
	uint32_t line;
	bool ends_sequence;
};

struct line_table {
	struct reader program;
	uint8_t instruction_bytes;
	int8_t line_base;
	uint8_t line_range;
	uint8_t opcode_base;
	const uint8_t *operand_counts;
	entry_list folders; // The first is where the unit was built.
	entry_list files;
	VEC(struct row) checkpoints; // By address.
};

struct header_reader {
	struct reader bytes;
	size_t offset_size;
	const struct dwarf_file *file;
};

// Reads one value, of which only strings and small numbers matter.
static void read_form(struct header_reader *header, uint64_t form, const char **text,
		      uint64_t *number)
{
	struct reader *bytes = &header->bytes;
	const struct section *sections = header->file->sections;
	if (form == DW_FORM_string)
		*text = reader_text(bytes);
	else if (form == DW_FORM_line_strp || form == DW_FORM_strp)
		*text = bytes_string(
			sections[form == DW_FORM_strp ? DWARF_STR : DWARF_LINE_STR].bytes,
			reader_uint(bytes, header->offset_size));
	else if (form == DW_FORM_udata)
		*number = reader_varint(bytes);
	else if (form == DW_FORM_data1 || form == DW_FORM_data2)
		*number = reader_uint(bytes, form == DW_FORM_data1 ? 1 : 2);
	else if (form == DW_FORM_data4 || form == DW_FORM_data8)
		*number = reader_uint(bytes, form == DW_FORM_data4 ? 4 : 8);
	else if (form == DW_FORM_data16 || form == DW_FORM_block)
		reader_take(bytes, form == DW_FORM_block ? reader_varint(bytes) : 16);
	else
		reader_fail(bytes);
}

static void read_described_entries(struct header_reader *header, entry_list *entries)
{
	unsigned field_count = reader_u8(&header->bytes);
	struct reader description = header->bytes;
	for (unsigned i = 0; i < 2 * field_count; i++)
		reader_varint(&header->bytes);
	uint64_t count = reader_varint(&header->bytes);
	if (count > MIN(header->bytes.left, MAX_FILES))
		reader_fail(&header->bytes);
	for (; count && !header->bytes.failed; count--) {
		struct reader fields = description;
		struct named_entry entry = { 0 };
		for (unsigned i = 0; i < field_count; i++) {
			const char *text = NULL;
			uint64_t number = 0;
			uint64_t meaning = reader_varint(&fields);
			read_form(header, reader_varint(&fields), &text, &number);
			if (meaning == DW_LNCT_path)
				entry.name = text;
			else if (meaning == DW_LNCT_directory_index)
				entry.folder = number;
		}
		VEC_PUSH(entries, entry);
	}
}

// Before version 5, entries count from 1, and folder 0 is where the unit was built.
static void read_old_entries(struct line_table *table, struct reader *bytes, const char *build_dir)
{
	VEC_PUSH(&table->folders, (struct named_entry){ .name = build_dir });
	VEC_PUSH(&table->files, (struct named_entry){ 0 });
	for (const char *name; (name = reader_text(bytes)) && name[0];)
		VEC_PUSH(&table->folders, (struct named_entry){ .name = name });
	for (const char *name; (name = reader_text(bytes)) && name[0];) {
		VEC_PUSH(&table->files, (struct named_entry){ name, reader_varint(bytes) });
		reader_varint(bytes); // Modification time.
		reader_varint(bytes); // Size.
	}
}

static struct reader load_unit(struct section *section, uint64_t offset, size_t *offset_size)
{
	struct reader bytes = reader_over(section->bytes.data, section->bytes.size);
	reader_take(&bytes, offset);
	section_load(section, offset + 12);
	uint64_t size = reader_u32(&bytes);
	*offset_size = size == UINT32_MAX ? 8 : 4;
	if (size == UINT32_MAX)
		size = reader_u64(&bytes);
	if (size > UINT32_MAX)
		reader_fail(&bytes);
	section_load(section, offset + 12 + size);
	return reader_slice(&bytes, size);
}

static bool read_header(struct line_table *table, struct dwarf_file *file, uint64_t offset,
			const char *build_dir)
{
	struct header_reader header = { .file = file };
	struct reader unit = load_unit(&file->sections[DWARF_LINE], offset, &header.offset_size);
	unsigned version = reader_u16(&unit);
	if (version >= 5)
		reader_take(&unit, 2); // The sizes of addresses and segment selectors.
	header.bytes = reader_slice(&unit, reader_uint(&unit, header.offset_size));
	table->program = unit;

	struct reader *bytes = &header.bytes;
	table->instruction_bytes = reader_u8(bytes);
	reader_take(bytes, version >= 4 ? 2 : 1); // Operations in an instruction; default is_stmt.
	table->line_base = (int8_t)reader_u8(bytes);
	table->line_range = reader_u8(bytes);
	table->opcode_base = reader_u8(bytes);
	if (version < 2 || version > 5 || !table->line_range || !table->opcode_base)
		return false;
	table->operand_counts = reader_take(bytes, table->opcode_base - 1U);
	if (version < 5) {
		read_old_entries(table, bytes, build_dir);
	} else {
		read_described_entries(&header, &table->folders);
		read_described_entries(&header, &table->files);
	}
	return !bytes->failed;
}

// These three return whether the instruction made a row.

static bool run_extended(struct reader *program, struct row *row)
{
	struct reader operands = reader_slice(program, reader_varint(program));
	unsigned opcode = reader_u8(&operands);
	if (opcode == DW_LNE_set_address)
		row->address = reader_uint(&operands, MIN(operands.left, 8));
	row->ends_sequence = opcode == DW_LNE_end_sequence;
	return row->ends_sequence;
}

static bool run_standard(const struct line_table *table, unsigned opcode, struct reader *program,
			 struct row *row)
{
	switch (opcode) {
	case DW_LNS_copy:
		return true;
	case DW_LNS_advance_pc:
		row->address += reader_varint(program) * table->instruction_bytes;
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)reader_sleb128(program);
		break;
	case DW_LNS_set_file:
		row->file = (uint32_t)reader_varint(program);
		break;
	case DW_LNS_const_add_pc:
		row->address += (uint64_t)table->instruction_bytes *
				((255U - table->opcode_base) / table->line_range);
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += reader_u16(program);
		break;
	default:
		for (unsigned i = table->operand_counts[opcode - 1]; i > 0; i--)
			reader_varint(program);
	}
	return false;
}

static bool run_special(const struct line_table *table, unsigned opcode, struct row *row)
{
	unsigned code = opcode - table->opcode_base;
	row->address += (uint64_t)table->instruction_bytes * (code / table->line_range);
	row->line += (uint32_t)table->line_base + code % table->line_range;
	return true;
}

static bool next_row(const struct line_table *table, struct row *row)
{
	struct reader program = table->program;
	if (!reader_take(&program, row->offset))
		return false;
	if (row->ends_sequence)
		*row = (struct row){ .file = 1, .line = 1 };
	while (program.left) {
		unsigned opcode = reader_u8(&program);
		bool made_row = opcode >= table->opcode_base ? run_special(table, opcode, row)
				: opcode ? run_standard(table, opcode, &program, row)
					 : run_extended(&program, row);
		if (made_row) {
			row->offset = (uint32_t)(table->program.left - program.left);
			return true;
		}
	}
	return false;
}

// A checkpoint is the first row at its address, so no two of one sequence have the same.
static void make_checkpoints(struct line_table *table, uint64_t code_start)
{
	struct row row = { .ends_sequence = true };
	struct row last = row;
	bool discarded = false;
	for (size_t rows_since = 0; next_row(table, &row); last = row, rows_since++) {
		if (last.ends_sequence) {
			discarded = row.address < code_start || (int64_t)row.address < 0;
		} else if (rows_since < ROWS_PER_CHECKPOINT || row.address == last.address) {
			// Rows at the very end cover nothing, and would hide the next sequence.
			if (row.ends_sequence && !discarded && table->checkpoints.count &&
			    VEC_LAST(&table->checkpoints).address == row.address)
				table->checkpoints.count--;
			continue;
		}
		rows_since = 0;
		if (!discarded && !row.ends_sequence)
			VEC_PUSH(&table->checkpoints, row);
	}
	SORTED_SORT(&table->checkpoints);
}

struct line_table *line_table_read(struct dwarf_file *file, uint64_t offset, const char *build_dir,
				   uint64_t code_start)
{
	struct line_table *table = NEW(struct line_table);
	if (!read_header(table, file, offset, build_dir)) {
		line_table_destroy(table);
		return NULL;
	}
	make_checkpoints(table, code_start);
	return table;
}

void line_table_destroy(struct line_table *table)
{
	if (!table)
		return;
	VEC_FREE(&table->folders);
	VEC_FREE(&table->files);
	VEC_FREE(&table->checkpoints);
	free(table);
}

bool line_table_find(const struct line_table *table, uint64_t address, uint64_t *file_number,
		     uint32_t *line)
{
	size_t count = SORTED_COUNT_UP_TO(&table->checkpoints, address);
	if (!count)
		return false;
	struct row row = table->checkpoints.items[count - 1];
	while (!row.ends_sequence) {
		*file_number = row.file;
		*line = row.line;
		if (!next_row(table, &row))
			return false;
		if (row.address > address)
			return true;
	}
	return false;
}

// Appends the components of `more`, resolving "." and "..". An absolute path starts afresh.
static void path_extend(struct buf *path, const char *more)
{
	if (!more || strnlen(more, PATH_MAX) == PATH_MAX)
		return;
	if (more[0] == '/') {
		path->size = 0;
		buf_putc(path, '/');
	}
	for (size_t length; *(more += strspn(more, "/")); more += length) {
		length = strcspn(more, "/");
		char *text = buf_text(path);
		char *slash = strrchr(text, '/');
		char *last = slash ? slash + 1 : text;
		bool is_dots = length <= 2 && strspn(more, ".") == length;
		if (is_dots && length == 2 && last[0] && strcmp(last, "..") != 0) {
			path->size = (size_t)(last - text) - (last > text + 1);
		} else if (!is_dots || length == 2) {
			if (last[0])
				buf_putc(path, '/');
			buf_append(path, more, length);
		}
	}
}

char *line_table_path(const struct line_table *table, uint64_t file_number)
{
	if (file_number >= table->files.count)
		return NULL;
	const struct named_entry *file = &table->files.items[file_number];
	if (!file->name || !file->name[0])
		return NULL;
	struct buf path = { 0 };
	if (table->folders.count)
		path_extend(&path, table->folders.items[0].name);
	if (file->folder && file->folder < table->folders.count)
		path_extend(&path, table->folders.items[file->folder].name);
	path_extend(&path, file->name);
	return buf_take(&path);
}
