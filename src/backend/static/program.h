/* A pipeline that is open on a device. */
#ifndef DNK_BACKEND_STATIC_PROGRAM_H
#define DNK_BACKEND_STATIC_PROGRAM_H

#include "backend/static/engine.h"
#include "backend/static/flavour.h"

typedef struct dnk_static_stage {
    dnk_graph_file file; /* The one that will run: the source, or the compiled one. */
    dnk_ort_setup setup;
    dnk_ort_session *session; /* NULL until a step needs it. */
} dnk_static_stage;

/* One context of the pipeline. */
typedef struct dnk_rung {
    dnk_chain chains[DNK_PHASES];
    atomic_size_t residents; /* States whose cache has this size. */
    bool released;           /* Its stages were let go once. If they are needed again, they stay. */
} dnk_rung;

typedef struct dnk_static_program {
    dnk_program base;
    const dnk_pipeline *pipeline;
    const dnk_flavour_rules *flavour;
    dnk_engine engine;
    dnk_static_stage *stages; /* One for each of the pipeline's. */
    dnk_rung rungs[DNK_PIPELINE_MAX_CONTEXTS];
    dnk_dtype *cache_types; /* [layers][DNK_SIDES]. DNK_DTYPE_COUNT until a graph has said. */
    dnk_arena arena;
    uint64_t step_ns, load_ns, run_ns; /* All time in steps; of that, loading stages and running them. */
} dnk_static_program;

/* Chooses each stage's file and provider, and reads the files. */
dnk_status dnk_static_stages_read(dnk_static_program *program, const char *folder, dnk_buffer *notes, dnk_error *err);

/* The type and shape, without memory, of cache tensor `index` of [layers][DNK_SIDES] in a chain. */
dnk_strip dnk_static_strip(const dnk_chain *chain, size_t index, bool present);

/* A dnk_backend's functions of these names. */
dnk_status dnk_static_create_state(const dnk_program *base, size_t capacity, dnk_state **out, dnk_error *err);
void dnk_static_destroy_state(dnk_state *base);
dnk_status dnk_static_step(dnk_program *base, const dnk_step *step, dnk_error *err);
dnk_status dnk_static_read_cache(dnk_program *base, const dnk_cache_rows *rows, dnk_error *err);
dnk_status dnk_static_write_cache(dnk_program *base, const dnk_cache_rows *rows, dnk_error *err);

#endif
