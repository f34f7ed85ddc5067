/* The static back end: graphs of fixed shapes, run by ONNX Runtime on Qualcomm's NPU or on its CPU provider. It opens
 * a pipeline where the others compile a graph, so its `measure`, `compile` and `execute` are NULL.
 *
 * A stage is loaded, and compiled if need be, by the first step that needs it. That step allocates, and so does one
 * that moves a sequence to another context. A stage whose files have changed since the opening is an error. */
#ifndef DNK_BACKEND_STATIC_STATIC_H
#define DNK_BACKEND_STATIC_STATIC_H

#include "backend/backend.h"
#include "backend/static/graph_file.h"
#include "formats/pipeline.h"

extern const dnk_backend dnk_backend_static;

/* Whether ONNX Runtime can be loaded; if not, the error says why. */
dnk_status dnk_static_find_runtime(dnk_error *err);

/* Whether a real NPU can be used here; if not, the error says why. */
dnk_status dnk_static_find_npu(dnk_error *err);

/* The pipeline outlives the program. Of the options, `context`, `chunk`, `kv` and `variant` are not read. */
dnk_status dnk_static_open(const dnk_pipeline *pipeline, const char *folder, bool on_npu,
                           const dnk_program_options *options, dnk_program **out, dnk_error *err);

/* The largest context of the export that a model gets when it is opened on the NPU with none given. */
enum { DNK_EXPORTED_CONTEXT = 2048 };

/* As dnk_backend.measure. Only the host's buffer of logits is known: activations are the runtime's. */
dnk_footprint dnk_static_footprint(size_t window, size_t vocabulary);

/* The rows that one sequence has for a layer's keys, in all the copies that the flavour keeps. */
size_t dnk_static_cache_length(const dnk_pipeline *pipeline, size_t layer, size_t context);

typedef struct dnk_static_report {
    dnk_dtype kv;     /* Of the first layer's keys. */
    uint64_t load_ns; /* Spent by steps so far: on loading and compiling stages, */
    uint64_t run_ns;  /* inside ONNX Runtime, */
    uint64_t host_ns; /* and on everything else. */
} dnk_static_report;

dnk_static_report dnk_static_report_of(const dnk_program *program);

/* A stage's output, as the last window in the smallest context left it. NULL if there is none. */
const dnk_tensor *dnk_static_output(const dnk_program *program, const char *name);

/* ---- Compiling ahead ---- */

/* Writes an EPContext model and its binary beside each stage for the NPU, and names them in the pipeline, which the
 * caller saves. The same stage of every window and context shares one binary. */
dnk_status dnk_static_compile(dnk_pipeline *pipeline, const char *folder, const dnk_program_options *options,
                              dnk_error *err);

/* A genai_config.json can name only a stage's compiled file. Where that is one of ours, and its source is still beside
 * it, this gives the stage both again. */
dnk_status dnk_static_find_sources(dnk_pipeline *pipeline, const char *folder, dnk_error *err);

/* ---- Plain graphs ---- */

/* Runs a graph once on the NPU. The execution's tensors are in the order of the file's. */
dnk_status dnk_static_execute(const dnk_graph_file *file, const dnk_program_options *options, dnk_execution *execution,
                              dnk_error *err);

#endif
