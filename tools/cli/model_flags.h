/* The MODEL operand, and the flags that say how to load it. */
#ifndef DNK_CLI_MODEL_FLAGS_H
#define DNK_CLI_MODEL_FLAGS_H

#include "cli/flags.h"

enum { DNK_CLI_MAX_CONTEXT = 1 << 24 };

typedef struct dnk_cli_model_settings {
    const char *source;
    dnk_model_options options; /* Only what flags set. */
    bool no_cache;
    bool shift;
} dnk_cli_model_settings;

/* Groups of flags that fill a dnk_cli_model_settings: the MODEL operand, and how to load it. */
extern const dnk_cli_flag dnk_cli_model_operand[];
extern const dnk_cli_flag dnk_cli_model_flags[];

/* Refuses --calibration, which may be NULL, with weights that it does not make. */
dnk_status dnk_cli_model_check_calibration(const dnk_cli_model_settings *settings, const char *calibration,
                                           dnk_error *err);

#endif
