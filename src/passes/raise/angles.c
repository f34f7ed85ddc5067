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

/* Bytes that are equal for equal angles. Free them. */
static dnk_buffer key_of(const dnk_rotation *rotation) {
    const size_t size = offsetof(dnk_angles, of_pair) + rotation->angles.pairs * sizeof *rotation->angles.of_pair;
    dnk_buffer key = {0};
    dnk_buffer_append(&key, &rotation->original, sizeof rotation->original);
    dnk_buffer_append(&key, &rotation->angles, size);
    if (rotation->original) dnk_buffer_append(&key, &rotation->long_angles, size);
    return key;
}

static dnk_value **find_raised(const dnk_raiser *raiser, const dnk_rotation *rotation) {
    dnk_buffer key = key_of(rotation);
    dnk_value **found = key.failed ? NULL : dnk_map_get(&raiser->angles, dnk_buffer_str(&key));
    dnk_buffer_free(&key);
    return found;
}

static bool are_paired(const dnk_angles *angles) {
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

bool dnk_angles_are_paired(const dnk_raiser *raiser, const dnk_rotation *rotation) {
    if (!rotation->angles.sources[0].table || find_raised(raiser, rotation)) return true;
    return are_paired(&rotation->angles) && (!rotation->original || are_paired(&rotation->long_angles));
}

static dnk_value *frequencies_of(dnk_graph *graph, const char *name, const dnk_angles *angles) {
    float *values = dnk_graph_alloc(graph, angles->pairs, sizeof *values);
    if (!values) return NULL;
    for (size_t pair = 0; pair < angles->pairs; pair++) values[pair] = angles->of_pair[pair][0].frequency;
    return dnk_graph_constant(graph, name, &(dnk_tensor){DNK_F32, 1, {angles->pairs}, values, NULL});
}

static void compute(dnk_raiser *raiser, const dnk_rotation *rotation, dnk_value *out[2]) {
    dnk_graph *graph = raiser->graph;
    const float scale = (float)rotation->angles.sources[0].gain;
    dnk_value *inputs[] = {raiser->positions, frequencies_of(graph, "rope.frequencies", &rotation->angles), NULL};
    const dnk_node *node = NULL;
    if (rotation->original) {
        const dnk_rope_by_length_attrs attrs = {.original = (int64_t)rotation->original,
                                                .scale = scale,
                                                .long_scale = (float)rotation->long_angles.sources[0].gain};
        inputs[2] = frequencies_of(graph, "rope.long_frequencies", &rotation->long_angles);
        node = dnk_graph_node(graph, &dnk_op_rope_by_length, "rope", inputs, 3, &attrs, 2);
    } else {
        node = dnk_graph_node(graph, &dnk_op_rope_angles, "rope", inputs, 2, &(dnk_rope_angles_attrs){scale}, 2);
    }
    for (size_t role = 0; node && role < 2; role++) out[role] = node->outputs[role];
}

/* Whether the table is [positions, pairs] as it stands. */
static bool is_plain(const dnk_angles *angles, size_t role) {
    for (size_t pair = 0; pair < angles->pairs; pair++) {
        if (angles->of_pair[pair][role].columns[0] != pair) return false;
    }
    return angles->sources[role].stride == angles->pairs && angles->sources[role].gain == 1;
}

/* The table serves texts of up to `longest` tokens. */
static dnk_value *look_up(dnk_raiser *raiser, const dnk_angles *angles, size_t role, size_t longest) {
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
    if (rows < longest) dnk_limit_context(graph, rows);
    return DNK_APPLY(graph, &dnk_op_embedding, source->table->name, NULL, raiser->positions,
                     dnk_graph_matrix(graph, source->table->name, &matrix));
}

static dnk_value *look_up_by_length(dnk_raiser *raiser, const dnk_rotation *rotation, size_t role) {
    if (!rotation->original) return look_up(raiser, &rotation->angles, role, SIZE_MAX);
    dnk_value *rows = look_up(raiser, &rotation->angles, role, rotation->original);
    dnk_value *long_rows = look_up(raiser, &rotation->long_angles, role, SIZE_MAX);
    const dnk_pick_by_length_attrs attrs = {(int64_t)rotation->original};
    return DNK_APPLY(raiser->graph, &dnk_op_pick_by_length, "rope", &attrs, rows, long_rows, raiser->positions);
}

static bool is_alive(const dnk_value *value) {
    return value && !value->producer->removed;
}

/* Room for the cos and sin, where later layers will find them. */
static dnk_value **remember(dnk_raiser *raiser, const dnk_rotation *rotation) {
    dnk_graph *graph = raiser->graph;
    dnk_buffer key = key_of(rotation);
    dnk_value **room = dnk_graph_alloc(graph, 2, sizeof *room);
    const dnk_str kept = {key.failed ? NULL : dnk_graph_copy(graph, key.data, key.size, 1), key.size};
    dnk_buffer_free(&key);
    if (room && kept.data && dnk_map_put(&raiser->angles, kept, room)) return room;
    dnk_graph_fail_memory(graph);
    return NULL;
}

dnk_value *const *dnk_raise_angles(dnk_raiser *raiser, const dnk_rotation *rotation) {
    dnk_graph *graph = raiser->graph;
    dnk_value **found = find_raised(raiser, rotation);
    if (found && is_alive(found[0]) && is_alive(found[1])) return found;

    found = remember(raiser, rotation);
    if (!found) return NULL;
    dnk_node *cursor = graph->cursor;
    graph->cursor = graph->first; /* Before every layer that will share them. */
    if (rotation->angles.sources[0].table) {
        for (size_t role = 0; role < 2; role++) found[role] = look_up_by_length(raiser, rotation, role);
    } else {
        compute(raiser, rotation, found);
    }
    graph->cursor = cursor;
    return graph->status == DNK_OK ? found : NULL;
}
