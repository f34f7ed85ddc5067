/* Between the parts of the exporter. An op's emitter turns a node into ONNX and knows no port. A layout supplies the
 * ports and the cache, and knows no op.
 *
 * S is the step's size, T the number of rows that a layer's attention sees, H the KV heads and D their size.
 * Activations are [1,S,width]. */
#ifndef DNK_EXPORT_WINDOWS_BUILDER_H
#define DNK_EXPORT_WINDOWS_BUILDER_H

#include "export/windows/canvas.h"
#include "export/windows/store.h"
#include "export/windows/windows.h"
#include "graph/decoder.h"
#include "graph/op.h"

enum { DNK_WINDOWS_MAX_LOOKUPS = 64 };

/* ---- What all graphs share ---- */

/* Rows of a table, by token or by position: embeddings, and RoPE's cos and sin. */
typedef struct dnk_row_table {
    const dnk_stored *stored;
    bool by_position;
    dnk_grid grid; /* With a scale under uint16 activations. */
} dnk_row_table;

/* What is known of each value of the source graph. */
typedef struct dnk_value_plan {
    dnk_stored *stored;         /* Of a matrix. */
    const dnk_row_table *table; /* Of a lookup's result. */
    bool residual;              /* A Residual node reads or writes it. */
} dnk_value_plan;

typedef struct dnk_layer_plan {
    const dnk_node *attention;
    const dnk_row_table *cos, *sin; /* That turn its keys, if tables do. */
    bool interleaved;
    size_t bias;                /* Its index among the spans. */
    const dnk_interval *scores; /* From the calibration. */
} dnk_layer_plan;

typedef struct dnk_windows {
    dnk_graph *graph;
    dnk_decoder decoder;
    const dnk_windows_options *options;
    const char *folder;

    dnk_value_plan *values; /* By id. */
    dnk_layer_plan *layers; /* By slot. */
    dnk_row_table tables[DNK_WINDOWS_MAX_LOOKUPS];
    size_t table_count;
    size_t angle_uses;                     /* Readers of tables of positions that are an Attention's cos or sin. */
    size_t spans[DNK_PIPELINE_MAX_BIASES]; /* The windows that slots have, each once. */
    size_t span_count;
    float residual_level; /* Graphs carry residuals times this power of 2. */
    dnk_store store;
    dnk_ranges ranges;

    /* Of the graphs that are being written: those for the calibration, and then the real ones. */
    const dnk_window_layout *layout;
    dnk_canvas_mode mode;
    dnk_dtype kv;           /* F32 in the two modes of a calibrated export. */
    dnk_pipeline *pipeline; /* With a layer for each slot, and room for a lookup for each table. */
} dnk_windows;

/* Checks that every node can be exported, and finds the matrices, the tables and the layers. */
dnk_status dnk_windows_plan(dnk_windows *windows, dnk_error *err);

/* After that: sets `residual_level`, and marks the values that it is for. */
void dnk_windows_plan_headroom(dnk_windows *windows);

/* For an op's `plan`. A matrix is stored once, whatever its uses. NULL when memory runs out. */
dnk_stored *dnk_windows_store(dnk_windows *windows, const dnk_value *matrix);
dnk_status dnk_windows_add_table(dnk_windows *windows, const dnk_value *result, dnk_stored *stored, bool by_position,
                                 dnk_error *err);

/* ---- One graph ---- */

typedef struct dnk_step_shape {
    size_t size; /* S */
    size_t context;
    bool on_prompt;
} dnk_step_shape;

typedef struct dnk_builder {
    dnk_windows *windows;
    dnk_step_shape step;
    dnk_canvas canvas;
    dnk_stage *stage; /* Its row of the pipeline. It is on the NPU unless a layout says otherwise. */

    const dnk_edge **edges; /* By value id. */
    const dnk_edge *lookups[DNK_WINDOWS_MAX_LOOKUPS];
    const dnk_edge *biases[DNK_PIPELINE_MAX_BIASES];
} dnk_builder;

/* Adds a stage to the pipeline. Its name is "window" or "token", the context, and `suffix`. Whether or not this
 * succeeds, pass its status to the end, which saves the graph and frees the builder. */
dnk_status dnk_builder_begin(dnk_windows *windows, dnk_step_shape step, const char *suffix, dnk_builder *out,
                             dnk_error *err);
dnk_status dnk_builder_end(dnk_builder *builder, dnk_status status, dnk_error *err);

/* Writes the stages of one step: one, unless the weights are over the limit. */
dnk_status dnk_windows_write_step(dnk_windows *windows, dnk_step_shape step, dnk_error *err);

/* Text that lives as long as the pipeline. */
const char *dnk_builder_keep(dnk_builder *builder, const char *text);

/* The pipeline's record of a port. */
dnk_wire_end dnk_builder_port(dnk_builder *builder, const char *name, const dnk_edge *edge);

/* The parts of a stored matrix. Codes are [channels][blocks][bytes], and their scales [channels][blocks]; zero points
 * are [channels][bytes]. `zeros` and `scales` are NULL where there are none. */
typedef struct dnk_weight_edges {
    const dnk_edge *data, *scales, *zeros;
} dnk_weight_edges;
dnk_weight_edges dnk_builder_weights(dnk_builder *builder, const dnk_stored *stored);

/* The name of a bias: `stem`, and the span if there is one. */
const char *dnk_builder_bias_name(dnk_builder *builder, const char *stem, size_t index);

/* The grid of a bias whose elements are 0 or the pipeline's `masked`. */
dnk_grid dnk_builder_bias_grid(const dnk_builder *builder);

/* ---- Layouts ---- */

/* For a layout that has the stages of layouts/cpu_stages.h. */
typedef struct dnk_port_names {
    const char *mask, *bias;
    const char *logit_codes, *logits;
} dnk_port_names;

/* A layout is one file, and one row of the table in layouts.c. Each function is called once in a stage for each thing
 * that the stage needs, and records its ports in the pipeline. Their nodes must need no calibration. */
struct dnk_window_layout {
    const char *name;
    dnk_flavour flavour;
    dnk_port_names ports;

    /* Refuses options that it cannot serve, before anything is written. May be NULL. */
    dnk_status (*check)(const dnk_windows *windows, dnk_error *err);

    /* Writes stages of its own, ahead of a step's others. May be NULL. */
    dnk_status (*lead)(dnk_windows *windows, dnk_step_shape step, dnk_error *err);

    /* The step's rows of windows->tables[index], as [1,S,width] on the table's grid. */
    const dnk_edge *(*lookup)(dnk_builder *builder, size_t index);

    /* [1,1,S,T], added to the scores of the layers with windows->spans[index]: 0 where a token may look, or else the
     * pipeline's `masked`. */
    const dnk_edge *(*bias)(dnk_builder *builder, size_t index);

    /* From the step's keys [1,H,D,S] to all keys [1,H,D,T], or from its values [1,H,S,D] to all values [1,H,T,D].
     * Both are in the cache's type and on its grid. */
    const dnk_edge *(*cache)(dnk_builder *builder, size_t slot, bool values, const dnk_edge *fresh);

    /* Takes [1,S,vocabulary]. */
    void (*logits)(dnk_builder *builder, const dnk_edge *logits);

    /* Once all steps are written: may add stages, and completes the pipeline. May be NULL. */
    dnk_status (*finish)(dnk_windows *windows, dnk_error *err);
};

extern const dnk_window_layout dnk_window_layout_native, dnk_window_layout_genai, dnk_window_layout_aihub;

#endif
