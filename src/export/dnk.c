#include "export/dnk.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/size.h"
#include "export/graph_section.h"
#include "export/matrix_source.h"
#include "platform/pool.h"
#include "tensor/importance.h"

enum { BATCH_BYTES = 4 << 20 }; /* Packed between two writes, unless the threads need more panels than that. */

typedef struct exporter {
    const dnk_export_options *options;
    dnk_graph_section graph;
    dnk_section *sections; /* The graph, the extras, then the weights. */
    size_t first_weight;
    dnk_arena arena;
    dnk_pool *pool;
    dnk_buffer packed;
    float *importance;
    size_t importance_capacity;
    uint64_t done; /* This and `total` count the matrices' source bytes. */
    uint64_t total;
} exporter;

typedef struct batch {
    const dnk_value *value;
    const dnk_packing *packing;
    size_t first;
    size_t count;
    size_t panel_bytes;
    uint8_t *out;
    atomic_bool failed;
} batch;

static dnk_panels measure(const dnk_value *value) {
    return dnk_panels_measure(value->packing.format, value->packing.group, value->matrix->channels,
                              value->matrix->depth);
}

/* A view of some columns spans the others too, which do not count. */
static uint64_t source_bytes(const dnk_matrix *matrix) {
    if (!matrix->format) return (uint64_t)matrix->channels * matrix->depth * dnk_dtype_size(matrix->dtype);
    return (uint64_t)matrix->data.size + matrix->scales.size + matrix->zeros.size;
}

static void pack_batch(void *context, dnk_worker *worker) {
    batch *b = context;
    for (size_t item = 0; dnk_worker_claim(worker, b->count, &item);) {
        if (!dnk_panels_pack(b->value->matrix, b->packing, b->first + item, b->out + item * b->panel_bytes)) {
            atomic_store(&b->failed, true);
        }
    }
}

static dnk_status report(const exporter *e, uint64_t done, dnk_error *err) {
    if (!e->options->progress || e->options->progress(e->options->user_data, done, e->total)) return DNK_OK;
    return dnk_fail(err, DNK_CANCELLED, "cancelled");
}

/* The value's packing, with an estimated importance where its quantizer would use one and has none. */
static dnk_status complete_packing(exporter *e, const dnk_value *value, dnk_packing *out, dnk_error *err) {
    const dnk_matrix *matrix = value->matrix;
    *out = value->packing;
    if (!out->format->weighs || out->importance || dnk_packing_keeps(out, matrix)) return DNK_OK;
    if (!DNK_RESERVE(e->importance, e->importance_capacity, 2 * matrix->depth)) return dnk_fail_memory(err);
    dnk_importance_estimate(matrix, e->importance + matrix->depth, e->importance);
    out->importance = e->importance;
    return DNK_OK;
}

static dnk_status write_matrix(void *context, size_t index, dnk_sink *sink, dnk_error *err) {
    exporter *e = context;
    const dnk_value *value = e->graph.weights[index - e->first_weight];
    const uint64_t source = source_bytes(value->matrix);
    const dnk_panels panels = measure(value);
    const size_t step = dnk_min(panels.count, dnk_max(BATCH_BYTES / panels.panel_bytes, dnk_pool_size(e->pool)));
    if (!dnk_buffer_reserve(&e->packed, step * panels.panel_bytes)) return dnk_fail_memory(err);
    dnk_packing packing;
    DNK_TRY(complete_packing(e, value, &packing, err));

    for (size_t first = 0; first < panels.count; first += step) {
        const size_t count = dnk_min(step, panels.count - first);
        batch b = {value, &packing, first, count, panels.panel_bytes, (uint8_t *)e->packed.data, false};
        dnk_pool_run(e->pool, (dnk_job){.work = pack_batch, .context = &b});
        if (atomic_load(&b.failed)) {
            return dnk_explain_weights(value->matrix, value->name, first, count, packing.format, err);
        }
        DNK_TRY(dnk_sink_append(sink, b.out, b.count * b.panel_bytes, err));
        dnk_evict_source(e->options, value->matrix);
        const uint64_t read = first + count == panels.count ? source : source / panels.count * (first + count);
        DNK_TRY(report(e, e->done + read, err));
    }
    e->done += source;
    return DNK_OK;
}

static dnk_status list_weight(exporter *e, size_t index, dnk_section *out, dnk_error *err) {
    const dnk_value *value = e->graph.weights[index];
    *out = (dnk_section){dnk_arena_string(&e->arena, dnk_str_of(dnk_weight_section(index).text)), 0, value->data};
    if (!out->name) return dnk_fail_memory(err);
    if (value->matrix) {
        const dnk_panels panels = measure(value);
        e->total += source_bytes(value->matrix);
        if (dnk_size_mul(panels.count, panels.panel_bytes, &out->size)) return DNK_OK;
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "tensor '%s' is too large for this machine", value->name);
    }
    out->size = dnk_dtype_size(value->type.dtype);
    for (size_t axis = 0; axis < value->type.rank; axis++) {
        out->size *= (size_t)dnk_dim_range(value->type.dims[axis]).high;
    }
    return DNK_OK;
}

static dnk_status write_all(exporter *e, const dnk_graph *graph, dnk_sink *sink, dnk_error *err) {
    DNK_TRY(dnk_graph_section_write(graph, &e->graph, err));
    const size_t count = e->first_weight + e->graph.weight_count;
    e->sections = dnk_arena_alloc(&e->arena, count, sizeof *e->sections);
    if (!e->sections) return dnk_fail_memory(err);
    e->sections[0] = (dnk_section){DNK_SECTION_GRAPH, e->graph.text.size, e->graph.text.data};
    for (size_t i = 0; i < e->options->extra_count; i++) e->sections[1 + i] = e->options->extras[i];
    for (size_t i = 0; i < e->graph.weight_count; i++) {
        DNK_TRY(list_weight(e, i, &e->sections[e->first_weight + i], err));
    }
    /* Whatever the importer read goes too, such as the second copy of a tied table. */
    for (size_t i = 0; i < e->options->mapping_count; i++) dnk_file_evict(e->options->mappings[i]);
    DNK_TRY(report(e, 0, err));
    DNK_TRY(dnk_pool_create(e->options->threads, &e->pool, err));
    return dnk_container_write(e->sections, count, write_matrix, e, sink, err);
}

dnk_status dnk_export_dnk(const dnk_graph *graph, const dnk_export_options *options, dnk_sink *sink, dnk_error *err) {
    exporter e = {.options = options, .first_weight = 1 + options->extra_count};
    const dnk_status status = write_all(&e, graph, sink, err);
    dnk_pool_destroy(e.pool);
    dnk_buffer_free(&e.packed);
    free(e.importance);
    dnk_arena_free(&e.arena);
    dnk_graph_section_free(&e.graph);
    return status;
}
