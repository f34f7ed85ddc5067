/* Objects live until the rendering ends, unless a loop collects them between two of its rounds. At that moment the
 * C stack holds only values from before the loop began, so the objects that old are the roots. */
#include <stdlib.h>

#include "template/value.h"

object *dnk_tpl_allocate(machine *m, size_t capacity, size_t extra_bytes) {
    const size_t bytes = sizeof(object) + capacity * sizeof(value) + extra_bytes;
    if (capacity > MAX_HEAP_BYTES / sizeof(value) || extra_bytes > MAX_HEAP_BYTES ||
        bytes > MAX_HEAP_BYTES - m->heap_bytes) {
        dnk_tpl_exceed(m, "the memory in use", MAX_HEAP_BYTES >> 20, " MiB");
    }
    spend(m, STEPS_PER_OBJECT + bytes / BYTES_COPIED_PER_STEP);
    object *fresh = malloc(bytes);
    if (!fresh) dnk_tpl_fail_memory(m);
    *fresh = (object){.older = m->newest, .bytes = bytes, .capacity = (uint32_t)capacity};
    m->newest = fresh;
    m->heap_bytes += bytes;
    return fresh;
}

value dnk_tpl_record(machine *m, value_kind kind, size_t count) {
    object *owner = dnk_tpl_allocate(m, count, 0);
    while (owner->used < count) owner->values[owner->used++] = of_kind(V_ABSENT);
    return (value){.kind = kind, .owner = owner};
}

/* Marks all that `root` leads to, without recursion. Returns how many values it looked at. */
static size_t reach_from(object *root) {
    size_t visited = 0;
    root->next_to_scan = NULL;
    for (object *pending = root; pending;) {
        const object *holder = pending;
        pending = holder->next_to_scan;
        const size_t count = holder->holds_text ? 0 : holder->used;
        for (size_t i = 0; i < count; i++) {
            object *held = holder->values[i].owner;
            if (!held || !held->unreached) continue;
            held->unreached = false;
            held->next_to_scan = pending;
            pending = held;
        }
        visited += 1 + count;
    }
    return visited;
}

static void free_object(machine *m, object **link) {
    object *dead = *link;
    *link = dead->older;
    m->heap_bytes -= dead->bytes;
    free(dead);
}

void dnk_tpl_collect(machine *m, object *kept) {
    size_t visited = 0;
    for (object *young = m->newest; young != kept; young = young->older) young->unreached = true;
    for (object *root = kept; root; root = root->older) visited += reach_from(root);
    for (object **link = &m->newest; *link != kept;) {
        if ((*link)->unreached) {
            free_object(m, link);
        } else {
            link = &(*link)->older;
        }
    }
    spend(m, visited * sizeof(value) / BYTES_COPIED_PER_STEP);
}

void dnk_tpl_free_heap(machine *m) {
    while (m->newest) free_object(m, &m->newest);
}
