/* Families of models. Each is a dnk_architecture in its family's file, and a row of the table in architecture.c. */
#ifndef DNK_ARCHITECTURES_ARCHITECTURE_H
#define DNK_ARCHITECTURES_ARCHITECTURE_H

#include "architectures/transformer.h"

enum { DNK_MAX_LAYERS = 1024, DNK_MAX_HIDDEN = 1 << 17, DNK_MAX_FEED_FORWARD = 1 << 19 };

/* A family's own names for keys that all share. Where one is NULL, or the configuration lacks it, Llama's is read. */
typedef struct dnk_config_keys {
    const char *vocabulary, *hidden, *feed_forward, *layers, *heads, *kv_heads, *head_size, *context;
    const char *epsilon, *activation;
} dnk_config_keys;

typedef struct dnk_architecture {
    const char *model_type;
    const char *class_names[2]; /* As config.json's `architectures` lists them. The second may be NULL. */
    const char *section;        /* The object that holds the language model's settings, if the root does not. */

    /* The family's fixed traits, and what transformers' configuration class assumes for keys that are absent. */
    const dnk_transformer *defaults;
    const dnk_module_names *names; /* NULL: Llama's, of which `configure` may change some. */
    dnk_config_keys keys;
    dnk_rope_defaults rope;

    /* Reads the keys that are the family's own, after those that all share. */
    void (*configure)(dnk_config config, dnk_transformer *model);
} dnk_architecture;

extern const dnk_architecture dnk_architecture_chatglm, dnk_architecture_gemma, dnk_architecture_gemma2,
    dnk_architecture_gemma3, dnk_architecture_gemma3_text, dnk_architecture_glm, dnk_architecture_glm4,
    dnk_architecture_gpt2, dnk_architecture_llama, dnk_architecture_mistral, dnk_architecture_phi,
    dnk_architecture_phi3, dnk_architecture_qwen2, dnk_architecture_qwen3, dnk_architecture_smollm3;

/* Finds the family that a config.json names and reads its settings. Whatever would change the result and is not
 * implemented is refused by name. The result lives as long as config.graph. */
dnk_status dnk_architecture_configure(dnk_config config, dnk_transformer *out, dnk_error *err);

/* ---- For the families ---- */

extern const dnk_module_names dnk_llama_names;

/* sliding_window: `fallback` if it is absent, and 0 if it is null. */
size_t dnk_read_window(dnk_config config, size_t fallback);

/* Lets layer_types, if it is there, overrule which layers are local. */
void dnk_read_layer_types(dnk_config config, dnk_transformer *model);

/* For a family without local attention: refuses a window that is shorter than the context. */
void dnk_refuse_local_attention(dnk_config config, dnk_transformer *model);

/* Reads use_sliding_window and the keys that go with it. */
void dnk_qwen2_read_windows(dnk_config config, dnk_transformer *model);

#endif
