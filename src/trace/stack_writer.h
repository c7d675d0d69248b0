// Gives stacks their ids on one sequence, and writes each string, mapping, frame and stack once.
// It belongs to the thread that has the trie and the sequence. The order of calls is:
//
//   id = stack_writer_intern(writer, stack, pid);   for each stack of a sample or a dump
//   stack_writer_flush(writer);                     before the packets that use the ids
//   packet_write(sequence, &packet);
//   stack_writer_commit(writer);                    after a sample, or a dump's last packet
//
// The last two do next to nothing when no stack was new.
#pragma once

#include "trace/frames.h"
#include "trace/packet.h"
#include "trace/stack_trie.h"

#include <sys/types.h>

struct stack_writer;

// Writes the sequence's opening packet, with the defaults unless they are NULL. The sequence
// remains the caller's. The trie may be NULL if stack_writer_intern() is never called.
struct stack_writer *stack_writer_create(struct frame_table *frames, struct stack_trie *trie,
					 struct sequence *sequence,
					 const Trace__PacketDefaults *defaults);

// Accepts NULL.
void stack_writer_destroy(struct stack_writer *writer);

// Clears incremental state: forgets all ids and writes the opening packet again. Never do this to
// a heap's sequence, whose totals Perfetto would count a second time.
void stack_writer_clear(struct stack_writer *writer, const Trace__PacketDefaults *defaults);

// The stack's id, which stays the same while the stack lives and is never given to another. The pid
// is that of the process whose sample it is. The empty stack is written as one ERROR frame.
uint64_t stack_writer_intern(struct stack_writer *writer, const struct stack *stack, pid_t pid);

// A fresh id on every call, for the caller to keep: a heap's ids must be private to one process.
// The frames come innermost first. It needs no trie, so it may run on a thread that has none.
uint64_t stack_writer_define(struct stack_writer *writer, const struct frame *const *frames,
			     size_t count, pid_t pid);

// For a sample without a stack. Older trace processors look up id 0 for it, and count an error
// unless that is defined; newer ones never ask.
void stack_writer_allow_none(struct stack_writer *writer);

// Writes the definitions made since the last call.
void stack_writer_flush(struct stack_writer *writer);

// Says that every id handed out so far has been used, which lets the frames' lines be written.
// Perfetto counts lines for a frame that no sample used as an error.
void stack_writer_commit(struct stack_writer *writer);
