// The records that a client writes to its ring. Each is a whole number of 8-byte words and starts
// with a header. ring_read() checks sizes, counts and string ends; all values remain the client's
// word and may be lies.
//
// A record with a non-zero `ticket` has a thread waiting for ring_answer(), which must be called
// whatever the outcome. Pids and thread ids are as the process sees them, in its pid namespace.
#pragma once

#include <stddef.h>

#include "arch/regs.h"

enum {
	WIRE_MAX_FRAMES = 2048, // Deeper stacks keep their innermost frames and are STACK_TOO_DEEP.
	WIRE_MAX_STACK_KEYS = 1 << 20, // For each connection.
	WIRE_NAME_BYTES = 64,	       // With the NUL.
	WIRE_PATH_BYTES = 1024,	       // With the NUL. A longer path is sent empty.
	WIRE_BUILD_ID_BYTES = 32,      // A longer build id counts as none.
	RECORD_MAX_WORDS = WIRE_MAX_FRAMES + 64,
};

enum {
	WIRE_HEAP_MALLOC,
	WIRE_HEAP_MMAP,
	WIRE_HEAP_FIRST_CUSTOM,
	WIRE_MAX_HEAPS = WIRE_HEAP_FIRST_CUSTOM + 255,
};

enum record_type {
	RECORD_ALLOC = 1,
	RECORD_FREE,
	RECORD_UNDO_FREE,
	RECORD_UNMAP,
	RECORD_MODULE,
	RECORD_MISS,
	RECORD_THREAD,
	RECORD_HEAP,
	RECORD_SNAPSHOT,
	RECORD_TIME,
	RECORD_ALLOCATOR,
	RECORD_OWN_MEMORY,
	RECORD_CPU_SAMPLE,
	RECORD_PROCESS,
	RECORD_EXIT,
	RECORD_TYPES,
};

enum record_flag {
	// FREE, UNMAP: written ahead of a realloc or mremap that may yet fail. Apply it, and keep
	// what it removed until the same thread's next provisional record, for RECORD_UNDO_FREE.
	RECORD_PROVISIONAL = 1 << 0,
	// FREE: the thread that allocated the block has not allocated since.
	RECORD_TEMPORARY = 1 << 1,
	// ALLOC in WIRE_HEAP_MMAP: the result of mremap. It counts only if the thread's last
	// provisional UNMAP removed something.
	RECORD_REMAPPED = 1 << 2,
	// OWN_MEMORY: the range is the allocator's, not cairn's.
	RECORD_BY_ALLOCATOR = 1 << 3,
	// OWN_MEMORY: the range is the program's, whose mmap heap is not being recorded.
	RECORD_BY_PROGRAM = 1 << 4,
};

struct record_header {
	uint16_t words; // Of the whole record.
	uint8_t type;	// enum record_type; 0 while the record is unfinished.
	uint8_t flags;	// enum record_flag
	uint32_t tid : 22;
	uint32_t heap : 10; // Below WIRE_MAX_HEAPS.
};

enum stack_end {
	STACK_COMPLETE,
	STACK_TOO_DEEP,
	STACK_NO_RULE,	 // The engine did not answer in time, or the frame is RULE_ENGINE.
	STACK_BAD_FRAME, // A step led to unreadable memory or did not go up the stack.
	STACK_ENDS,
};

// Set in a frame that is the address of an interrupted instruction, and not a return address.
#define WIRE_FRAME_EXACT (UINT64_C(1) << 63)

// Follows an ALLOC or CPU_SAMPLE unless its stack is one that was sent before:
//
//   stack_key  wire_stack
//   non-zero   absent      the stack sent earlier under this key (nearly all samples)
//   non-zero   present     remember it under this key while the connection lasts; may be repeated
//   0          present     use it once
//
// Keys differ between stacks that have the same addresses in different modules, and are shared by
// all heaps and CPU samples. Frames are run-time addresses, innermost first, from the hook's
// caller on. Every module that they lie in has been announced by a RECORD_MODULE.
//
// With a ticket, the frames are only as far as the client got, and a struct regs follows them:
// unwind from it through the process's memory, then call ring_answer(). If that returns false the
// thread had moved on, so use the frames here. Likewise if the memory cannot be read. The unwinder
// may meet modules that have not been announced. An ALLOC's registers are from inside libcairn.so:
// leave out every frame that is in the same module as the first.
struct wire_stack {
	uint32_t ticket;
	uint16_t frame_count;
	uint8_t end;	  // enum stack_end
	uint8_t pc_exact; // The registers are of an interrupted instruction, not of a call's
			  // return.
	uint64_t frames[];
};

static inline const struct regs *wire_stack_regs(const struct wire_stack *stack)
{
	return stack->ticket ? (const struct regs *)&stack->frames[stack->frame_count] : NULL;
}

// A block with size >= interval stands for itself, as does any when interval <= 1. Another was
// picked with p = 1 - exp(-size / interval). In WIRE_HEAP_MMAP it replaces what it overlaps.
struct record_alloc {
	struct record_header header;
	uint64_t address, size, interval;
	uint64_t stack_key;
};

// RECORD_FREE, and RECORD_UNDO_FREE, which takes back the thread's last provisional FREE or UNMAP.
struct record_free {
	struct record_header header;
	uint64_t address;
};

// RECORD_UNMAP: a range leaves WIRE_HEAP_MMAP. RECORD_OWN_MEMORY: a private mapping of the
// client's own; its shared ones are memfds whose names start with "cairn".
struct record_range {
	struct record_header header;
	uint64_t address, size;
};

// A loaded ELF object. It replaces any that it overlaps, and may be repeated. With a build id its
// key is rule_module_key() of that and there is no ticket. Without, answer with the key under
// which its rules will be published, or 0 if its file cannot be found.
struct record_module {
	struct record_header header;
	uint64_t start, end, bias;
	uint32_t ticket;
	uint32_t build_id_size;
	uint8_t build_id[WIRE_BUILD_ID_BYTES];
	char path[]; // The loader's name for it: may be relative, and is empty for the executable.
};

// The table has no rule for `address`, a run-time lookup address in an announced module. Open the
// module, publish the chunk (RULE_NO_INFO throughout if the file is not to be had) and answer. The
// client then walks again. Unwinding from `regs`, and publishing for every frame met, saves it
// further misses. This is not a sample.
struct record_miss {
	struct record_header header;
	uint64_t address;
	uint32_t ticket;
	uint32_t pc_exact;
	struct regs regs;
};

// Sent before a thread's first sample, and when it is renamed (perhaps by another thread: the
// header's tid is always the thread described).
struct record_thread {
	struct record_header header;
	uint64_t stack_address; // Some address in its stack, or 0.
	char name[16];		// Empty if unknown.
};

// RECORD_HEAP: the header's heap id has this name. Store its interval in ring_control.intervals
// (0 to leave it off), then answer. RECORD_SNAPSHOT: the program asks for a snapshot of this name,
// at this point in the order of records. RECORD_EXIT: the process is exiting, and waits while the
// engine takes a last look at it; more records may follow. The answer is 0, or the engine's pid if
// the process is pid 1 and would take the engine with it: it then waits for the engine to end.
struct record_name {
	struct record_header header;
	uint32_t ticket;
	uint32_t unused;
	char name[WIRE_NAME_BYTES];
};

// CLOCK_MONOTONIC_COARSE for the records that follow. Only with WIRE_TIMESTAMPS.
struct record_time {
	struct record_header header;
	uint64_t time_ns;
};

// What serves malloc, and its own figures; 0 where it has none.
struct record_allocator {
	struct record_header header;
	uint64_t mapped_bytes, resident_bytes, in_use_bytes, free_bytes;
	uint64_t code_address; // Of its malloc.
	char name[16];
};

// A per-thread CPU timer expired.
struct record_cpu_sample {
	struct record_header header;
	uint64_t time_ns;
	uint32_t periods; // One, plus the timer's overruns.
	uint32_t cpu;
	uint64_t stack_key;
};

enum process_event {
	PROCESS_EXEC,	     // `pid` (this process or a vfork child) is about to run `path`.
	PROCESS_EXEC_FAILED, // Takes back that pid's last PROCESS_EXEC.
	PROCESS_SPAWNED,     // posix_spawn started `path` as `pid`; its hello may come first.
	PROCESS_FORK_LOST,   // `pid`, a forked child, goes on unprofiled.
	PROCESS_EVENTS,
};

enum process_obstacle {
	OBSTACLE_NONE,	      // Expect a hello. If none comes, look at the file for the reason.
	OBSTACLE_NO_LIBRARY,  // libcairn.so cannot be read from there (chroot, another user).
	OBSTACLE_UNREACHABLE, // None of the engine's addresses can be reached.
	OBSTACLE_SECCOMP,     // A seccomp filter forbids the handshake.
	OBSTACLE_FOREIGN, // The program is for another processor or C library, or has a sanitizer.
	OBSTACLE_NO_DESCRIPTORS, // The handshake needs four, and the hard limit leaves fewer.
	OBSTACLE_KINDS,
};

// Lets the engine report a process that it could not follow.
struct record_process {
	struct record_header header;
	int32_t pid;
	uint16_t event;	   // enum process_event
	uint16_t obstacle; // enum process_obstacle
	char path[];	   // As given to exec, or found on PATH.
};

union record {
	struct record_header header;
	struct record_alloc alloc;
	struct record_free free;
	struct record_range range;
	struct record_module module;
	struct record_miss miss;
	struct record_thread thread;
	struct record_name name;
	struct record_time time;
	struct record_allocator allocator;
	struct record_cpu_sample cpu_sample;
	struct record_process process;
	uint64_t words[RECORD_MAX_WORDS];
};

// The stack that follows an ALLOC or CPU_SAMPLE, or NULL.
static inline const struct wire_stack *record_stack(const union record *record)
{
	size_t fixed = record->header.type == RECORD_ALLOC ? sizeof(record->alloc) / 8
							   : sizeof(record->cpu_sample) / 8;
	return record->header.words > fixed ? (const void *)&record->words[fixed] : NULL;
}

// Whether the size fits the type, enums are in range and strings end.
bool record_is_valid(const union record *record);
