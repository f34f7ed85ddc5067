#include "tokenizer/pattern.h"

#include "base/size.h"
#include "tokenizer/unicode.h"

/* Backtracking allowed for one match. Real patterns go over a run of characters a few times at most. */
enum { BASE_STEPS = 10000000, STEPS_PER_BYTE = 16, HEAP_KIB = 256 << 10 };

static dnk_status compile(dnk_str pattern, uint32_t options, pcre2_code **out, dnk_error *err) {
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    if (!context) return dnk_fail_memory(err);
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    int code = 0;
    PCRE2_SIZE offset = 0;
    *out = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options | PCRE2_UTF, &code, &offset, context);
    pcre2_compile_context_free(context);
    if (*out) {
        pcre2_jit_compile(*out, PCRE2_JIT_COMPLETE); /* Where there is no JIT, the interpreter finds the same. */
        return DNK_OK;
    }
    if (code == PCRE2_ERROR_HEAP_FAILED) return dnk_fail_memory(err);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    return dnk_fail(err, DNK_UNSUPPORTED, "%s", (const char *)reason);
}

dnk_status dnk_pattern_compile(dnk_str source, bool literal, pcre2_code **out, dnk_error *err) {
    *out = NULL;
    if (literal) return compile(source, PCRE2_LITERAL, out, err);
    dnk_buffer translated = {0};
    dnk_status status = dnk_pattern_translate(source, &translated, err);
    if (status == DNK_OK) status = compile(dnk_buffer_str(&translated), PCRE2_MULTILINE, out, err);
    dnk_buffer_free(&translated);
    return dnk_annotate(err, status, "the pattern '%.*s'", DNK_STR_ARG(source));
}

dnk_status dnk_searcher_init(dnk_searcher *searcher, dnk_error *err) {
    *searcher = (dnk_searcher){pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL)};
    if (!searcher->data || !searcher->context) return dnk_fail_memory(err);
    pcre2_set_heap_limit(searcher->context, HEAP_KIB);
    return DNK_OK;
}

void dnk_searcher_free(dnk_searcher *searcher) {
    pcre2_match_data_free(searcher->data);
    pcre2_match_context_free(searcher->context);
}

static int match(const dnk_search *search, size_t from, uint32_t options, dnk_searcher *searcher) {
    /* PCRE2's own UTF check would read the rest of the text at every call. */
    return pcre2_match(search->pattern, (PCRE2_SPTR)search->text.data, search->text.size, from,
                       options | PCRE2_NO_UTF_CHECK, searcher->data, searcher->context);
}

dnk_status dnk_search_next(dnk_search *search, dnk_searcher *searcher, dnk_error *err) {
    const uint64_t steps = BASE_STEPS + STEPS_PER_BYTE * (uint64_t)search->text.size;
    pcre2_set_match_limit(searcher->context, steps < UINT32_MAX ? (uint32_t)steps : UINT32_MAX);
    for (size_t from = search->end; !(search->found && search->end == search->text.size);) {
        int result = match(search, from, 0, searcher);
        /* A group repeated thousands of times outgrows the JIT's stack; the interpreter's is on the heap. */
        if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = match(search, from, PCRE2_NO_JIT, searcher);
        if (result == PCRE2_ERROR_NOMATCH) break;
        if (result == PCRE2_ERROR_NOMEMORY) return dnk_fail_memory(err);
        if (result < 0) {
            return dnk_fail(err, DNK_LIMIT_EXCEEDED,
                            "the tokenizer's pattern is over the backtracking limit on this text");
        }
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(searcher->data);
        if (!search->found || found[1] > search->end) {
            *search = (dnk_search){search->pattern, search->text, found[0], found[1], true};
            return DNK_OK;
        }
        dnk_unicode_next(search->text.data, &from); /* An empty match that touches the last one does not count. */
    }
    *search = (dnk_search){search->pattern, search->text, search->text.size, search->text.size, false};
    return DNK_OK;
}
