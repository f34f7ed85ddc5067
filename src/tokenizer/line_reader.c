/* The files that have one entry on each line: merges.txt, and tiktoken's ranks. */
#include <utf8proc.h>

#include "tokenizer/source.h"
#include "tokenizer/unicode.h"

static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

typedef struct lines {
    dnk_str rest;
    size_t number;
} lines;

/* Gives the next line that is not blank, without its LF, CRLF or CR and the spaces before that. Neither format can hold
 * such a character in a token. */
static bool next_line(lines *in, dnk_str *out) {
    while (in->rest.size > 0) {
        const char *text = in->rest.data;
        size_t size = 0;
        while (size < in->rest.size && text[size] != '\n' && text[size] != '\r') size++;
        const bool is_crlf = size + 1 < in->rest.size && text[size] == '\r' && text[size + 1] == '\n';
        const size_t taken = size + (size < in->rest.size) + is_crlf;
        in->rest = (dnk_str){text + taken, in->rest.size - taken};
        in->number++;
        while (size > 0 && (text[size - 1] == ' ' || text[size - 1] == '\t')) size--;
        *out = (dnk_str){text, size};
        if (size > 0) return true;
    }
    return false;
}

static size_t count_lines(dnk_str text) {
    lines in = {text, 0};
    size_t count = 0;
    for (dnk_str line; next_line(&in, &line);) count++;
    return count;
}

dnk_status dnk_source_read_merges(dnk_str text, dnk_tokenizer_source *source, dnk_error *err) {
    const size_t count = count_lines(text);
    DNK_TRY(dnk_source_check_count("merges", count, DNK_MAX_MERGES, err));
    if (dnk_unicode_check(text, err) != DNK_OK) return DNK_INVALID_MODEL;
    source->merges = dnk_arena_alloc(&source->arena, count, sizeof *source->merges);
    if (!source->merges) return dnk_fail_memory(err);
    lines in = {text, 0};
    for (dnk_str line; next_line(&in, &line);) {
        if (line.size >= 8 && memcmp(line.data, "#version", 8) == 0) continue;
        if (dnk_source_split_merge(line, &source->merges[source->merge_count++])) continue;
        return dnk_fail(err, DNK_INVALID_MODEL, "line %zu is not two tokens with one space between", in.number);
    }
    return DNK_OK;
}

static bool read_rank(dnk_str digits, uint32_t *out) {
    *out = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9') return false;
        *out = *out * 10 + (uint32_t)(digits.data[i] - '0');
    }
    return digits.size > 0 && digits.size < 10;
}

/* Writes the byte-level spelling of the bytes, which takes less than twice the size of their Base64, or with a NULL
 * `out` only measures it. 0 if that is not Base64. */
static size_t spell_base64(dnk_str text, char *out) {
    if (text.size % 4 != 0) return 0;
    while (text.size > 0 && text.data[text.size - 1] == '=') text.size--;
    uint32_t bits = 0, bit_count = 0;
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = text.data[i] ? strchr(base64_digits, text.data[i]) : NULL;
        if (!digit) return 0;
        bits = bits << 6 | (uint32_t)(digit - base64_digits);
        bit_count += 6;
        if (bit_count < 8) continue;
        bit_count -= 8;
        uint8_t unwanted[4];
        const int32_t character = dnk_character_of_byte((uint8_t)(bits >> bit_count));
        size += (size_t)utf8proc_encode_char(character, out ? (uint8_t *)out + size : unwanted);
    }
    return size;
}

static bool read_ranked(dnk_str line, char *spelling, dnk_source_token *out) {
    dnk_source_merge halves;
    if (!dnk_source_split_merge(line, &halves) || !read_rank(halves.right, &out->id)) return false;
    out->spelling = (dnk_str){spelling, spell_base64(halves.left, spelling)};
    out->flags = DNK_TOKEN_SCORED;
    out->score = -(float)out->id;
    return out->spelling.size > 0;
}

bool dnk_is_tiktoken(dnk_str text) {
    dnk_str line;
    return next_line(&(lines){text, 0}, &line) && read_ranked(line, NULL, &(dnk_source_token){0});
}

dnk_status dnk_source_read_tiktoken(dnk_str text, dnk_tokenizer_source *source, dnk_error *err) {
    const size_t count = count_lines(text);
    DNK_TRY(dnk_source_check_count("tokens", count, DNK_MAX_TOKENS, err));
    source->tokens = dnk_arena_alloc(&source->arena, count, sizeof *source->tokens);
    char *spellings = dnk_arena_alloc(&source->arena, text.size, 2);
    if (!source->tokens || !spellings) return dnk_fail_memory(err);
    source->scored = true;
    lines in = {text, 0};
    for (dnk_str line; next_line(&in, &line);) {
        dnk_source_token *token = &source->tokens[source->token_count++];
        if (!read_ranked(line, spellings, token)) {
            return dnk_fail(err, DNK_INVALID_MODEL, "line %zu is not a token in Base64 and its rank", in.number);
        }
        spellings += token->spelling.size;
    }
    return DNK_OK;
}
