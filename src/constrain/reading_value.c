/* The JSON value. */
#include "constrain/reading.h"

/* White space is one space, or a line feed and an indent. `offset` counts the second kind, and ends at FULL. */
enum { MAX_INDENT = 64, FULL = 1 + MAX_INDENT };

static void keep(dnk_stride *stride, dnk_reading *reading, dnk_reading_phase phase, uint32_t offset) {
    reading->phase = phase;
    reading->offset = offset;
    dnk_reading_keep(stride, reading);
}

static uint16_t add_cell(dnk_stride *stride, dnk_cell cell) {
    if (stride->cell_count == DNK_MAX_CELLS) return 0;
    stride->cells[stride->cell_count] = cell;
    return (uint16_t)stride->cell_count++;
}

static bool fits(const dnk_level *level, uint32_t height) {
    return level->depth + height <= DNK_MAX_VALUE_DEPTH;
}

static bool shares_start(dnk_str a, dnk_str b, size_t size) {
    return a.size >= size && memcmp(a.data, b.data, size) == 0;
}

/* ---- Scalars ---- */

static void step_literal(dnk_stride *stride, dnk_reading *reading) {
    const dnk_shape *shape = reading->level.shape;
    const size_t at = reading->offset;
    const dnk_str current = shape->literals[reading->level.index];
    uint32_t low = reading->level.index;
    for (uint32_t end = shape->count; low < end;) {
        const uint32_t middle = low + (end - low) / 2;
        const dnk_str it = shape->literals[middle];
        if (shares_start(it, current, at) && (it.size == at || (uint8_t)it.data[at] < stride->byte)) {
            low = middle + 1;
        } else {
            end = middle;
        }
    }
    if (low == shape->count || !shares_start(shape->literals[low], current, at)) return;
    reading->level.index = low;
    if ((uint8_t)shape->literals[low].data[at] == stride->byte) {
        keep(stride, reading, DNK_IN_LITERAL, reading->offset + 1);
    }
}

static void step_number(dnk_stride *stride, dnk_reading *reading) {
    if (dnk_numeral_step(reading->level.shape->numerals, &reading->numeral, stride->byte)) {
        keep(stride, reading, DNK_IN_NUMBER, 0);
    }
}

static void step_string(dnk_stride *stride, dnk_reading *reading) {
    const dnk_quoted_result result = dnk_quoted_step(&reading->level.shape->strings, &reading->quoted, stride->byte);
    if (result == DNK_QUOTED_REFUSED) return;
    keep(stride, reading, result == DNK_QUOTED_CLOSED ? DNK_AFTER_VALUE : DNK_IN_STRING, 0);
}

bool dnk_reading_ends_value(const dnk_reading *reading) {
    const dnk_shape *shape = reading->level.shape;
    if (reading->phase == DNK_IN_LITERAL) return shape->literals[reading->level.index].size == reading->offset;
    if (reading->phase == DNK_IN_NUMBER) return dnk_numeral_may_end(shape->numerals, &reading->numeral);
    return reading->phase == DNK_AFTER_VALUE;
}

void dnk_reading_open(dnk_stride *stride, dnk_level parent, const dnk_choice *choice) {
    const size_t before = stride->count;
    const uint16_t up = add_cell(stride, (dnk_cell){.level = parent});
    if (!up) return;
    for (const dnk_shape *shape = choice->first; shape; shape = shape->next) {
        if (!fits(&parent, shape->height)) continue;
        dnk_reading reading = {.level = {shape, .up = up, .key_count = parent.key_count, .depth = parent.depth}};
        if (shape->kind == DNK_SHAPE_LITERALS) {
            step_literal(stride, &reading);
        } else if (shape->kind == DNK_SHAPE_NUMBER) {
            step_number(stride, &reading);
        } else if (shape->kind == DNK_SHAPE_STRING) {
            reading.quoted = (dnk_quoted_cursor){0};
            if (stride->byte == '"') keep(stride, &reading, DNK_IN_STRING, 0);
        } else if (stride->byte == (shape->kind == DNK_SHAPE_ARRAY ? '[' : '{')) {
            reading.level.depth++;
            keep(stride, &reading, DNK_AFTER_BRACKET, 0);
        }
    }
    if (stride->count == before) stride->cell_count--;
}

/* ---- Arrays and objects ---- */

static const dnk_choice *member_value(const dnk_level *level) {
    return level->index < level->shape->count ? level->shape->members[level->index].value : level->shape->rest;
}

static bool lacks_member(const dnk_level *level) {
    const dnk_shape *shape = level->shape;
    if (shape->kind == DNK_SHAPE_ARRAY) return level->index < shape->least;
    return level->index < shape->count && shape->members[level->index].next_required < shape->count;
}

/* The first named property that may come next, and whose key has the first `size` bytes of the current one and then
 * `byte`. With a negative `byte`, any key. */
static bool find_key(const dnk_level *level, size_t size, int byte, uint32_t *out) {
    const dnk_member *members = level->shape->members;
    for (*out = level->index; *out < level->shape->count && *out <= members[level->index].next_required; ++*out) {
        const dnk_str key = members[*out].key;
        if (byte >= 0 && (key.size <= size || (uint8_t)key.data[size] != byte)) continue;
        if (shares_start(key, members[level->index].key, size) && fits(level, members[*out].value->height)) return true;
    }
    return false;
}

static bool takes_free_key(const dnk_level *level) {
    return !lacks_member(level) && fits(level, level->shape->rest->height) && level->key_count < DNK_MAX_FREE_KEYS;
}

static bool takes_member(const dnk_level *level) {
    if (level->shape->kind == DNK_SHAPE_ARRAY) {
        return level->index < level->shape->most && fits(level, member_value(level)->height);
    }
    uint32_t index = 0;
    return find_key(level, 0, -1, &index) || takes_free_key(level);
}

static void step_key(dnk_stride *stride, dnk_reading *reading) {
    uint32_t index = 0;
    if (!find_key(&reading->level, reading->offset, stride->byte, &index)) return;
    reading->level.index = index;
    const bool ends = reading->offset + 1 == reading->level.shape->members[index].key.size;
    keep(stride, reading, ends ? DNK_AFTER_KEY : DNK_IN_KEY, ends ? 0 : reading->offset + 1);
}

/* Keys with one hash count as the same, which at worst refuses a good one. */
static bool is_taken(const dnk_stride *stride, const dnk_level *level, uint64_t hash) {
    for (size_t i = 0; i < level->shape->count; i++) {
        if (level->shape->members[i].hash == hash) return true;
    }
    for (uint16_t cell = level->keys; cell; cell = stride->cells[cell].level.keys) {
        if (stride->cells[cell].hash == hash) return true;
    }
    return false;
}

static void step_free_key(dnk_stride *stride, dnk_reading *reading) {
    dnk_level *level = &reading->level;
    const dnk_quoted_result result = dnk_quoted_step(&dnk_any_string, &reading->quoted, stride->byte);
    if (result == DNK_QUOTED_OPEN) {
        if (reading->quoted.phase == 0) reading->hash = dnk_key_hash(reading->hash, reading->quoted.code);
        keep(stride, reading, DNK_IN_FREE_KEY, 0);
    } else if (result == DNK_QUOTED_CLOSED && !is_taken(stride, level, reading->hash)) {
        level->keys = add_cell(stride, (dnk_cell){.level.keys = level->keys, .hash = reading->hash});
        level->key_count++;
        if (level->keys) keep(stride, reading, DNK_AFTER_KEY, 0);
    }
}

static void open_value(dnk_stride *stride, dnk_level level) {
    const dnk_choice *choice = member_value(&level);
    level.index++;
    dnk_reading_open(stride, level, choice);
}

static void open_member(dnk_stride *stride, dnk_reading *reading) {
    dnk_level *level = &reading->level;
    if (level->shape->kind == DNK_SHAPE_ARRAY) {
        if (takes_member(level)) open_value(stride, *level);
        return;
    }
    if (stride->byte != '"') return;
    uint32_t index = 0;
    if (find_key(level, 0, -1, &index)) keep(stride, reading, DNK_IN_KEY, 0);
    if (!takes_free_key(level)) return;
    level->index = level->shape->count;
    reading->quoted = (dnk_quoted_cursor){0};
    reading->hash = 0;
    keep(stride, reading, DNK_IN_FREE_KEY, 0);
}

static void step_blank(dnk_stride *stride, dnk_reading *reading) {
    const uint32_t offset = reading->offset;
    if (offset == 0) {
        if (stride->byte != '\t') keep(stride, reading, reading->phase, stride->byte == ' ' ? FULL : 1);
    } else if (offset < FULL && stride->byte != '\n') {
        keep(stride, reading, reading->phase, offset + 1);
    }
}

/* No white space comes before a comma, so after a member it promises the bracket. */
static void step_between(dnk_stride *stride, dnk_reading *reading) {
    const dnk_level *level = &reading->level;
    const dnk_reading_phase phase = reading->phase;
    const uint8_t byte = stride->byte;
    if (byte == ' ' || byte == '\n' || byte == '\t') {
        if (phase != DNK_AFTER_MEMBER || !lacks_member(level)) step_blank(stride, reading);
    } else if (phase == DNK_AFTER_COLON) {
        open_value(stride, *level);
    } else if (byte == (level->shape->kind == DNK_SHAPE_ARRAY ? ']' : '}')) {
        if (phase != DNK_AFTER_COMMA && !lacks_member(level)) keep(stride, reading, DNK_AFTER_VALUE, 0);
    } else if (phase != DNK_AFTER_MEMBER) {
        open_member(stride, reading);
    } else if (byte == ',' && reading->offset == 0 && takes_member(level)) {
        keep(stride, reading, DNK_AFTER_COMMA, 0);
    }
}

void dnk_reading_step_value(dnk_stride *stride, dnk_reading reading) {
    switch (reading.phase) {
    case DNK_IN_LITERAL: step_literal(stride, &reading); break;
    case DNK_IN_NUMBER: step_number(stride, &reading); break;
    case DNK_IN_STRING: step_string(stride, &reading); break;
    case DNK_IN_KEY: step_key(stride, &reading); break;
    case DNK_IN_FREE_KEY: step_free_key(stride, &reading); break;
    case DNK_AFTER_KEY:
        if (stride->byte == ':') keep(stride, &reading, DNK_AFTER_COLON, 0);
        break;
    case DNK_AFTER_VALUE: break;
    default: step_between(stride, &reading);
    }
}
