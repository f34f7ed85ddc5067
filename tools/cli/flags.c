#include "cli/flags.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

static bool has_row(const dnk_cli_flags *flags, const char *name) {
    for (size_t i = 0; i < flags->count; i++) {
        if (strcmp(flags->rows[i].name, name) == 0) return true;
    }
    return false;
}

static void append_rows(const dnk_cli_flag *table, size_t base, dnk_cli_flags *out) {
    for (const dnk_cli_flag *row = table; row->name || row->group; row++) {
        if (row->group) {
            append_rows(row->group, base + row->offset, out);
            continue;
        }
        if (has_row(out, row->name)) continue;
        assert(out->count < DNK_CLI_MAX_FLAGS);
        out->rows[out->count] = *row;
        out->rows[out->count++].offset += base;
    }
}

void dnk_cli_flags_expand(const dnk_cli_flag *table, dnk_cli_flags *out) {
    out->count = 0;
    append_rows(table, 0, out);
}

static bool spells(const char *name, const char *text, size_t size) {
    return name && strlen(name) == size && memcmp(name, text, size) == 0;
}

static bool is_choice(const char *choices, const char *value) {
    for (const char *choice = choices;; choice++) {
        const size_t size = strcspn(choice, "|");
        if (spells(value, choice, size)) return true;
        choice += size;
        if (!*choice) return false;
    }
}

/* Digits only: strtoull alone would take signs, spaces and a tail of anything. */
static dnk_status parse_whole(const dnk_cli_flag *flag, const char *text, uint64_t min, uint64_t max, uint64_t *out,
                              dnk_error *err) {
    errno = 0;
    *out = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || errno || *out < min || *out > max) {
        return dnk_cli_fail_call(err, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag->name,
                                 min, max, text);
    }
    return DNK_OK;
}

/* Decimal only: strtod alone would take "nan", "inf" and hexadecimal. */
static dnk_status parse_real(const dnk_cli_flag *flag, const char *text, float *out, dnk_error *err) {
    char *end = NULL;
    const double value = strtod(text, &end);
    if (*end || text[strspn(text, "0123456789.eE+-")] || value < flag->min || value > flag->max) {
        return dnk_cli_fail_call(err, "%s takes a number from %g to %g, written like 0.5, not '%s'", flag->name,
                                 flag->min, flag->max, text);
    }
    *out = (float)value;
    return DNK_OK;
}

/* A unit is required, since a bare 4 or 4000 would hardly mean bytes. */
static dnk_status parse_bytes(const dnk_cli_flag *flag, const char *text, uint64_t *out, dnk_error *err) {
    static const struct {
        const char *names;
        double bytes;
    } units[] = {{"B", 1},        {"K|KB", 1e3},   {"M|MB", 1e6},  {"G|GB", 1e9},
                 {"KIB", 0x1p10}, {"MIB", 0x1p20}, {"GIB", 0x1p30}};
    char *end = NULL;
    const double number = strtod(text, &end);
    const char *rest = end + (*end == ' ');
    char unit[5] = "";
    for (size_t i = 0; rest[i] && i < sizeof unit - 1; i++) unit[i] = (char)toupper((unsigned char)rest[i]);
    for (size_t i = 0; i < sizeof units / sizeof *units && end == text + strspn(text, "0123456789."); i++) {
        const double bytes = number * units[i].bytes + 0.5;
        if (!is_choice(units[i].names, unit) || bytes < 1 || bytes > 1e18) continue;
        *out = (uint64_t)bytes;
        return DNK_OK;
    }
    return dnk_cli_fail_call(err, "%s takes a size with its unit, such as 800MB, 1.5GB or 2GiB, not '%s'", flag->name,
                             text);
}

static dnk_status append_item(const dnk_cli_flag *flag, const char *text, dnk_cli_list *list, dnk_error *err) {
    if (list->count == (size_t)flag->max) {
        return dnk_cli_fail_call(err, "%s may be given at most %d times", flag->name, (int)flag->max);
    }
    list->items[list->count++] = text;
    return DNK_OK;
}

static dnk_status store(const dnk_cli_flag *flag, const char *text, void *settings, dnk_error *err) {
    if (!*text && flag->type != DNK_CLI_PROSE) return dnk_cli_fail_call(err, "%s cannot be empty", flag->name);
    if (flag->choices && !is_choice(flag->choices, text)) {
        return dnk_cli_fail_call(err, "%s takes %s, not '%s'", flag->name, flag->choices, text);
    }
    if (flag->check) DNK_CLI_TRY(flag->check(text, err));

    void *field = (char *)settings + flag->offset;
    uint64_t whole = 0;
    switch (flag->type) {
    case DNK_CLI_LIST: return append_item(flag, text, field, err);
    case DNK_CLI_BYTES: return parse_bytes(flag, text, field, err);
    case DNK_CLI_REAL: return parse_real(flag, text, field, err);
    case DNK_CLI_COUNT:
        DNK_CLI_TRY(parse_whole(flag, text, (uint64_t)flag->min, (uint64_t)flag->max, &whole, err));
        *(uint32_t *)field = (uint32_t)whole;
        return DNK_OK;
    case DNK_CLI_SEED:
        DNK_CLI_TRY(parse_whole(flag, text, 0, UINT64_MAX, &whole, err));
        *(dnk_cli_seed *)field = (dnk_cli_seed){.given = true, .value = whole};
        return DNK_OK;
    default: *(const char **)field = text; return DNK_OK;
    }
}

typedef struct parser {
    const dnk_cli_flags *flags;
    char *const *next;
    void *settings;
    bool given[DNK_CLI_MAX_FLAGS];
} parser;

/* A prompt such as "- eggs" or "-3 plus 5?" is no flag, since no flag's name holds a space. */
bool dnk_cli_looks_like_flag(const char *word) {
    const char after_name = word[strcspn(word, "= \n")];
    return word[0] == '-' && word[1] && (after_name == '\0' || after_name == '=');
}

const dnk_cli_flag *dnk_cli_flags_find(const dnk_cli_flags *flags, const char *word) {
    const size_t size = strcspn(word, "=");
    for (size_t i = 0; i < flags->count; i++) {
        const dnk_cli_flag *flag = &flags->rows[i];
        if (spells(flag->name, word, size) || spells(flag->alias, word, size)) return flag;
    }
    return NULL;
}

static dnk_status take_flag(parser *state, const char *word, dnk_error *err) {
    const size_t size = strcspn(word, "=");
    const dnk_cli_flag *flag = dnk_cli_flags_find(state->flags, word);
    if (!flag) return dnk_cli_fail_call(err, "unknown flag %.*s", (int)size, word);
    state->given[flag - state->flags->rows] = true;
    if (flag->type == DNK_CLI_SWITCH) {
        if (word[size]) return dnk_cli_fail_call(err, "%s takes no value", flag->name);
        *(bool *)((char *)state->settings + flag->offset) = true;
        return DNK_OK;
    }
    if (word[size]) return store(flag, word + size + 1, state->settings, err);
    if (!*state->next) return dnk_cli_fail_call(err, "%s needs a value", word);
    return store(flag, *state->next++, state->settings, err);
}

static dnk_status take_operand(parser *state, const char *word, dnk_error *err) {
    for (size_t i = 0; i < state->flags->count; i++) {
        if (!dnk_cli_flag_is_operand(&state->flags->rows[i]) || state->given[i]) continue;
        state->given[i] = true;
        return store(&state->flags->rows[i], word, state->settings, err);
    }
    return dnk_cli_fail_call(err, "unexpected argument '%s'; text with spaces needs quotes", word);
}

static dnk_status fill_the_rest(const parser *state, dnk_error *err) {
    for (size_t i = 0; i < state->flags->count; i++) {
        const dnk_cli_flag *flag = &state->flags->rows[i];
        if (state->given[i]) continue;
        if (flag->required) return dnk_cli_fail_call(err, "%s is missing", flag->name);
        if (flag->fallback) DNK_CLI_TRY(store(flag, flag->fallback, state->settings, err));
    }
    return DNK_OK;
}

dnk_status dnk_cli_flags_parse(const dnk_cli_flags *flags, char *const *words, void *settings, bool *out_help,
                               dnk_error *err) {
    parser state = {.flags = flags, .next = words, .settings = settings};
    bool only_operands = false;
    *out_help = false;
    while (*state.next) {
        const char *word = *state.next++;
        if (only_operands || !dnk_cli_looks_like_flag(word)) {
            DNK_CLI_TRY(take_operand(&state, word, err));
        } else if (strcmp(word, "--") == 0) {
            only_operands = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            *out_help = true;
            return DNK_OK;
        } else {
            DNK_CLI_TRY(take_flag(&state, word, err));
        }
    }
    return fill_the_rest(&state, err);
}
