/* Calibrates the weights of an imported model, for `convert` and `export`. */
#ifndef DNK_API_CALIBRATE_WEIGHTS_H
#define DNK_API_CALIBRATE_WEIGHTS_H

#include "api/packer.h"

/* In place of a text: the model writes its own. */
#define DNK_CALIBRATION_SELF "self"

enum { DNK_CALIBRATION_LEAST_TOKENS = 64 }; /* Fewer are more likely a file's name than its contents. */

/* Fails, saying why, unless the options leave the weights to be q4 and the model's layers have more than 4 bits. */
dnk_status dnk_weights_can_be_calibrated(const dnk_packer *packer, dnk_error *err);

typedef struct dnk_weights_calibration {
    dnk_str text;
    size_t least_tokens; /* A text with fewer is refused. */
    const char *folder;  /* For a scratch file. */
    bool for_npu;
    bool only_tokens; /* The weights stay as they are. */
    dnk_ids *tokens;  /* Unless NULL, it is empty, and gets the tokens that were run. */
} dnk_weights_calibration;

/* The packer has imported the graph and read the tokenizer. Chooses the matrices' formats anew. */
dnk_status dnk_weights_calibrate(dnk_packer *packer, const dnk_weights_calibration *calibration, dnk_error *err);

#endif
