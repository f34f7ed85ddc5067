/* From tensors by head to the rows that model-level ops take. */
#include "passes/raise/heads.h"

#include "passes/fold.h"

size_t dnk_heads_in(const dnk_type *type, const dnk_dim *rows, const dnk_dim *columns) {
    if (type->dtype != DNK_F32 || type->rank < 2 || type->dims[type->rank - 2] != rows) return 0;
    const dnk_dim *last = type->dims[type->rank - 1];
    int64_t size = 0;
    if (columns ? last != columns : !dnk_dim_is_constant(last, &size) || size < 1 || size > DNK_MAX_HEAD_SIZE) return 0;
    dnk_type leading = *type;
    leading.rank -= 2;
    size_t count = 0;
    return dnk_type_is_small(&leading, DNK_MAX_HEADS, &count) ? count : 0;
}

dnk_place dnk_head_place(dnk_tracer *tracer, dnk_value *value, const dnk_dim *head, const dnk_dim *row,
                         const dnk_dim *column) {
    const size_t leading = value->type.rank - 2;
    dnk_place place = {value, {NULL}};
    dnk_place_part(tracer, &place, 0, leading, head);
    place.at[leading] = row;
    place.at[leading + 1] = column;
    return place;
}

bool dnk_head_place_is(dnk_tracer *tracer, const dnk_place *place, const dnk_dim *head, const dnk_dim *row,
                       const dnk_dim *column) {
    const size_t leading = place->value->type.rank - 2;
    return place->at[leading] == row && place->at[leading + 1] == column &&
           dnk_place_join(tracer, place, 0, leading) == head;
}

const dnk_dim *dnk_any_head(dnk_tracer *tracer, size_t count) {
    return dnk_any_index(tracer, dnk_trace_number(tracer, count));
}

/* (outer * middle_count + middle) * size + column */
static const dnk_dim *offset_of(dnk_tracer *tracer, const dnk_dim *outer, const dnk_dim *middle_count,
                                const dnk_dim *middle, size_t size, const dnk_dim *column) {
    dnk_dims *dims = tracer->dims;
    const dnk_dim *vector = dnk_dim_add(dims, dnk_dim_mul(dims, outer, middle_count), middle);
    return dnk_dim_add(dims, dnk_dim_mul(dims, vector, dnk_trace_number(tracer, size)), column);
}

dnk_head_source dnk_head_source_of(dnk_tracer *tracer, const dnk_place *load, dnk_heads heads, const dnk_dim *head,
                                   const dnk_dim *column) {
    const dnk_dim *rows = tracer->meanings[DNK_TRACER_NEW];
    const dnk_dim *count = dnk_trace_size(tracer, dnk_type_count(tracer->graph->dims, &load->value->type));
    const dnk_dim *wanted = dnk_dim_mul(tracer->dims, rows, dnk_trace_number(tracer, heads.count * heads.size));
    if (load->value->type.dtype != DNK_F32 || count != wanted) return (dnk_head_source){NULL, false};
    const dnk_dim *offset = dnk_place_offset(tracer, load);
    if (offset == offset_of(tracer, tracer->query, dnk_trace_number(tracer, heads.count), head, heads.size, column)) {
        return (dnk_head_source){load->value, false};
    }
    const bool by_head = offset == offset_of(tracer, head, rows, tracer->query, heads.size, column);
    return (dnk_head_source){by_head ? load->value : NULL, by_head};
}

static dnk_value *rows_of(const dnk_raiser *raiser, dnk_head_source source, dnk_heads heads) {
    dnk_graph *graph = raiser->graph;
    dnk_value *value = source.value;
    if (source.by_head) {
        const dnk_dim *shape[] = {dnk_dim_constant(graph->dims, (int64_t)heads.count), raiser->rows,
                                  dnk_dim_constant(graph->dims, (int64_t)heads.size)};
        value = dnk_transpose(graph, value->name, dnk_reshape_to(graph, value, 3, shape), (int64_t[]){1, 0, 2});
    }
    const dnk_dim *shape[] = {raiser->rows, dnk_dim_constant(graph->dims, (int64_t)(heads.count * heads.size))};
    return dnk_reshape_to(graph, value, 2, shape);
}

/* value = factor * source, as far back as that can be traced. */
static bool prove_view(dnk_graph *graph, dnk_value *value, dnk_heads heads, dnk_head_source *out, double *out_factor) {
    dnk_tracer tracer;
    if (!dnk_tracer_begin(&tracer, graph)) return false;
    const dnk_dim *head = dnk_any_head(&tracer, heads.count);
    const dnk_dim *column = dnk_any_head(&tracer, heads.size);
    const dnk_place place = dnk_head_place(&tracer, value, head, tracer.query, column);
    const dnk_product view = dnk_trace_view(&tracer, &place);
    *out = dnk_head_source_of(&tracer, &view.load, heads, head, column);
    *out_factor = view.factor;
    return dnk_tracer_end(&tracer) && out->value;
}

dnk_value *dnk_raise_heads(dnk_raiser *raiser, dnk_value *value, dnk_heads heads, double *out_factor) {
    dnk_graph *graph = raiser->graph;
    dnk_rotation rotation;
    if (dnk_prove_rotation(graph, value, heads, &rotation) && (out_factor || rotation.factor == 1) &&
        dnk_angles_are_paired(raiser, &rotation)) {
        if (out_factor) *out_factor = rotation.factor;
        const dnk_rope_attrs attrs = {(int64_t)heads.size, rotation.interleaved};
        dnk_value *const *angles = dnk_raise_angles(raiser, &rotation);
        if (!angles) return NULL;
        return DNK_APPLY(graph, &dnk_op_rope, value->name, &attrs, rows_of(raiser, rotation.source, heads), angles[0],
                         angles[1]);
    }
    dnk_head_source source;
    double factor = 1;
    if (!prove_view(graph, value, heads, &source, &factor) || (!out_factor && factor != 1)) {
        source = (dnk_head_source){value, true};
        factor = 1;
    }
    if (out_factor) *out_factor = factor;
    return rows_of(raiser, source, heads);
}
