/* The cores of this machine: how many, how fast, and of what design. */
#ifndef DNK_PLATFORM_CORES_H
#define DNK_PLATFORM_CORES_H

#include <sched.h>
#include <stddef.h>

/* How many of the `allowed` cores are worth a thread. A phone's slowest cluster is left out if it is much slower than
 * its fastest core, unless that would leave one core alone. `root` is "/" except in tests. */
size_t dnk_cores_count_fast(const char *root, const cpu_set_t *allowed);

/* Writes the designs of an Arm CPU's cores, such as "Cortex-X4 + Cortex-A720 + Cortex-A520", and leaves `name` alone
 * if the system lists none. */
void dnk_cores_name_arm(const char *root, char *name, size_t size);

#endif
