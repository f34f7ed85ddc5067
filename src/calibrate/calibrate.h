/* Chooses a model's 4-bit weights by running it on text. docs/weights.md describes the method. */
#ifndef DNK_CALIBRATE_CALIBRATE_H
#define DNK_CALIBRATE_CALIBRATE_H

#include "backend/backend.h"
#include "export/dnk.h"

typedef struct dnk_tokens {
    const int32_t *items;
    size_t count;
} dnk_tokens;

enum { DNK_CALIBRATION_TOKENS = 32768 }; /* The most that are run. */

typedef struct dnk_calibrating {
    const dnk_backend *backend; /* One that heeds a program's observer. */
    dnk_export_options packing; /* But for its `extras`. */
    const char *folder;         /* For a scratch file of about 2.3 bytes a weight, which has no name. */
    bool for_npu;               /* Keeps to 4 and 8 bits, and to groups that divide a matrix's depth. */
    bool only_tokens;           /* The weights stay as they are, in any packing. */

    /* Each may be empty. The model writes whatever `text` falls short by. */
    dnk_tokens text;
    dnk_tokens opening;      /* What comes before a text, such as BOS. */
    dnk_tokens chat_opening; /* What comes before a user's first words. */
} dnk_calibrating;

/* It starts zeroed. Its parts are the caller's, after a failure too. */
typedef struct dnk_calibrated {
    dnk_bytes scratch; /* The graph points into it. For dnk_file_unmap. */
    int32_t *tokens;   /* All that were run. For free. */
    size_t token_count;
    size_t sampled; /* Those among them that the model wrote. */
} dnk_calibrated;

/* The graph's matrices have the packings of q4. They get new values and packings, and some norms new gains. The result
 * does not depend on the number of threads. After a failure, the graph can only be destroyed. */
dnk_status dnk_calibrate(dnk_graph *graph, const dnk_calibrating *options, dnk_calibrated *out, dnk_error *err);

#endif
