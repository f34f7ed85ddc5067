#include "tokenizer/step.h"

#include "tokenizer/unicode.h"

dnk_status dnk_steps_compile(dnk_text_step *steps, size_t count, dnk_error *err) {
    for (dnk_text_step *step = steps; step < steps + count; step++) {
        if (step->kind != DNK_STEP_SPLIT && step->kind != DNK_STEP_REPLACE) continue;
        DNK_TRY(dnk_pattern_compile(step->pattern, step->options & DNK_STEP_LITERAL, &step->compiled, err));
    }
    return DNK_OK;
}

void dnk_steps_release(dnk_text_step *steps, size_t count) {
    for (size_t i = 0; i < count; i++) {
        pcre2_code_free(steps[i].compiled);
        steps[i].compiled = NULL;
    }
}

static dnk_status replace(const dnk_text_step *step, dnk_fragment *fragment, size_t room, dnk_buffer *out,
                          dnk_searcher *searcher, dnk_error *err) {
    dnk_search search = {.pattern = step->compiled, .text = fragment->text};
    do {
        const size_t kept = search.end;
        DNK_TRY(dnk_search_next(&search, searcher, err));
        dnk_buffer_append(out, search.text.data + kept, search.start - kept);
        if (!search.found) break;
        dnk_buffer_append(out, step->content.data, step->content.size);
        if (search.start == 0 && search.end > 0) {
            /* A replacement stands where the last character of its match stood. */
            size_t last = search.end;
            dnk_unicode_previous(search.text.data, &last);
            if (last > 0 || step->content.size == 0) fragment->first = false;
        }
    } while (out->size <= room);
    return DNK_OK;
}

static bool needs_prefix(const dnk_text_step *step, const dnk_fragment *fragment) {
    if ((step->options & DNK_STEP_IF_FIRST) && !fragment->first) return false;
    return !(step->options & DNK_STEP_IF_ABSENT) || fragment->text.size < step->content.size ||
           memcmp(fragment->text.data, step->content.data, step->content.size) != 0;
}

static void spell_bytes(dnk_str text, dnk_buffer *out) {
    if (!dnk_buffer_reserve(out, 2 * text.size)) return;
    for (size_t i = 0; i < text.size; i++) {
        const int32_t character = dnk_character_of_byte((uint8_t)text.data[i]);
        if (character >= 0x80) out->data[out->size++] = (char)(0xC0 | character >> 6);
        out->data[out->size++] = (char)(character >= 0x80 ? 0x80 | (character & 0x3F) : character);
    }
    out->data[out->size] = '\0';
}

dnk_status dnk_refuse_growth(dnk_error *err) {
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the tokenizer's rules grow this text past the growth limit");
}

dnk_status dnk_text_step_rewrite(const dnk_text_step *step, dnk_fragment *fragment, size_t room, dnk_buffer *scratch,
                                 dnk_searcher *searcher, dnk_error *err) {
    const dnk_str text = fragment->text;
    if (text.size == 0 || (step->kind == DNK_STEP_PREPEND && !needs_prefix(step, fragment))) return DNK_OK;
    scratch->size = 0;
    switch (step->kind) {
    case DNK_STEP_REPLACE: DNK_TRY(replace(step, fragment, room, scratch, searcher, err)); break;
    case DNK_STEP_PREPEND:
        dnk_buffer_append(scratch, step->content.data, step->content.size);
        dnk_buffer_append(scratch, text.data, text.size);
        break;
    case DNK_STEP_NORMALIZE:
        dnk_unicode_normalize(text, step->options & DNK_STEP_COMPATIBILITY, step->options & DNK_STEP_COMPOSE, scratch);
        break;
    case DNK_STEP_LOWERCASE: dnk_unicode_lowercase(text, scratch); break;
    case DNK_STEP_SPELL_BYTES: spell_bytes(text, scratch); break;
    default: return DNK_OK;
    }
    if (scratch->failed) return dnk_fail_memory(err);
    if (scratch->size > room) return dnk_refuse_growth(err);
    fragment->text = dnk_buffer_str(scratch);
    return DNK_OK;
}
