/* Passing structs that begin with struct_size between callers and a library of another version. */
#ifndef DNK_API_SIZED_H
#define DNK_API_SIZED_H

#include "base/status.h"

/* Copies the caller's struct, or NULL, into ours, with zeros for the fields that it lacks.
 * A larger struct is accepted only if the fields that we do not know are zero. `name` is the struct's type. */
dnk_status dnk_sized_read(const void *theirs, void *ours, size_t our_size, const char *name, dnk_error *err);

/* Fails unless `theirs` is a struct that dnk_sized_write can fill. */
dnk_status dnk_sized_check(const void *theirs, const char *name, dnk_error *err);

/* Copies as much of ours as the caller's struct holds, and keeps its struct_size. */
void dnk_sized_write(void *theirs, const void *ours, size_t our_size);

#endif
