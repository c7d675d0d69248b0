// A selection's stacks merged by function, whatever their lines and addresses.
#pragma once

#include "report/query.h"

// Node 0 is the root. A parent's index is below its children's, and 0 ends a list.
struct call_node {
	uint32_t parent, first_child, next_sibling;
	uint32_t function; // PROFILE_NONE for the root and for processes.
	uint32_t process;  // For a process's node: one of the processes with its name.
	uint32_t frame;	   // One of the frames that were merged.
	bool one_line;	   // They all have that frame's file and line.
	int64_t self, total;
	double variance; // Of total.
};

// Siblings are listed by the size of their totals, largest first.
struct call_tree {
	struct call_node *items;
	size_t count, capacity;
};

// From the outermost frame in. With by_process, the root's children are the names of processes.
struct call_tree call_tree_top_down(const struct selection *selection, bool by_process);

// The root's children are the functions that are set in `wanted`, and below them are their callers.
// A recursive function counts at its innermost call. With `wanted` NULL, they are the innermost
// functions. Only the nearest CALL_TREE_MAX_CALLERS callers of a stack are kept.
#define CALL_TREE_MAX_CALLERS 256
struct call_tree call_tree_of_callers(const struct selection *selection, const bool *wanted);

void call_tree_deinit(struct call_tree *tree);
