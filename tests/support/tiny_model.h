/* Writes a tiny seeded model as a safetensors folder, in float32. Every layer, position and earlier token has a large
 * effect on its logits, which are of order 1. */
#ifndef DNK_TESTS_TINY_MODEL_H
#define DNK_TESTS_TINY_MODEL_H

#include "support/tiny_tokenizer.h"

typedef enum tiny_architecture { TINY_LLAMA, TINY_QWEN2, TINY_QWEN3 } tiny_architecture;

/* May change a tensor, values[rows][columns], before it is written. A vector has one row. */
typedef void tiny_edit_fn(const void *context, const char *name, size_t rows, size_t columns, float *values);

/* A field left 0 takes the value in its comment. */
typedef struct tiny_model {
    tiny_architecture architecture;
    uint64_t seed;
    size_t vocabulary;   /* 300. Below tiny_tokenizer_size, the model has no tokenizer. */
    size_t hidden;       /* 64 */
    size_t intermediate; /* 96 */
    size_t layers;       /* 2 */
    size_t heads;        /* 4 */
    size_t kv_heads;     /* 2 */
    size_t head_size;    /* hidden / heads */
    size_t context;      /* 256 */
    bool tied;           /* The embedding serves as the output matrix. */
    bool endless;        /* Unless tied, the logit of </s> is always 0, so greedy replies do not end. */
    const char *config;  /* A JSON object whose members are added to config.json, or replace its own. */
    tiny_tokenizer tokenizer;
    tiny_edit_fn *edit;
    const void *edit_context;
} tiny_model;

enum { TINY_VOCABULARY = 300 };

/* Returns a new temporary folder; release it with folder_remove. */
dnk_path tiny_model_create(tiny_model model);

#endif
