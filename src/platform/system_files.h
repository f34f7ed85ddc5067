/* Reads the text files of /proc and /sys. They have no size, so they cannot be mapped, and any may be absent. */
#ifndef DNK_PLATFORM_SYSTEM_FILES_H
#define DNK_PLATFORM_SYSTEM_FILES_H

#include <stdint.h>
#include <stdio.h>

/* NULL if it cannot be opened. */
FILE *dnk_system_open(const char *folder, const char *name);

/* The number after `key` at the start of a line, or `fallback`. One in kB comes as bytes. */
uint64_t dnk_system_number(const char *folder, const char *name, const char *key, uint64_t fallback);

#endif
