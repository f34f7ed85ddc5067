/* The state of one compilation or rendering: its budgets, its memory and its way out.
 *
 * The machine owns all that is allocated while it runs, so a failure has nothing to release on its way up. It jumps
 * straight back to dnk_tpl_run, and functions in this folder return their results instead of a status. */
#ifndef DNK_TEMPLATE_MACHINE_H
#define DNK_TEMPLATE_MACHINE_H

#include <setjmp.h>

#include "base/buffer.h"
#include "base/fuzzing.h"
#include "base/size.h"

enum {
    MAX_SOURCE_BYTES = 1 << 20,
    MAX_BLOCK_NESTING = 64,
    MAX_TREE_DEPTH = 256,
    MAX_MACRO_DEPTH = 128,
    MAX_STEPS = DNK_OR_FUZZING(50000000, 100000),
    MAX_OUTPUT_BYTES = 64 << 20,
    MAX_HEAP_BYTES = 256 << 20,
    MAX_STACK_BYTES = 512 << 10,
    MAX_RANGE = 100000, /* The limit of Jinja's sandbox. */
};

/* A step is about 15 ns of any kind of work, so that a runaway template ends within a second. */
enum { STEPS_PER_NODE = 3, STEPS_PER_ITEM = 3, STEPS_PER_OBJECT = 6 };
enum { BYTES_DECODED_PER_STEP = 2, BYTES_SEARCHED_PER_STEP = 32, BYTES_COPIED_PER_STEP = 256 };

typedef struct object object;

typedef struct machine {
    dnk_str source;
    size_t at; /* The offset in `source` that an error will name. */
    /* The output. Strings under construction pile up behind it, until dnk_tpl_take removes them. */
    dnk_buffer text;
    object *newest;
    size_t heap_bytes;
    uint64_t steps;
    int macro_depth;
    uintptr_t stack_start;
    dnk_status status;
    dnk_error *err;
    jmp_buf exit;
} machine;

/* Runs `job` in the C locale, and on success appends the text it wrote to `out`, unless that is NULL. */
dnk_status dnk_tpl_run(dnk_str source, void (*job)(machine *m, void *context), void *context, dnk_buffer *out,
                       dnk_error *err);

/* The first two put the line and column before the message. dnk_tpl_stop leaves the message as it is. */
_Noreturn void dnk_tpl_fail(machine *m, const char *format, ...) DNK_PRINTF(2);
_Noreturn void dnk_tpl_exceed(machine *m, const char *what, int limit, const char *unit);
_Noreturn void dnk_tpl_stop(machine *m, dnk_status status);
_Noreturn void dnk_tpl_fail_memory(machine *m);

static inline void spend(machine *m, size_t steps) {
    m->steps += steps;
    if (m->steps > MAX_STEPS) dnk_tpl_exceed(m, "the work", MAX_STEPS, " steps");
}

/* Every recursive function calls this, which pays for a node and checks how much stack is in use. */
void dnk_tpl_descend(machine *m);

/* `text` must not lie in m->text. */
void dnk_tpl_write(machine *m, dnk_str text);
void dnk_tpl_write_code(machine *m, int32_t code);
void dnk_tpl_write_repeated(machine *m, dnk_str text, int64_t times);
void dnk_tpl_printf(machine *m, const char *format, ...) DNK_PRINTF(2); /* For under 512 bytes. */

static inline void put(machine *m, const char *literal) {
    dnk_tpl_write(m, dnk_str_of(literal));
}

#endif
