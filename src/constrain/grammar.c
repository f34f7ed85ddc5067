#include "constrain/grammar.h"

#include <stdlib.h>

#include "constrain/compiler.h"

static bool copy_text(dnk_arena *arena, const char *text, dnk_str *out) {
    *out = dnk_str_of(text ? text : "");
    out->data = dnk_arena_string(arena, *out);
    return out->data != NULL;
}

static dnk_status compile_forms(dnk_compiler *compiler, const dnk_outline *outline, dnk_shape *shapes) {
    json_t *any_object = json_pack("{ss}", "type", "object");
    if (json_array_append_new(compiler->made, any_object) != 0) return dnk_fail_memory(compiler->err);
    for (size_t i = 0; i < outline->form_count; i++) {
        const dnk_form *form = &outline->forms[i];
        shapes[i].kind = DNK_SHAPE_FORM;
        if (!copy_text(compiler->arena, form->before, &shapes[i].before) ||
            !copy_text(compiler->arena, form->after, &shapes[i].after)) {
            return dnk_fail_memory(compiler->err);
        }
        const dnk_status status =
            dnk_compiler_run(compiler, form->schema ? form->schema : any_object, &shapes[i].value);
        DNK_TRY(dnk_annotate(compiler->err, status, "%s", form->name ? form->name : "the JSON Schema"));
    }
    return DNK_OK;
}

dnk_status dnk_grammar_init(dnk_grammar *grammar, const dnk_outline *outline, dnk_error *err) {
    *grammar = (dnk_grammar){.form_count = outline->form_count, .in_aside = outline->aside_open && outline->in_aside};
    if (outline->form_count == 0) return dnk_fail(err, DNK_INVALID_ARGUMENT, "the reply has no form to take");
    if (outline->form_count > DNK_MAX_FORMS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "a choice of %zu tools is over the limit of %d", outline->form_count,
                        DNK_MAX_FORMS);
    }
    if (outline->aside_open && !(outline->aside_close && *outline->aside_close)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "the reply's reasoning has no closing marker");
    }
    dnk_shape *forms = dnk_arena_alloc(&grammar->arena, outline->form_count, sizeof *forms);
    if (!forms || !copy_text(&grammar->arena, outline->aside_open, &grammar->aside_open) ||
        !copy_text(&grammar->arena, outline->aside_open ? outline->aside_close : NULL, &grammar->aside_close)) {
        return dnk_fail_memory(err);
    }
    grammar->forms = forms;
    dnk_compiler compiler = {.arena = &grammar->arena, .err = err, .made = json_array()};
    const dnk_status status = compile_forms(&compiler, outline, forms);
    json_decref(compiler.made);
    dnk_map_free(&compiler.known[0]);
    dnk_map_free(&compiler.known[1]);
    dnk_map_free(&compiler.automata);
    dnk_map_free(&compiler.demands);
    free(compiler.slots);
    free(compiler.literals);
    dnk_arena_free(&compiler.scratch);
    return status;
}

void dnk_grammar_free(dnk_grammar *grammar) {
    dnk_arena_free(&grammar->arena);
}
