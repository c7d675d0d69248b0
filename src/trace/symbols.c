#include "trace/symbols.h"

#include "base/alloc.h"
#include "trace/packet.h"
#include "trace/wire.h"

void symbols_add_module(struct buf *out, const char *path, const struct build_id *id)
{
	// Perfetto puts a slash before a path that has none, and compares with that.
	CLEANUP(drop_free) char *absolute = xasprintf("%s%s", *path == '/' ? "" : "/", path);
	Trace__ModuleSymbols module = TRACE__MODULE_SYMBOLS__INIT;
	module.path = absolute;
	PB_SET(&module, build_id, ((ProtobufCBinaryData){ id->size, (uint8_t *)id->bytes }));
	wire_fields(out, &module.base);
}

void symbols_add_address(struct buf *out, uint64_t address, const struct image_frame *frames,
			 size_t count)
{
	Trace__Line lines[IMAGE_MAX_INLINED];
	Trace__Line *list[IMAGE_MAX_INLINED];
	for (size_t i = 0; i < count; i++) {
		list[i] = &lines[i];
		trace__line__init(list[i]);
		lines[i].function_name = (char *)frames[i].function;
		lines[i].source_file_name = (char *)frames[i].file;
		PB_SET_NONZERO(list[i], line_number, frames[i].line);
	}
	Trace__AddressSymbols entry = TRACE__ADDRESS_SYMBOLS__INIT;
	PB_SET(&entry, address, address);
	entry.n_lines = count;
	entry.lines = list;
	Trace__ModuleSymbols module = TRACE__MODULE_SYMBOLS__INIT;
	module.n_address_symbols = 1;
	module.address_symbols = &(Trace__AddressSymbols *){ &entry };
	wire_fields(out, &module.base);
}
