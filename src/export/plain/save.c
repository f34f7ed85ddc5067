/* From a netlist to model.onnx and, if it has large constants, a file of those. */
#include <stdio.h>

#include "export/plain/cell.h"
#include "export/plain/plain.h"
#include "formats/onnx_writer.h"
#include "platform/file.h"

enum { OPSET = 23, MOST_INLINE_BYTES = 1 << 14, ALIGNMENT = 64, NAME_BYTES = 160 };

typedef struct saver {
    dnk_netlist *net;
    const dnk_map *ports;
    const char *folder;
    dnk_onnx_writer writer;
    dnk_file_writer *weights; /* NULL until there is one. */
    uint64_t weights_size;
    dnk_map stored; /* From the address of large data to its `stored`. */
    size_t names;
} saver;

typedef struct stored {
    const void *data;
    uint64_t offset, size;
} stored;

size_t dnk_netlist_mark(dnk_netlist *net) {
    size_t nodes = 0;
    for (const dnk_cell *cell = net->last; cell; cell = cell->previous) {
        for (size_t i = 0; cell->live && i < cell->input_count; i++) cell->inputs[i]->live = true;
        nodes += cell->live && cell->op_type;
    }
    return nodes;
}

/* After the source's node, so that a profile of the NPU leads back to it. */
static dnk_status give_name(saver *s, dnk_cell *cell, dnk_error *err) {
    const size_t whole = strlen(cell->node);
    char name[NAME_BYTES + 32];
    do {
        snprintf(name, sizeof name, "%s/%zu", whole <= NAME_BYTES ? cell->node : cell->op, s->names++);
    } while (dnk_map_get(s->ports, dnk_str_of(name)));
    cell->name = dnk_arena_string(&s->net->arena, dnk_str_of(name));
    return cell->name ? DNK_OK : dnk_fail_memory(err);
}

static dnk_onnx_tensor tensor_of(const dnk_cell *cell) {
    dnk_onnx_tensor tensor = {.name = cell->name, .type = dnk_onnx_type_of(cell->dtype), .rank = cell->shape.rank};
    memcpy(tensor.dims, cell->shape.dims, sizeof tensor.dims);
    if (cell->data) tensor.raw = (dnk_bytes){cell->data, dnk_cell_count(cell) * dnk_dtype_size(cell->dtype)};
    return tensor;
}

/* Views of one weight share its bytes. */
static dnk_status store(saver *s, dnk_bytes bytes, uint64_t *out_offset, dnk_error *err) {
    stored *entry = dnk_map_get(&s->stored, (dnk_str){(const char *)&bytes.data, sizeof bytes.data});
    if (entry && entry->size >= bytes.size) {
        *out_offset = entry->offset;
        return DNK_OK;
    }
    if (!s->weights) {
        dnk_path path;
        DNK_TRY(dnk_path_join(s->folder, DNK_PLAIN_WEIGHTS, &path, err));
        DNK_TRY(dnk_file_writer_create(path.text, &s->weights, err));
    }
    static const uint8_t zeros[ALIGNMENT];
    *out_offset = dnk_round_up(s->weights_size, ALIGNMENT);
    DNK_TRY(dnk_file_writer_append(s->weights, zeros, *out_offset - s->weights_size, err));
    DNK_TRY(dnk_file_writer_append(s->weights, bytes.data, bytes.size, err));
    s->weights_size = *out_offset + bytes.size;
    entry = dnk_arena_copy(&s->net->arena, &(stored){bytes.data, *out_offset, bytes.size}, 1, sizeof *entry);
    if (entry && dnk_map_put(&s->stored, (dnk_str){(const char *)&entry->data, sizeof entry->data}, entry)) {
        return DNK_OK;
    }
    return dnk_fail_memory(err);
}

static dnk_status write_constant(saver *s, const dnk_cell *cell, dnk_error *err) {
    const dnk_onnx_tensor tensor = tensor_of(cell);
    if (tensor.raw.size <= MOST_INLINE_BYTES) {
        dnk_onnx_write_initializer(&s->writer, &tensor);
        return DNK_OK;
    }
    uint64_t offset = 0;
    DNK_TRY(store(s, tensor.raw, &offset, err));
    dnk_onnx_write_external(&s->writer, &tensor, DNK_PLAIN_WEIGHTS, offset, tensor.raw.size);
    return DNK_OK;
}

static dnk_status write_node(saver *s, dnk_cell *cell, dnk_error *err) {
    const char **inputs = dnk_arena_alloc(&s->net->arena, cell->input_count, sizeof *inputs);
    if (!inputs) return dnk_fail_memory(err);
    for (size_t i = 0; i < cell->input_count; i++) inputs[i] = cell->inputs[i]->name;
    const dnk_onnx_node node = {.name = cell->name,
                                .op_type = cell->op_type,
                                .domain = cell->domain,
                                .inputs = {inputs, cell->input_count},
                                .outputs = {&cell->name, 1},
                                .attributes = cell->attributes,
                                .attribute_count = cell->attribute_count};
    dnk_onnx_write_node(&s->writer, &node);
    return DNK_OK;
}

static dnk_status write_cell(saver *s, dnk_cell *cell, dnk_error *err) {
    if (!cell->name) DNK_TRY(give_name(s, cell, err));
    if (cell->op_type) return write_node(s, cell, err);
    if (cell->data) return write_constant(s, cell, err);
    const dnk_onnx_tensor port = tensor_of(cell);
    dnk_onnx_write_input(&s->writer, &port);
    return DNK_OK;
}

static dnk_status write_all(saver *s, dnk_cell *const *outputs, size_t output_count, dnk_error *err) {
    for (dnk_cell *cell = s->net->first; cell; cell = cell->next) {
        if (cell->live) DNK_TRY(write_cell(s, cell, err));
    }
    for (size_t i = 0; i < output_count; i++) {
        const dnk_onnx_tensor port = tensor_of(outputs[i]);
        dnk_onnx_write_output(&s->writer, &port);
    }
    if (s->weights) DNK_TRY(dnk_file_writer_commit(s->weights, err));
    dnk_path path;
    DNK_TRY(dnk_path_join(s->folder, DNK_PLAIN_MODEL, &path, err));
    return dnk_onnx_writer_save(&s->writer, "static", OPSET, path.text, err);
}

dnk_status dnk_netlist_save(dnk_netlist *net, const dnk_map *ports, dnk_cell *const *outputs, size_t output_count,
                            const char *folder, dnk_error *err) {
    saver s = {.net = net, .ports = ports, .folder = folder};
    const dnk_status status = write_all(&s, outputs, output_count, err);
    dnk_file_writer_destroy(s.weights);
    dnk_onnx_writer_free(&s.writer);
    dnk_map_free(&s.stored);
    return status;
}
