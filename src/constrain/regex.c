/* Each part of a pattern is built after a `tail`: a step whose `next` is still open. A counted repeat reads its part
 * again for each copy. */
#include "constrain/regex.h"

#include <stdlib.h>

#include "constrain/regex_parser.h"

enum { MAX_GROUP_DEPTH = 64, MAX_PATTERN_BYTES = 4096, ENDLESS = INT32_MAX };

static dnk_status read_choice(dnk_regex_parser *parser, uint32_t *tail);

/* Adds a step after *tail, unless that is 0, and makes it the tail. */
static dnk_status append(dnk_regex_parser *parser, dnk_regex_op op, uint32_t *tail) {
    dnk_regex *regex = parser->regex;
    if (regex->step_count == DNK_MAX_REGEX_STEPS) {
        return dnk_fail(parser->err, DNK_LIMIT_EXCEEDED,
                        "with its repeats written out, it is over the limit of %d steps", DNK_MAX_REGEX_STEPS);
    }
    if (!DNK_RESERVE(regex->steps, regex->step_capacity, regex->step_count + 1)) return dnk_fail_memory(parser->err);
    if (*tail) regex->steps[*tail].next = (uint32_t)regex->step_count;
    *tail = (uint32_t)regex->step_count++;
    regex->steps[*tail] = (dnk_regex_step){.op = op};
    return DNK_OK;
}

/* A step that reads the ranges from `first` on. */
static dnk_status append_read(dnk_regex_parser *parser, size_t first, uint32_t *tail) {
    DNK_TRY(append(parser, DNK_REGEX_READ, tail));
    parser->regex->steps[*tail].first_range = (uint32_t)first;
    parser->regex->steps[*tail].range_count = (uint32_t)(parser->regex->range_count - first);
    return DNK_OK;
}

/* Any number of characters of a range. */
static dnk_status append_run(dnk_regex_parser *parser, uint32_t first, uint32_t last, uint32_t *tail) {
    uint32_t read = 0;
    DNK_TRY(dnk_regex_add_range(parser, first, last));
    DNK_TRY(append_read(parser, parser->regex->range_count - 1, &read));
    DNK_TRY(append(parser, DNK_REGEX_FORK, tail));
    parser->regex->steps[*tail].other = read;
    parser->regex->steps[read].next = *tail;
    return DNK_OK;
}

static bool is_next(const dnk_regex_parser *parser, const char *any_of) {
    return parser->at < parser->text.size && parser->text.data[parser->at] &&
           strchr(any_of, parser->text.data[parser->at]);
}

/* Any other { is a literal. */
static bool is_count_next(dnk_regex_parser parser) {
    return dnk_regex_take(&parser, "{") && is_next(&parser, "0123456789");
}

static dnk_status read_group_rest(dnk_regex_parser *parser, uint32_t *tail) {
    if (++parser->depth > MAX_GROUP_DEPTH) {
        return dnk_fail(parser->err, DNK_LIMIT_EXCEEDED, "its groups nest past the limit of %d", MAX_GROUP_DEPTH);
    }
    DNK_TRY(read_choice(parser, tail));
    parser->depth--;
    return dnk_regex_take(parser, ")") ? DNK_OK : dnk_fail(parser->err, DNK_INVALID_ARGUMENT, "a group is not closed");
}

static dnk_status read_group(dnk_regex_parser *parser, uint32_t *tail) {
    if (dnk_regex_take(parser, "?") && !dnk_regex_take(parser, ":")) {
        if (!(dnk_regex_take(parser, "<") || dnk_regex_take(parser, "P<")) || is_next(parser, "=!")) {
            return dnk_fail(parser->err, DNK_UNSUPPORTED,
                            "flags and lookaround are not supported, except lookahead straight after a leading ^");
        }
        while (parser->at < parser->text.size && !dnk_regex_take(parser, ">")) parser->at++;
    }
    return read_group_rest(parser, tail);
}

static dnk_status read_atom(dnk_regex_parser *parser, uint32_t *tail) {
    if (dnk_regex_take(parser, "(")) return read_group(parser, tail);
    if (dnk_regex_take(parser, "^")) return append(parser, DNK_REGEX_START, tail);
    if (dnk_regex_take(parser, "$")) {
        if (parser->wide) DNK_TRY(append_run(parser, '\n', '\n', tail)); /* Some dialects pass over a last one. */
        return append(parser, DNK_REGEX_END, tail);
    }
    if (is_next(parser, "*+?") || is_count_next(*parser)) {
        return dnk_fail(parser->err, DNK_INVALID_ARGUMENT, "a repeat has nothing to repeat");
    }
    const size_t first = parser->regex->range_count;
    DNK_TRY(dnk_regex_read_set(parser));
    return append_read(parser, first, tail);
}

static bool read_count(dnk_regex_parser *parser, size_t *out) {
    if (!is_next(parser, "0123456789")) return false;
    for (*out = 0; is_next(parser, "0123456789"); parser->at++) {
        if (*out <= DNK_MAX_REGEX_STEPS) *out = *out * 10 + (size_t)(parser->text.data[parser->at] - '0');
    }
    return true;
}

static dnk_status read_repeat(dnk_regex_parser *parser, size_t *least, size_t *most) {
    *least = *most = 1;
    if (is_next(parser, "*+?")) {
        *least = is_next(parser, "+");
        *most = is_next(parser, "?") ? 1 : ENDLESS;
        parser->at++;
    } else if (dnk_regex_take(parser, "{")) {
        const bool counted = read_count(parser, least);
        *most = *least;
        if (dnk_regex_take(parser, ",") && !read_count(parser, most)) *most = ENDLESS;
        if (!counted || !dnk_regex_take(parser, "}") || *most < *least) {
            return dnk_fail(parser->err, DNK_INVALID_ARGUMENT, "a { starts none of {n}, {n,} and {n,m}");
        }
    } else {
        return DNK_OK;
    }
    dnk_regex_take(parser, "?"); /* A lazy repeat matches the same texts. */
    return DNK_OK;
}

static dnk_status read_repeated(dnk_regex_parser *parser, uint32_t *tail) {
    dnk_regex *regex = parser->regex;
    const size_t start = parser->at;
    DNK_TRY(append(parser, DNK_REGEX_FORK, tail));
    uint32_t head = *tail;
    DNK_TRY(read_atom(parser, tail));
    size_t least = 0;
    size_t most = 0;
    DNK_TRY(read_repeat(parser, &least, &most));
    if (least == 1 && most == 1) return DNK_OK;
    const size_t end = parser->at;
    uint32_t out = 0;
    DNK_TRY(append(parser, DNK_REGEX_FORK, &out));
    if (least == 0) regex->steps[head].other = out;
    if (most == 0) regex->steps[head].next = 0;
    for (size_t copy = 1; copy < (most == ENDLESS ? least : most); copy++) {
        DNK_TRY(append(parser, DNK_REGEX_FORK, tail));
        head = *tail;
        if (copy >= least) regex->steps[head].other = out;
        parser->at = start;
        regex->reread += end - start;
        DNK_TRY(read_atom(parser, tail));
    }
    if (most == ENDLESS) regex->steps[out].other = head;
    regex->steps[*tail].next = out;
    *tail = out;
    parser->at = end;
    return DNK_OK;
}

static dnk_status read_sequence(dnk_regex_parser *parser, uint32_t *tail) {
    while (parser->at < parser->text.size && !is_next(parser, "|)")) DNK_TRY(read_repeated(parser, tail));
    return DNK_OK;
}

static dnk_status read_choice(dnk_regex_parser *parser, uint32_t *tail) {
    DNK_TRY(append(parser, DNK_REGEX_FORK, tail));
    uint32_t fork = *tail;
    DNK_TRY(read_sequence(parser, tail));
    if (!is_next(parser, "|")) return DNK_OK;
    DNK_TRY(append(parser, DNK_REGEX_FORK, tail));
    while (dnk_regex_take(parser, "|")) {
        uint32_t branch = 0;
        DNK_TRY(append(parser, DNK_REGEX_FORK, &branch));
        parser->regex->steps[fork].other = branch;
        fork = branch;
        DNK_TRY(read_sequence(parser, &branch));
        parser->regex->steps[branch].next = *tail;
    }
    return DNK_OK;
}

/* Lets any text follow `tail`, and ends there in a goal. */
static dnk_status add_goal(dnk_regex_parser *parser, uint32_t entry, uint32_t tail, bool wanted) {
    dnk_regex *regex = parser->regex;
    if (regex->goal_count == DNK_MAX_REGEX_GOALS) {
        return dnk_fail(parser->err, DNK_LIMIT_EXCEEDED, "a string is over the limit of %d patterns and lookaheads",
                        DNK_MAX_REGEX_GOALS);
    }
    DNK_TRY(append_run(parser, 0, DNK_CHARACTERS_END - 1, &tail));
    DNK_TRY(append(parser, DNK_REGEX_GOAL, &tail));
    regex->steps[tail].other = (uint32_t)regex->goal_count;
    regex->wanted |= (uint32_t)wanted << regex->goal_count;
    regex->entries[regex->goal_count++] = entry;
    return DNK_OK;
}

/* A lookahead at the start is one more pattern that the text must match, or must not. */
static dnk_status read_lookaheads(dnk_regex_parser *parser) {
    for (;;) {
        const bool wanted = dnk_regex_take(parser, "(?=");
        if (!wanted && !dnk_regex_take(parser, "(?!")) return DNK_OK;
        uint32_t entry = 0;
        DNK_TRY(append(parser, DNK_REGEX_FORK, &entry));
        uint32_t tail = entry;
        parser->wide = !wanted;
        DNK_TRY(read_group_rest(parser, &tail));
        parser->wide = false;
        DNK_TRY(add_goal(parser, entry, tail, wanted));
    }
}

dnk_status dnk_regex_add(dnk_regex *regex, dnk_str pattern, dnk_error *err) {
    if (pattern.size > MAX_PATTERN_BYTES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "it is over the limit of %d bytes", MAX_PATTERN_BYTES);
    }
    dnk_regex_parser parser = {.regex = regex, .text = pattern, .err = err};
    uint32_t entry = 0;
    if (regex->step_count == 0) DNK_TRY(append(&parser, DNK_REGEX_FORK, &entry));
    DNK_TRY(append(&parser, DNK_REGEX_FORK, &entry));
    uint32_t tail = entry;
    if (dnk_regex_take(&parser, "^")) DNK_TRY(read_lookaheads(&parser));
    if (parser.at > 1) {
        DNK_TRY(read_sequence(&parser, &tail));
        if (is_next(&parser, "|")) return dnk_fail(err, DNK_UNSUPPORTED, "after a lookahead, | must be inside a group");
    } else {
        parser.at = 0;
        DNK_TRY(append_run(&parser, 0, DNK_CHARACTERS_END - 1, &tail));
        DNK_TRY(read_choice(&parser, &tail));
    }
    if (parser.at < pattern.size) return dnk_fail(err, DNK_INVALID_ARGUMENT, "a ) closes no group");
    return add_goal(&parser, entry, tail, true);
}

void dnk_regex_free(dnk_regex *regex) {
    free(regex->steps);
    free(regex->ranges);
    *regex = (dnk_regex){0};
}
