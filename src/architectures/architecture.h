/* Families of models. Each is one file with one dnk_architecture, and a row of the table in architecture.c. */
#ifndef DNK_ARCHITECTURES_ARCHITECTURE_H
#define DNK_ARCHITECTURES_ARCHITECTURE_H

#include "architectures/transformer.h"

enum { DNK_MAX_LAYERS = 1024, DNK_MAX_HIDDEN = 1 << 17, DNK_MAX_FEED_FORWARD = 1 << 19 };

typedef struct dnk_architecture {
    const char *model_type;
    const char *class_name; /* As config.json's `architectures` lists it. */

    /* The family's fixed traits, and what transformers' configuration class assumes for keys that are absent. */
    const dnk_transformer *defaults;

    /* Reads the keys that are the family's own, after those that all share. */
    void (*configure)(dnk_config config, dnk_transformer *model);
} dnk_architecture;

extern const dnk_architecture dnk_architecture_llama, dnk_architecture_qwen2, dnk_architecture_qwen3;

/* Finds the family that a config.json names and reads its settings. Whatever would change the result and is not
 * implemented is refused by name. */
dnk_status dnk_architecture_configure(dnk_config config, dnk_transformer *out, dnk_error *err);

/* ---- For the families ---- */

extern const dnk_module_names dnk_llama_names;

/* Refuses local attention, unless its `window` covers the whole context. 0 is no window. Without layer_types, the
 * layers from `first_layer` on are local. */
void dnk_refuse_local_attention(dnk_config config, const dnk_transformer *model, size_t window, size_t first_layer);

/* The same, from the keys that Qwen2 introduced. */
void dnk_qwen2_check_window(dnk_config config, dnk_transformer *model);

#endif
