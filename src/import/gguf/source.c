#include <inttypes.h>

#include "import/gguf/gguf.h"
#include "passes/passes.h"

typedef struct reading {
    dnk_gguf first;
    const dnk_gguf_family *family;
    dnk_checkpoint checkpoint;
} reading;

static dnk_status read_part(const dnk_source *source, size_t index, reading *r, dnk_imported *out, dnk_error *err) {
    dnk_bytes bytes;
    dnk_status status = dnk_imported_map_source(out, source, index, &bytes, err);
    if (status == DNK_NOT_FOUND && index > 0) dnk_error_prefix(err, "part %zu of the model is missing", index + 1);
    DNK_TRY(status);
    dnk_gguf later = {0};
    dnk_gguf *part = index == 0 ? &r->first : &later;
    status = dnk_gguf_open(bytes, part, err);
    if (status == DNK_OK) status = dnk_gguf_check_part(source, index, &r->first, part, err);
    if (status == DNK_OK && source->file_count == 1 && part->tensor_count == 0) {
        status = dnk_fail(err, DNK_INVALID_MODEL, "the file has no tensors, so at most it can tokenize");
    }
    if (status == DNK_OK && index == 0) status = dnk_gguf_family_find(part, &r->family, err);
    if (status == DNK_OK) status = dnk_gguf_add_tensors(part, &r->checkpoint, err);
    dnk_gguf_close(&later);
    return dnk_annotate(err, status, "%s", source->files[index]);
}

static dnk_status check_count(const reading *r, dnk_error *err) {
    const size_t found = r->checkpoint.by_name.count;
    int64_t stated = 0;
    DNK_TRY(dnk_gguf_integer(&r->first, "split.tensors.count", &stated, err));
    if (stated == 0 || (uint64_t)stated == found) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "the parts hold %zu tensors, not %" PRId64 ", so some are of another model",
                    found, stated);
}

/* Only an image or audio encoder is known to have no part in the logits. */
static dnk_status refuse_leftovers(const dnk_checkpoint *checkpoint, dnk_error *err) {
    for (const dnk_weight *weight = checkpoint->first; weight; weight = weight->next) {
        const dnk_str root = {weight->name, strcspn(weight->name, ".")};
        if (weight->used || dnk_str_is(root, "v") || dnk_str_is(root, "a") || dnk_str_is(root, "mm")) continue;
        return dnk_fail(err, DNK_UNSUPPORTED, "tensor '%s' is not supported in this architecture", weight->name);
    }
    return DNK_OK;
}

/* Whoever quantized some matrices chose to leave the others. */
static void keep_floats(const dnk_checkpoint *checkpoint, dnk_graph *graph) {
    bool quantized = false;
    for (const dnk_weight *weight = checkpoint->first; weight; weight = weight->next) {
        if (weight->used && weight->matrix.format) quantized = true;
    }
    for (const dnk_node *node = graph->first; node && quantized; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            dnk_value *value = node->inputs[i];
            if (!value || !value->matrix || value->matrix->format) continue;
            value->packing.format = value->matrix->dtype == DNK_F16 ? &dnk_format_f16 : &dnk_format_f32;
        }
    }
}

static dnk_status build(reading *r, dnk_imported *out, dnk_error *err) {
    dnk_transformer model;
    DNK_TRY(check_count(r, err));
    r->checkpoint.mappings = out->mappings;
    r->checkpoint.mapping_count = out->mapping_count;
    DNK_TRY(dnk_graph_create(&out->graph, err));
    DNK_TRY(dnk_gguf_configure(r->family, &r->first, &r->checkpoint, out->graph, &model, err));
    DNK_TRY(dnk_transformer_build(&model, &r->checkpoint, out->graph, &out->notes, err));
    DNK_TRY(refuse_leftovers(&r->checkpoint, err));
    DNK_TRY(dnk_pass_optimize(out->graph, err));
    keep_floats(&r->checkpoint, out->graph);
    return DNK_OK;
}

static dnk_status import(const dnk_source *source, dnk_imported *out, dnk_error *err) {
    reading r = {0};
    dnk_status status = read_part(source, 0, &r, out, err);
    for (size_t i = 1; i < source->file_count && status == DNK_OK; i++) status = read_part(source, i, &r, out, err);
    if (status == DNK_OK) {
        status = build(&r, out, err);
        status = dnk_annotate(err, status, "%s", source->path.text);
    }
    dnk_checkpoint_free(&r.checkpoint);
    dnk_gguf_close(&r.first);
    return status;
}

const dnk_source_kind dnk_source_gguf = {.holds_text = true,
                                         .claims = dnk_gguf_claims,
                                         .recognizes = dnk_gguf_is,
                                         .locate = dnk_gguf_locate,
                                         .import = import};
