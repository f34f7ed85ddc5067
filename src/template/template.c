#include "template/template.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "template/evaluate.h"

struct dnk_template {
    dnk_arena arena;
    dnk_str source;
    node *root;
};

typedef struct rendering {
    const node *root;
    const json_t *variables;
} rendering;

/* Jinja turns every line ending into a line feed, and drops one from the end. `copy` is as large as `source`. */
static dnk_str normalize_newlines(dnk_str source, char *copy) {
    size_t size = 0;
    for (size_t i = 0; i < source.size; i++) {
        if (source.data[i] == '\r') {
            copy[size++] = '\n';
        } else if (source.data[i] != '\n' || i == 0 || source.data[i - 1] != '\r') {
            copy[size++] = source.data[i];
        }
    }
    return (dnk_str){copy, size - (size > 0 && copy[size - 1] == '\n')};
}

static void compile(machine *m, void *context) {
    dnk_template *compiled = context;
    while (m->at < m->source.size) {
        utf8proc_int32_t code = 0;
        const utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)m->source.data + m->at,
                                                       (utf8proc_ssize_t)(m->source.size - m->at), &code);
        if (size <= 0) dnk_tpl_fail(m, "the template is not valid UTF-8");
        m->at += (size_t)size;
    }
    compiled->root = dnk_tpl_parse(m, &compiled->arena);
    dnk_tpl_analyze(m, &compiled->arena, compiled->root);
}

dnk_status dnk_template_compile(dnk_str source, dnk_template **out, dnk_error *err) {
    *out = NULL;
    if (source.size > MAX_SOURCE_BYTES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the source, of %zu bytes, exceeds the template limit of %d MiB",
                        source.size, MAX_SOURCE_BYTES >> 20);
    }
    dnk_template *compiled = calloc(1, sizeof *compiled);
    char *copy = compiled ? dnk_arena_alloc(&compiled->arena, source.size, 1) : NULL;
    if (copy) compiled->source = normalize_newlines(source, copy);
    const dnk_status status = copy ? dnk_tpl_run(compiled->source, compile, compiled, NULL, err) : dnk_fail_memory(err);
    if (status == DNK_OK) {
        *out = compiled;
    } else {
        dnk_template_destroy(compiled);
    }
    return status;
}

void dnk_template_destroy(dnk_template *compiled) {
    if (!compiled) return;
    dnk_arena_free(&compiled->arena);
    free(compiled);
}

static void render(machine *m, void *context) {
    const rendering *job = context;
    object *given = dnk_tpl_scope(m, NULL, NULL);
    given->values[SCOPE_NAMES] = dnk_tpl_from_json(m, job->variables);
    dnk_tpl_execute(m, dnk_tpl_scope(m, given, job->root), job->root->left);
}

dnk_status dnk_template_render(const dnk_template *compiled, const json_t *variables, dnk_buffer *out, dnk_error *err) {
    if (!json_is_object(variables)) {
        return dnk_fail(err, DNK_INVALID_ARGUMENT, "a template's variables must be an object");
    }
    return dnk_tpl_run(compiled->source, render, &(rendering){compiled->root, variables}, out, err);
}
