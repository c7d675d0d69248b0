// Opens files as a process would: under its root directory, and with no more rights than it has.
#pragma once

#include "image/image.h"

// NULL stands for cairn's own user.
uid_t viewer_uid(const struct image_viewer *viewer);

// Makes a copy that stays valid. It keeps the root only if that is not cairn's own.
void viewer_init_copy(struct image_viewer *copy, const struct image_viewer *viewer);
void viewer_deinit(struct image_viewer *copy);

// Opens a regular file for reading; -1 and errno on failure. It never blocks on a pipe or device.
int viewer_open(const struct image_viewer *viewer, const char *path);
