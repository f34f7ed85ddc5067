/* What sequences and replies need of an open model. */
#ifndef DNK_API_MODEL_H
#define DNK_API_MODEL_H

#include "backend/backend.h"
#include "platform/turn.h"

typedef struct dnk_model_runtime {
    dnk_program *program;
    dnk_turn *turn; /* Held for each step, since sequences share the program. */
    size_t context;
} dnk_model_runtime;

/* Keeps the model, its program and its tokenizer alive until the matching dnk_model_release, even past
 * dnk_model_close. Thread-safe. */
dnk_model_runtime dnk_model_retain(const dnk_model *model);
void dnk_model_release(const dnk_model *model);

/* NULL unless the model runs as static graphs. */
const struct dnk_static_model *dnk_model_graphs(const dnk_model *model);

#endif
