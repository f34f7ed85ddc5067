#include "backend/opencl/weights.h"

#include <stdlib.h>

#include "base/size.h"

static dnk_panels panels_of(const dnk_matrix *matrix) {
    return dnk_panels_measure(matrix->format, matrix->group, matrix->channels, matrix->depth);
}

/* A file's matrices are packed already. One that is not becomes panels of F32. */
static dnk_status copy_as_floats(const dnk_cl_context *context, const dnk_matrix *source, size_t first, size_t count,
                                 cl_mem *out, dnk_error *err) {
    const size_t size = count * source->depth * DNK_PANEL * sizeof(float);
    float *panels = malloc(size);
    if (!panels) return dnk_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        for (size_t depth = 0; depth < source->depth; depth += DNK_MAX_GROUP) {
            dnk_matrix_read_panel(source, first + i, depth, dnk_min(DNK_MAX_GROUP, source->depth - depth),
                                  panels + (i * source->depth + depth) * DNK_PANEL);
        }
    }
    const dnk_status status = dnk_cl_buffer_copy(context, (dnk_bytes){(uint8_t *)panels, size}, "weights", out, err);
    free(panels);
    return status;
}

static dnk_status upload_shard(dnk_cl_builder *builder, const dnk_matrix *source, size_t first, size_t count,
                               bool viewed, dnk_cl_shard *out, dnk_error *err) {
    if (source->layout != &dnk_layout_panels) {
        DNK_TRY(copy_as_floats(builder->context, source, first, count, &out->buffer, err));
        return dnk_cl_keep(builder, out->buffer, err);
    }
    const size_t panel_bytes = panels_of(source).panel_bytes;
    const dnk_bytes bytes = {source->data.data + first * panel_bytes, count * panel_bytes};
    DNK_TRY(dnk_cl_buffer_share(builder->context, bytes, "weights", &out->buffer, err));
    DNK_TRY(dnk_cl_keep(builder, out->buffer, err));
    if (!viewed) return DNK_OK;
    DNK_TRY(dnk_cl_image_create(builder->context, out->buffer, CL_UNSIGNED_INT32, bytes.size / DNK_CL_UNIT, &out->image,
                                err));
    return dnk_cl_keep(builder, out->image, err);
}

static dnk_status upload(dnk_cl_builder *builder, const dnk_matrix *source, dnk_cl_weights *weights, dnk_error *err) {
    const dnk_cl_device *device = &builder->context->device;
    const dnk_matrix *matrix = &weights->matrix;
    const dnk_panels panels = panels_of(matrix);
    const bool viewed = matrix->format->bits && dnk_cl_has(builder->context, DNK_CL_IMAGES);
    const size_t units = device->max_allocation / DNK_CL_UNIT;
    const size_t limit = (viewed ? dnk_min(units, device->max_texels) : units) * DNK_CL_UNIT;
    if (panels.panel_bytes > limit) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "%d channels of its weights take %zu bytes, and the device allows %zu",
                        DNK_PANEL, panels.panel_bytes, limit);
    }
    /* Shards of one size, so that no launch is left with too little to fill the device. */
    const size_t count = dnk_divide_up(panels.count, limit / panels.panel_bytes);
    const size_t each = dnk_divide_up(panels.count, count);
    weights->shard_channels = each * DNK_PANEL;
    weights->shards = dnk_arena_alloc(&builder->arena, count, sizeof *weights->shards);
    if (!weights->shards) return dnk_fail_memory(err);
    for (size_t first = 0; first < panels.count; first += each) {
        DNK_TRY(upload_shard(builder, source, first, dnk_min(each, panels.count - first), viewed,
                             &weights->shards[first / each], err));
    }
    return DNK_OK;
}

dnk_status dnk_cl_weights_get(dnk_cl_builder *builder, const dnk_matrix *matrix, const dnk_cl_weights **out,
                              dnk_error *err) {
    const uintptr_t identity[] = {(uintptr_t)matrix->data.data,
                                  (uintptr_t)matrix->layout,
                                  (uintptr_t)matrix->format,
                                  matrix->group,
                                  matrix->channels,
                                  matrix->depth};
    *out = dnk_map_get(&builder->memo, (dnk_str){(const char *)identity, sizeof identity});
    if (*out) return DNK_OK;

    const char *key = dnk_arena_copy(&builder->arena, identity, 1, sizeof identity);
    dnk_cl_weights *weights = dnk_arena_alloc(&builder->arena, 1, sizeof *weights);
    if (!key || !weights) return dnk_fail_memory(err);
    const dnk_matrix floats = {&dnk_layout_panels, matrix->channels, matrix->depth, .format = &dnk_format_f32};
    weights->matrix = matrix->layout == &dnk_layout_panels ? *matrix : floats;
    DNK_TRY(upload(builder, matrix, weights, err));
    *out = weights;
    return dnk_map_put(&builder->memo, (dnk_str){key, sizeof identity}, weights) ? DNK_OK : dnk_fail_memory(err);
}

dnk_cl_matrix dnk_cl_weights_from(const dnk_cl_weights *weights, size_t first) {
    const dnk_matrix *matrix = &weights->matrix;
    const dnk_format *format = matrix->format;
    const dnk_panels panels = panels_of(matrix);
    const size_t skipped = first % weights->shard_channels;
    const size_t element = dnk_dtype_size(format->dtype);
    dnk_cl_matrix out = {
        .first_channel = (unsigned)first,
        .channels = (unsigned)dnk_min(weights->shard_channels - skipped, matrix->channels - first),
        .start = (unsigned)(skipped / DNK_PANEL * panels.panel_bytes / DNK_CL_UNIT),
        .panel_units = (unsigned)(panels.panel_bytes / DNK_CL_UNIT),
        .bits = (unsigned)(format->bits ? format->bits : 8 * element),
        .group_shift = matrix->group ? (unsigned)__builtin_ctz((unsigned)matrix->group) : 0,
        .block_units = (unsigned)(panels.block_bytes / DNK_CL_UNIT),
        .header_units = (unsigned)(panels.header_bytes / DNK_CL_UNIT),
        .scale_units = (unsigned)(DNK_PANEL * element / DNK_CL_UNIT),
        .zero_step = format->zero_step,
        .section_units = (unsigned)(panels.section_bytes / DNK_CL_UNIT),
        .has_offsets = format->has_offsets,
        .has_table = format->table != NULL,
    };
    if (format->table) memcpy(out.table, format->table, sizeof out.table);
    return out;
}

dnk_status dnk_cl_description_create(dnk_cl_builder *builder, const void *description, size_t size, cl_mem *out,
                                     dnk_error *err) {
    DNK_TRY(dnk_cl_buffer_copy(builder->context, (dnk_bytes){description, size}, "a node's description", out, err));
    return dnk_cl_keep(builder, *out, err);
}
