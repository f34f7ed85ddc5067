/* QNN's names: of chips, which it numbers as `soc_model`, and of performance modes. */
#ifndef DNK_BACKEND_STATIC_CHIPS_H
#define DNK_BACKEND_STATIC_CHIPS_H

#include "base/status.h"

enum { DNK_SIMULATED_CHIP = 69 }; /* Without a number, the simulator computes in F32 and hides the faults of F16. */

typedef struct dnk_chip_name {
    char text[16];
} dnk_chip_name;

/* "SM8750", or "soc68" for a number that has no name here. */
dnk_chip_name dnk_chip_name_of(uint32_t soc);

/* QNN ignores a mode that it does not know, so this refuses one. *out is static; NULL gives NULL. */
dnk_status dnk_npu_mode_find(const char *name, const char **out, dnk_error *err);

#endif
