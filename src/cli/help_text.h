// The option tables, written out for a terminal, for man and for bash.
#pragma once

#include "cli/command.h"

#include <stdio.h>

#define CAIRN_SUMMARY "heap and CPU profiler for Linux"

void help_print_overview(FILE *out);
void help_print_command(const struct command *command, FILE *out);

// The page of one command, or with NULL that of cairn itself.
void help_print_man_page(const struct command *command, FILE *out);

void help_print_completion(FILE *out);

// Steps through text a line at a time. Returns false at the end, and at once for NULL.
bool help_next_line(const char **text, const char **line, int *length);
