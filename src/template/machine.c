#include "template/machine.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

#include "template/text.h"

static void run_guarded(machine *m, void (*job)(machine *m, void *context), void *context) {
    if (setjmp(m->exit) == 0) job(m, context);
}

static bool hand_over(dnk_buffer *text, dnk_buffer *out) {
    if (out->data || out->failed) return dnk_buffer_append(out, text->data, text->size);
    *out = *text;
    *text = (dnk_buffer){0};
    return dnk_buffer_append(out, "", 0);
}

dnk_status dnk_tpl_run(dnk_str source, void (*job)(machine *m, void *context), void *context, dnk_buffer *out,
                       dnk_error *err) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return dnk_fail_memory(err);
    locale_t host = uselocale(plain);
    machine m = {.source = source, .err = err, .stack_start = (uintptr_t)__builtin_frame_address(0)};
    run_guarded(&m, job, context);
    if (m.status == DNK_OK && out && !hand_over(&m.text, out)) m.status = dnk_fail_memory(err);
    dnk_tpl_free_heap(&m);
    dnk_buffer_free(&m.text);
    uselocale(host);
    freelocale(plain);
    return m.status;
}

void dnk_tpl_stop(machine *m, dnk_status status) {
    m->status = status;
    longjmp(m->exit, 1);
}

static _Noreturn void stop_with_position(machine *m, dnk_status status) {
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < m->at; i++) {
        const char byte = m->source.data[i];
        line += byte == '\n';
        column = byte == '\n' ? 1 : column + starts_character(byte);
    }
    dnk_error_prefix(m->err, "line %zu, column %zu", line, column);
    dnk_tpl_stop(m, status);
}

void dnk_tpl_fail(machine *m, const char *format, ...) {
    char message[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dnk_error_set(m->err, "%s", message);
    stop_with_position(m, DNK_TEMPLATE_ERROR);
}

void dnk_tpl_exceed(machine *m, const char *what, int limit, const char *unit) {
    dnk_error_set(m->err, "%s exceeds the template limit of %d%s", what, limit, unit);
    stop_with_position(m, DNK_LIMIT_EXCEEDED);
}

void dnk_tpl_fail_memory(machine *m) {
    dnk_tpl_stop(m, dnk_fail_memory(m->err));
}

void dnk_tpl_descend(machine *m) {
    spend(m, STEPS_PER_NODE);
    if (m->stack_start - (uintptr_t)__builtin_frame_address(0) > MAX_STACK_BYTES) {
        dnk_tpl_exceed(m, "the stack for nested calls and values", MAX_STACK_BYTES >> 10, " KiB");
    }
}

static _Noreturn void exceed_output(machine *m) {
    dnk_tpl_exceed(m, "the output", MAX_OUTPUT_BYTES >> 20, " MiB");
}

void dnk_tpl_write(machine *m, dnk_str text) {
    if (text.size > MAX_OUTPUT_BYTES - m->text.size) exceed_output(m);
    spend(m, text.size / BYTES_SEARCHED_PER_STEP);
    if (!dnk_buffer_append(&m->text, text.data, text.size)) dnk_tpl_fail_memory(m);
}

void dnk_tpl_write_code(machine *m, int32_t code) {
    utf8proc_uint8_t bytes[4];
    dnk_tpl_write(m, (dnk_str){(const char *)bytes, (size_t)utf8proc_encode_char(code, bytes)});
}

void dnk_tpl_write_repeated(machine *m, dnk_str text, int64_t times) {
    if (times <= 0 || text.size == 0) return;
    if ((uint64_t)times > MAX_OUTPUT_BYTES / text.size) exceed_output(m);
    spend(m, (size_t)times / BYTES_DECODED_PER_STEP);
    for (int64_t i = 0; i < times; i++) dnk_tpl_write(m, text);
}

void dnk_tpl_printf(machine *m, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    spend(m, 8);
    put(m, text);
}
