/* The memory that a model takes with one sequence, found without packing or compiling it. */
#ifndef DNK_API_MODEL_NEEDS_H
#define DNK_API_MODEL_NEEDS_H

#include "api/model_settings.h"
#include "formats/pipeline.h"
#include "import/import.h"
#include "passes/passes.h"

/* A model, and how it is to be held. */
typedef struct dnk_demand {
    const dnk_model_settings *settings;
    const dnk_imported *imported; /* Its matrices need only have their `packing`. NULL for static graphs. */
    const dnk_pipeline *pipeline; /* Then these, with the type of their cache and the bytes of their weights. */
    dnk_dtype pipeline_kv;
    uint64_t pipeline_weights;
    uint64_t tokenizer;
    uint64_t text_reading; /* See dnk_text_reading_bytes. */
    uint64_t source;       /* Bytes of files that stay mapped while the weights are packed into memory. */
    bool mapped;           /* The weights will be pages of a file. */
} dnk_demand;

dnk_demand dnk_demand_of(const dnk_imported *imported, const dnk_model_settings *settings, bool mapped);

typedef struct dnk_needs {
    dnk_program_options program;         /* What these hold for. */
    char format[DNK_WEIGHTS_NAME_BYTES]; /* Of a graph's weights. */
    uint64_t weights;
    uint64_t cache;       /* When the context is full. */
    uint64_t first_cache; /* After one chunk. */
    uint64_t cache_per_token;
    uint64_t working;
    uint64_t tokenizer;
    dnk_footprint device;
} dnk_needs;

/* A `context` of 0 is the one that the settings give. */
dnk_status dnk_needs_measure(const dnk_demand *demand, size_t context, dnk_needs *out, dnk_error *err);

static inline uint64_t dnk_needs_peak(const dnk_needs *needs) {
    return needs->weights + needs->cache + needs->working + needs->tokenizer;
}

#endif
