/* A stable merge sort. qsort is not stable, and a comparison may fail and leave it by a jump. */
#include "template/builtin.h"

typedef struct sorting {
    const value *keys;
    operator_kind before;
} sorting;

/* Merges the two sorted halves of from[start, end) into the same place in `to`. */
static void merge(machine *m, sorting by, const uint32_t *from, uint32_t *to, size_t start, size_t middle, size_t end) {
    for (size_t out = start, left = start, right = middle; out < end; out++) {
        const bool take_right =
            left == middle || (right < end && dnk_tpl_compare(m, by.before, by.keys[from[right]], by.keys[from[left]]));
        to[out] = from[take_right ? right++ : left++];
    }
}

value dnk_tpl_sort(machine *m, value items, value keys, bool reverse) {
    const size_t count = items.count;
    const sorting by = {keys.items, reverse ? OP_GREATER : OP_LESS};
    uint32_t *order = (uint32_t *)dnk_tpl_allocate(m, 0, 2 * count * sizeof *order)->values;
    uint32_t *spare = order + count;
    for (size_t i = 0; i < count; i++) order[i] = (uint32_t)i;
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t start = 0; start < count; start += 2 * run) {
            merge(m, by, order, spare, start, dnk_min(start + run, count), dnk_min(start + 2 * run, count));
        }
        uint32_t *merged = spare;
        spare = order;
        order = merged;
    }
    value sorted = of_kind(V_LIST);
    for (size_t i = 0; i < count; i++) dnk_tpl_append(m, &sorted, items.items[order[i]]);
    return sorted;
}
