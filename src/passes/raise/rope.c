/* Proves that a tensor of heads is RoPE of another, by tracing each element of a head:
 *
 *     y[a] = x[a] * cos - x[b] * sin,   y[b] = x[b] * cos + x[a] * sin
 *
 * for each pair (a, b), with y = x after the last pair. What tables hold is compared in angles.c. */
#include <math.h>

#include "passes/raise/heads.h"

enum { COS, SIN };

typedef struct proof {
    dnk_tracer tracer;
    dnk_value *value;
    dnk_heads heads;
    const dnk_dim *head;
    dnk_rotation *rotation;
} proof;

static dnk_element trace_column(proof *p, size_t column) {
    dnk_tracer *tracer = &p->tracer;
    const dnk_place place = dnk_head_place(tracer, p->value, p->head, tracer->query, dnk_trace_number(tracer, column));
    return dnk_trace(tracer, &place);
}

static dnk_head_source source_of(proof *p, const dnk_product *product, size_t column) {
    if (!product->load.value) return (dnk_head_source){NULL, false};
    return dnk_head_source_of(&p->tracer, &product->load, p->heads, p->head, dnk_trace_number(&p->tracer, column));
}

/* The product of `element` that is sign * factor * x[column], times any wave. */
static const dnk_product *find_product(proof *p, const dnk_element *element, size_t column, double sign) {
    const dnk_rotation *rotation = p->rotation;
    for (const dnk_product *product = element->products; product < element->products + element->count; product++) {
        if (product->factor != sign * rotation->factor) continue;
        const dnk_head_source source = source_of(p, product, column);
        if (source.value == rotation->source.value && source.by_head == rotation->source.by_head) return product;
    }
    return NULL;
}

/* Whether the wave is at column + stride * position of its table. */
static bool find_column(proof *p, const dnk_wave *wave, size_t *out_stride, uint32_t *out_column) {
    dnk_dims *dims = p->tracer.dims;
    const int64_t column = dnk_dim_range(wave->at).low;
    const dnk_dim *row = dnk_dim_sub(dims, wave->at, dnk_dim_constant(dims, column));
    const int64_t stride = dnk_dim_range(row).high / dnk_dim_range(p->tracer.position).high;
    dnk_tensor table;
    if (column < 0 || column >= stride || stride > DNK_MAX_MATRIX_SIDE || !dnk_value_tensor(wave->table, &table)) {
        return false;
    }
    const size_t rows = dnk_tensor_count(&table) / (size_t)stride;
    *out_stride = (size_t)stride;
    *out_column = (uint32_t)column;
    return rows > 0 && row == dnk_dim_mul(dims, p->tracer.position, dnk_dim_constant(dims, stride));
}

/* Records the wave as that of a pair's first element, or compares it with that as the second's. */
static bool match_wave(proof *p, const dnk_wave *wave, size_t role, size_t pair, bool second) {
    dnk_angles *angles = &p->rotation->angles;
    dnk_angle_source source = {.gain = wave->gain};
    uint32_t column = 0;
    if (wave->kind == DNK_WAVE_TABLE) {
        source.table = wave->table;
        if (!find_column(p, wave, &source.stride, &column)) return false;
    } else if (wave->kind != (role == COS ? DNK_WAVE_COS : DNK_WAVE_SIN) || wave->at != p->tracer.position) {
        return false;
    }
    dnk_angle_source *known = &angles->sources[role];
    if (pair == 0 && !second) *known = source;
    if (source.table != known->table || source.stride != known->stride || source.gain != known->gain) return false;
    angles->of_pair[pair][role].columns[second] = column;
    if (!second) angles->of_pair[pair][role].frequency = (float)wave->frequency;
    return angles->of_pair[pair][role].frequency == (float)wave->frequency;
}

static bool match_turned(proof *p, const dnk_element *element, size_t column) {
    const dnk_rotation *rotation = p->rotation;
    const size_t pairs = rotation->angles.pairs;
    const size_t distance = rotation->interleaved ? 1 : pairs;
    const size_t pair = rotation->interleaved ? column / 2 : column % pairs;
    const bool second = column / distance % 2 == 1;
    const dnk_product *own = find_product(p, element, column, 1);
    const dnk_product *other =
        second ? find_product(p, element, column - distance, 1) : find_product(p, element, column + distance, -1);
    return own && other && match_wave(p, &own->wave, COS, pair, second) &&
           match_wave(p, &other->wave, SIN, pair, second);
}

static bool match_column(proof *p, size_t column) {
    const dnk_element element = trace_column(p, column);
    if (element.constant != 0) return false;
    if (column < 2 * p->rotation->angles.pairs) return match_turned(p, &element, column);
    return element.count == 1 && element.products[0].wave.kind == DNK_WAVE_NONE && find_product(p, &element, column, 1);
}

/* Reads off the first element, and where the turned ones end, what the rotation would have to be. */
static bool guess(proof *p) {
    dnk_rotation *rotation = p->rotation;
    const dnk_element first = trace_column(p, 0);
    if (first.count != 2) return false;
    const size_t own = source_of(p, &first.products[0], 0).value ? 0 : 1;
    rotation->source = source_of(p, &first.products[own], 0);
    rotation->factor = first.products[own].factor;
    size_t pairs = p->heads.size / 2;
    while (pairs > 0 && trace_column(p, 2 * pairs - 1).count != 2) pairs--;
    rotation->angles.pairs = pairs;
    rotation->interleaved = pairs > 1 && source_of(p, &first.products[1 - own], 1).value;
    return pairs > 0 && rotation->source.value && isfinite(rotation->factor);
}

/* Either both come from tables, or they are the cos and sin of one angle. */
static bool angles_agree(const dnk_angles *angles) {
    const dnk_angle_source *sources = angles->sources;
    if (sources[COS].table || sources[SIN].table) return sources[COS].table && sources[SIN].table;
    for (size_t pair = 0; pair < angles->pairs; pair++) {
        if (angles->of_pair[pair][COS].frequency != angles->of_pair[pair][SIN].frequency) return false;
    }
    return sources[COS].gain == sources[SIN].gain && isfinite((float)sources[COS].gain);
}

static bool prove_for(dnk_graph *graph, dnk_value *value, dnk_heads heads, dnk_text_case text, dnk_rotation *out) {
    proof p = {.value = value, .heads = heads, .rotation = out};
    memset(out, 0, sizeof *out);
    if (!dnk_tracer_begin(&p.tracer, graph)) return false;
    p.tracer.text = text;
    p.head = dnk_any_head(&p.tracer, heads.count);
    bool holds = guess(&p);
    for (size_t column = 0; holds && column < heads.size; column++) holds = match_column(&p, column);
    out->original = p.tracer.found.length;
    return dnk_tracer_end(&p.tracer) && holds && angles_agree(&out->angles);
}

static bool differ_only_in_angles(const dnk_rotation *a, const dnk_rotation *b) {
    return a->source.value == b->source.value && a->source.by_head == b->source.by_head && a->factor == b->factor &&
           a->interleaved == b->interleaved && a->original == b->original && a->angles.pairs == b->angles.pairs &&
           !a->angles.sources[COS].table == !b->angles.sources[COS].table;
}

bool dnk_prove_rotation(dnk_graph *graph, dnk_value *value, dnk_heads heads, dnk_rotation *out) {
    if (!prove_for(graph, value, heads, DNK_TEXT_SHORT, out)) return false;
    if (graph->context_limit && out->original >= graph->context_limit) out->original = 0; /* No text is that long. */
    if (out->original == 0) return true;
    dnk_rotation other;
    if (!prove_for(graph, value, heads, DNK_TEXT_LONG, &other) || !differ_only_in_angles(out, &other)) return false;
    out->long_angles = other.angles;
    return true;
}
