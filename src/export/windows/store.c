#include "export/windows/store.h"

#include "base/size.h"
#include "tensor/nbits.h"

enum { ALIGNMENT = 64 };

/* What the notes report: for each cause, how many matrices, and one of them. */
typedef struct tally {
    size_t count;
    const dnk_stored *example;
} tally;

typedef struct changes {
    tally requantized, unblocked, renamed;
} changes;

static void count(tally *t, const dnk_stored *stored) {
    if (t->count++ == 0) t->example = stored;
}

/* ---- Weights that arrive quantized ---- */

typedef enum zero_points { NO_ZEROS, WHOLE_ZEROS, FRACTIONAL_ZEROS } zero_points;

static zero_points survey_zeros(const dnk_matrix *source) {
    const float step = source->format->zero_step;
    if (source->format->has_offsets) return FRACTIONAL_ZEROS;
    if (step == 0) return NO_ZEROS;
    if (source->layout == &dnk_layout_nbits || source->layout == &dnk_layout_nbits_signed) {
        return source->zeros.size ? WHOLE_ZEROS : NO_ZEROS;
    }
    zero_points found = NO_ZEROS;
    for (size_t panel = 0; panel * DNK_PANEL < source->channels; panel++) {
        for (size_t index = 0; index * source->group < source->depth; index++) {
            dnk_block block;
            source->layout->read_block(source, panel, index, &block);
            for (size_t lane = 0; lane < DNK_PANEL; lane++) {
                if (block.zeros[lane] % (int)(1 / step) != 0) return FRACTIONAL_ZEROS;
                if (block.zeros[lane] != 0) found = WHOLE_ZEROS;
            }
        }
    }
    return found;
}

static bool is_quantized(const dnk_matrix *matrix) {
    return matrix->format && matrix->format->bits;
}

/* The NPU refuses a ragged last block. 0 if no block divides the depth. */
static size_t dividing_block(size_t depth, size_t group) {
    while (group >= DNK_MIN_GROUP && depth % group != 0) group /= 2;
    return group >= DNK_MIN_GROUP ? group : 0;
}

/* A table of tokens is promised 8 bits among 4-bit layers, but gains nothing by them if it has only 4. */
static bool is_wanted_as_is(const dnk_stored *stored, const dnk_store_rules *rules) {
    const dnk_matrix *source = &stored->source;
    if (!is_quantized(source)) return false;
    if (rules->group && dividing_block(source->depth, rules->group) != dividing_block(source->depth, source->group)) {
        return false;
    }
    const size_t bits = dnk_format_plain_bits(source->format);
    return bits == dnk_format_plain_bits(stored->packing.format) || (rules->format && bits == rules->format->bits);
}

/* ---- Forms ---- */

static void choose_floats(dnk_stored *stored, dnk_dtype dtype) {
    dnk_matrix *matrix = &stored->matrix;
    matrix->layout = stored->multiplied ? &dnk_layout_columns : &dnk_layout_rows;
    matrix->dtype = dtype;
    stored->data.size = (uint64_t)matrix->channels * matrix->depth * dnk_dtype_size(dtype);
}

static void choose_per_channel(dnk_stored *stored) {
    dnk_matrix *matrix = &stored->matrix;
    matrix->layout = &dnk_layout_scaled_columns;
    stored->bits = 8;
    stored->data.size = (uint64_t)matrix->channels * matrix->depth;
    stored->scales.size = matrix->channels * sizeof(float);
}

static void choose_blocks(dnk_stored *stored, size_t bits, size_t block, bool has_zeros) {
    dnk_matrix *matrix = &stored->matrix;
    const uint64_t channels = matrix->channels;
    const size_t blocks = matrix->depth / block;
    matrix->layout = &dnk_layout_nbits;
    matrix->format = bits == 4 ? &dnk_format_q4_wide : &dnk_format_q8_wide;
    matrix->group = block;
    matrix->stride = matrix->depth * bits / 8;
    stored->bits = bits;
    stored->data.size = channels * matrix->stride;
    stored->scales.size = channels * blocks * sizeof(float);
    stored->zeros.size = has_zeros ? channels * dnk_nbits_zero_bytes(bits, blocks) : 0;
}

static bool keep_codes(dnk_stored *stored) {
    const dnk_matrix *source = &stored->source;
    const size_t block = dividing_block(source->depth, source->group);
    const zero_points zeros = survey_zeros(source);
    stored->kept = block && zeros != FRACTIONAL_ZEROS;
    if (stored->kept) choose_blocks(stored, dnk_format_plain_bits(source->format), block, zeros == WHOLE_ZEROS);
    return stored->kept;
}

static void choose_form(dnk_stored *stored, const dnk_store_rules *rules, changes *changed) {
    dnk_matrix *source = &stored->source;
    const dnk_format *format = stored->packing.format;
    const size_t bits = dnk_format_plain_bits(format);
    const bool of_positions = !stored->multiplied && !stored->by_token;
    const size_t channels = of_positions ? dnk_min(source->channels, rules->positions) : source->channels;
    stored->matrix = (dnk_matrix){.channels = channels, .depth = source->depth, .dtype = DNK_F32, .stride = channels};
    if (of_positions || bits == 0) {
        choose_floats(stored, of_positions ? DNK_F32 : format->dtype);
        return;
    }
    if (is_wanted_as_is(stored, rules) && keep_codes(stored)) return;
    const size_t block = dividing_block(source->depth, rules->group ? rules->group : stored->packing.group);
    if (rules->per_channel && stored->multiplied && (bits == 8 || !block)) {
        choose_per_channel(stored);
    } else if (block) {
        choose_blocks(stored, bits, block, bits == 4);
    } else {
        choose_floats(stored, DNK_F16);
    }
    if (!block && stored->bits != bits) {
        count(&changed->unblocked, stored);
    } else if (is_quantized(source)) {
        count(&changed->requantized, stored);
    } else if (format == &dnk_format_e0m4) {
        count(&changed->renamed, stored);
    }
}

static void place(dnk_store *store, dnk_part *part) {
    if (part->size == 0) return;
    part->offset = (store->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    store->size = part->offset + part->size;
}

static void report(const changes *changed, dnk_buffer *notes) {
    const dnk_stored *example = changed->requantized.example;
    if (example) {
        const bool resized = example->bits != dnk_format_plain_bits(example->source.format) ||
                             example->matrix.group != example->source.group;
        dnk_buffer_printf(notes,
                          "%zu matrices arrived as %s and are quantized twice, because %s; the original model would "
                          "give better ones\n",
                          changed->requantized.count, example->source.format->name,
                          resized ? "their bits or groups change" : "the NPU takes only whole zero points");
    }
    example = changed->unblocked.example;
    if (example) {
        dnk_buffer_printf(notes, "%zu matrices, such as '%.100s', have %s weights: no block divides a depth of %zu\n",
                          changed->unblocked.count, example->name, example->bits ? "8-bit" : "f16",
                          example->source.depth);
    }
    if (changed->renamed.count) {
        dnk_buffer_printf(notes, "the weights are q4, not e0m4: the NPU takes only whole zero points\n");
    }
}

void dnk_store_arrange(dnk_store *store, const dnk_store_rules *rules, dnk_buffer *notes) {
    changes changed = {0};
    size_t number = 0;
    for (dnk_stored *stored = store->first; stored; stored = stored->next) {
        stored->number = number++;
        choose_form(stored, rules, &changed);
        place(store, &stored->data);
        place(store, &stored->scales);
        place(store, &stored->zeros);
    }
    report(&changed, notes);
}

static dnk_bytes bytes_of(dnk_bytes file, dnk_part part) {
    return (dnk_bytes){file.data + part.offset, (size_t)part.size};
}

void dnk_store_bind(dnk_store *store, dnk_bytes file) {
    for (dnk_stored *stored = store->first; stored; stored = stored->next) {
        stored->matrix.data = bytes_of(file, stored->data);
        stored->matrix.scales = bytes_of(file, stored->scales);
        stored->matrix.zeros = bytes_of(file, stored->zeros);
    }
}
