/* The outline: the aside, the choice of a form, and its fixed text. */
#include "constrain/reading.h"

enum { MAX_GAP = 8 }; /* White space after the aside. */

void dnk_reading_keep(dnk_stride *stride, const dnk_reading *reading) {
    if (stride->count < DNK_MAX_READINGS) stride->out[stride->count++] = *reading;
}

static void keep_phase(dnk_stride *stride, dnk_level level, dnk_reading_phase phase, size_t offset) {
    dnk_reading_keep(stride, &(dnk_reading){.level = level, .phase = phase, .offset = (uint32_t)offset});
}

static bool comes_next(const dnk_stride *stride, dnk_str text, size_t offset) {
    return offset < text.size && (uint8_t)text.data[offset] == stride->byte;
}

static void step_before(dnk_stride *stride, const dnk_shape *form, size_t offset) {
    const dnk_level level = {.shape = form};
    if (comes_next(stride, form->before, offset)) keep_phase(stride, level, DNK_IN_BEFORE, offset + 1);
    if (offset == form->before.size && !stride->fixed_only) dnk_reading_open(stride, level, form->value);
}

static void start_forms(dnk_stride *stride) {
    for (size_t i = 0; i < stride->grammar->form_count; i++) step_before(stride, &stride->grammar->forms[i], 0);
}

static void step_marker(dnk_stride *stride, dnk_str marker, size_t offset, dnk_reading_phase within,
                        dnk_reading_phase after) {
    if (!comes_next(stride, marker, offset)) return;
    const bool ends = offset + 1 == marker.size;
    keep_phase(stride, (dnk_level){0}, ends ? after : within, ends ? 0 : offset + 1);
}

/* The closing marker may have started at any point from which the text is a start of it. */
static void step_aside(dnk_stride *stride, size_t offset) {
    const dnk_str marker = stride->grammar->aside_close;
    for (size_t kept = offset + 1; kept-- > 0;) {
        if (!comes_next(stride, marker, kept) || memcmp(marker.data, marker.data + offset - kept, kept) != 0) continue;
        step_marker(stride, marker, kept, stride->fixed_only ? DNK_IN_ASIDE_CLOSE : DNK_IN_ASIDE, DNK_AFTER_ASIDE);
        if (!stride->fixed_only) return;
    }
    if (!stride->fixed_only) keep_phase(stride, (dnk_level){0}, DNK_IN_ASIDE, 0);
}

static void step_gap(dnk_stride *stride, size_t offset) {
    const uint8_t byte = stride->byte;
    if ((byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r') && offset < MAX_GAP && !stride->fixed_only) {
        keep_phase(stride, (dnk_level){0}, DNK_AFTER_ASIDE, offset + 1);
    }
    start_forms(stride);
}

/* At the start, `offset` is 1 if a space may come first. */
static void step_start(dnk_stride *stride, size_t offset) {
    if (offset && stride->byte == ' ' && !stride->fixed_only) keep_phase(stride, (dnk_level){0}, DNK_AT_START, 0);
    step_marker(stride, stride->grammar->aside_open, 0, DNK_IN_ASIDE_OPEN, DNK_IN_ASIDE);
    start_forms(stride);
}

static bool are_alike(const dnk_reading *a, const dnk_reading *b) {
    return a->level.shape == b->level.shape && a->level.up == b->level.up && a->level.index == b->level.index &&
           a->level.keys == b->level.keys && a->phase == b->phase && a->offset == b->offset;
}

/* Alternatives that took the same text become one again here, or an array of them would double with each item.
 * They are neighbours, since readings keep their order and a value ends at the same byte in all of them. */
static void step_parent(dnk_stride *stride, const dnk_reading *reading) {
    const dnk_level parent = stride->cells[reading->level.up].level;
    const dnk_reading_phase phase = parent.shape->kind == DNK_SHAPE_FORM ? DNK_IN_AFTER : DNK_AFTER_MEMBER;
    const size_t before = stride->count;
    dnk_reading_step(stride, &(dnk_reading){.level = parent, .phase = phase});
    if (before && stride->count > before && are_alike(&stride->out[before - 1], &stride->out[before])) stride->count--;
}

void dnk_reading_step(dnk_stride *stride, const dnk_reading *reading) {
    const dnk_grammar *grammar = stride->grammar;
    const size_t offset = reading->offset;
    switch (reading->phase) {
    case DNK_AT_START: step_start(stride, offset); break;
    case DNK_IN_ASIDE_OPEN: step_marker(stride, grammar->aside_open, offset, DNK_IN_ASIDE_OPEN, DNK_IN_ASIDE); break;
    case DNK_IN_ASIDE: step_aside(stride, offset); break;
    case DNK_IN_ASIDE_CLOSE:
        step_marker(stride, grammar->aside_close, offset, DNK_IN_ASIDE_CLOSE, DNK_AFTER_ASIDE);
        break;
    case DNK_AFTER_ASIDE: step_gap(stride, offset); break;
    case DNK_IN_BEFORE: step_before(stride, reading->level.shape, offset); break;
    case DNK_IN_AFTER:
        if (comes_next(stride, reading->level.shape->after, offset)) {
            keep_phase(stride, reading->level, DNK_IN_AFTER, offset + 1);
        }
        break;
    default:
        if (!stride->fixed_only) dnk_reading_step_value(stride, *reading);
        if (dnk_reading_ends_value(reading)) step_parent(stride, reading);
    }
}

bool dnk_reading_is_complete(const dnk_cell *cells, const dnk_reading *reading) {
    if (reading->phase == DNK_IN_AFTER) return reading->offset == reading->level.shape->after.size;
    if (!dnk_reading_ends_value(reading)) return false;
    const dnk_shape *parent = cells[reading->level.up].level.shape;
    return parent->kind == DNK_SHAPE_FORM && parent->after.size == 0;
}
