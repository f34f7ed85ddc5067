/* Adds the cos and sin of a proven RoPE, from the decoder's positions. */
#include "base/size.h"
#include "graph/decoder.h"
#include "passes/raise/heads.h"

static float read_table(const dnk_value *table, size_t index) {
    float value = 0;
    dnk_floats_load(table->type.dtype, table->data, index, 1, &value);
    return value;
}

static size_t table_rows(const dnk_angle_source *source) {
    dnk_tensor table;
    dnk_value_tensor(source->table, &table);
    return dnk_min(dnk_tensor_count(&table) / source->stride, DNK_MAX_MATRIX_SIDE);
}

static dnk_str key_of(const dnk_angles *angles) {
    return (dnk_str){(const char *)angles, offsetof(dnk_angles, of_pair) + angles->pairs * sizeof *angles->of_pair};
}

bool dnk_angles_are_paired(const dnk_raiser *raiser, const dnk_angles *angles) {
    if (!angles->sources[0].table || dnk_map_get(&raiser->angles, key_of(angles))) return true;
    for (size_t role = 0; role < 2; role++) {
        const dnk_angle_source *source = &angles->sources[role];
        const size_t end = table_rows(source) * source->stride;
        for (size_t row = 0; row < end; row += source->stride) {
            for (size_t pair = 0; pair < angles->pairs; pair++) {
                const uint32_t *columns = angles->of_pair[pair][role].columns;
                if (columns[0] == columns[1]) continue;
                if (read_table(source->table, row + columns[0]) != read_table(source->table, row + columns[1])) {
                    return false;
                }
            }
        }
    }
    return true;
}

static void compute(dnk_raiser *raiser, const dnk_angles *angles, dnk_value *out[2]) {
    dnk_graph *graph = raiser->graph;
    float *values = dnk_graph_alloc(graph, angles->pairs, sizeof *values);
    if (!values) return;
    for (size_t pair = 0; pair < angles->pairs; pair++) values[pair] = angles->of_pair[pair][0].frequency;
    const dnk_tensor frequencies = {DNK_F32, 1, {angles->pairs}, values, NULL};
    dnk_value *inputs[] = {raiser->positions, dnk_graph_constant(graph, "rope.frequencies", &frequencies)};
    const dnk_rope_angles_attrs attrs = {(float)angles->sources[0].gain};
    const dnk_node *node = dnk_graph_node(graph, &dnk_op_rope_angles, "rope", inputs, 2, &attrs, 2);
    for (size_t role = 0; node && role < 2; role++) out[role] = node->outputs[role];
}

/* Whether the table is [positions, pairs] as it stands. */
static bool is_plain(const dnk_angles *angles, size_t role) {
    for (size_t pair = 0; pair < angles->pairs; pair++) {
        if (angles->of_pair[pair][role].columns[0] != pair) return false;
    }
    return angles->sources[role].stride == angles->pairs && angles->sources[role].gain == 1;
}

static dnk_value *look_up(dnk_raiser *raiser, const dnk_angles *angles, size_t role) {
    dnk_graph *graph = raiser->graph;
    const dnk_angle_source *source = &angles->sources[role];
    const size_t rows = table_rows(source);
    dnk_dtype dtype = source->table->type.dtype;
    const void *data = source->table->data;
    if (!is_plain(angles, role)) {
        float *copy = dnk_graph_alloc(graph, rows * angles->pairs, sizeof *copy);
        if (!copy) return NULL;
        for (size_t i = 0; i < rows * angles->pairs; i++) {
            const size_t index =
                i / angles->pairs * source->stride + angles->of_pair[i % angles->pairs][role].columns[0];
            copy[i] = (float)(read_table(source->table, index) * source->gain);
        }
        dtype = DNK_F32;
        data = copy;
    }
    const dnk_bytes bytes = {data, rows * angles->pairs * dnk_dtype_size(dtype)};
    const dnk_matrix matrix = {&dnk_layout_rows, rows, angles->pairs, bytes, .dtype = dtype};
    dnk_limit_context(graph, rows);
    return DNK_APPLY(graph, &dnk_op_embedding, source->table->name, NULL, raiser->positions,
                     dnk_graph_matrix(graph, source->table->name, &matrix));
}

static bool is_alive(const dnk_value *value) {
    return value && !value->producer->removed;
}

dnk_value *const *dnk_raise_angles(dnk_raiser *raiser, const dnk_angles *angles) {
    dnk_graph *graph = raiser->graph;
    dnk_str key = key_of(angles);
    dnk_value **found = dnk_map_get(&raiser->angles, key);
    if (found && is_alive(found[0]) && is_alive(found[1])) return found;

    found = dnk_graph_alloc(graph, 2, sizeof *found);
    key.data = dnk_graph_copy(graph, key.data, key.size, 1);
    if (!found || !key.data) return NULL;
    if (!dnk_map_put(&raiser->angles, key, found)) dnk_graph_fail(graph, DNK_OUT_OF_MEMORY, "out of memory");
    dnk_node *cursor = graph->cursor;
    graph->cursor = graph->first; /* Before every layer that will share them. */
    if (angles->sources[0].table) {
        for (size_t role = 0; role < 2; role++) found[role] = look_up(raiser, angles, role);
    } else {
        compute(raiser, angles, found);
    }
    graph->cursor = cursor;
    return graph->status == DNK_OK ? found : NULL;
}
