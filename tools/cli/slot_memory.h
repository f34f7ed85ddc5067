/* A load allows for one sequence. This applies its rules (docs/memory.md) to a server, which has one for each slot. */
#ifndef DNK_CLI_SLOT_MEMORY_H
#define DNK_CLI_SLOT_MEMORY_H

#include "cli/model.h"

/* Opens the model, with no sequence, and gives the most tokens that each slot may hold.
 * On failure there is nothing to close. */
dnk_status dnk_cli_model_open_for_slots(const dnk_cli_model_settings *settings, uint32_t slots, dnk_cli_model *out,
                                        uint32_t *out_context, dnk_error *err);

#endif
