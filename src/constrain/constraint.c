/* A mask asks the matcher about few tokens. Inside a string most are plain text, which is quick to judge; elsewhere
 * most fail in their first two bytes, and one answer serves all that start alike. */
#include "constrain/constraint.h"

#include <math.h>
#include <stdlib.h>

#include "constrain/matcher.h"

typedef enum token_kind { UNSEEN, TEXT, SPECIAL, END, EMPTY } token_kind;
typedef enum verdict { UNKNOWN, REFUSED, POSSIBLE } verdict;

/* Made when a mask first needs it, so that creation does not read the vocabulary. */
typedef struct summary {
    uint32_t characters; /* Their kinds, if it is plain. */
    uint16_t head;       /* The first byte, and above it the second or 0. */
    uint8_t length;      /* As plain text, or 0. */
    uint8_t kind;
} summary;

struct dnk_constraint {
    dnk_lexicon lexicon;
    size_t logit_count;
    dnk_grammar grammar;
    dnk_matcher *matcher;
    summary *summaries; /* [logit_count] */
    /* For the mask in hand: */
    uint8_t heads[1 << 16]; /* Verdicts. */
    float *heap;            /* [logit_count], the largest allowed logits so far, with the least first. */
};

static bool has_logit(const dnk_constraint *constraint, int32_t token) {
    return token >= 0 && (size_t)token < constraint->logit_count;
}

static dnk_status init(dnk_constraint *constraint, const dnk_outline *outline, dnk_error *err) {
    const dnk_lexicon *lexicon = &constraint->lexicon;
    DNK_TRY(dnk_grammar_init(&constraint->grammar, outline, err));
    constraint->matcher =
        dnk_matcher_create(&constraint->grammar, dnk_vocabulary_strips_first_space(lexicon->vocabulary));
    constraint->summaries = calloc(constraint->logit_count, sizeof *constraint->summaries);
    constraint->heap = malloc(constraint->logit_count * sizeof *constraint->heap);
    if (!constraint->matcher || !constraint->summaries || !constraint->heap) return dnk_fail_memory(err);
    bool can_end = false;
    for (size_t i = 0; i < lexicon->end_count; i++) {
        if (!has_logit(constraint, lexicon->end_ids[i])) continue;
        constraint->summaries[lexicon->end_ids[i]].kind = END;
        can_end = true;
    }
    if (can_end) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED,
                    "constrained output needs a token that ends the reply, and this model has none");
}

dnk_status dnk_constraint_create(dnk_lexicon lexicon, size_t logit_count, const dnk_outline *outline,
                                 dnk_constraint **out, dnk_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out) return dnk_fail_memory(err);
    (*out)->lexicon = lexicon;
    (*out)->logit_count = logit_count;
    const dnk_status status = init(*out, outline, err);
    if (status != DNK_OK) {
        dnk_constraint_destroy(*out);
        *out = NULL;
    }
    return status;
}

dnk_status dnk_schema_parse(const char *schema, json_t **out, dnk_error *err) {
    const dnk_bytes text = {(const uint8_t *)schema, strnlen(schema, DNK_MAX_SCHEMA_BYTES + 1)};
    if (text.size > DNK_MAX_SCHEMA_BYTES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the JSON Schema is over the limit of %d bytes", DNK_MAX_SCHEMA_BYTES);
    }
    dnk_status status = dnk_json_parse(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, out, err);
    if (status == DNK_INVALID_MODEL) status = DNK_INVALID_ARGUMENT;
    return dnk_annotate(err, status, "the JSON Schema");
}

dnk_status dnk_constraint_parse(dnk_lexicon lexicon, size_t logit_count, const char *schema, dnk_constraint **out,
                                dnk_error *err) {
    *out = NULL;
    json_t *json = NULL;
    DNK_TRY(dnk_schema_parse(schema, &json, err));
    const dnk_outline outline = {.forms = &(dnk_form){.schema = json}, .form_count = 1};
    const dnk_status status = dnk_constraint_create(lexicon, logit_count, &outline, out, err);
    json_decref(json);
    return status;
}

void dnk_constraint_destroy(dnk_constraint *constraint) {
    if (!constraint) return;
    dnk_grammar_free(&constraint->grammar);
    free(constraint->matcher);
    free(constraint->summaries);
    free(constraint->heap);
    free(constraint);
}

static summary summarise(dnk_constraint *constraint, int32_t token) {
    summary *it = &constraint->summaries[token];
    if (it->kind != UNSEEN) return *it;
    const dnk_str piece = dnk_vocabulary_piece(constraint->lexicon.vocabulary, token);
    if (piece.size == 0) return *it = (summary){.kind = EMPTY};
    it->head = (uint16_t)((uint8_t)piece.data[0] | (piece.size > 1 ? (uint8_t)piece.data[1] << 8 : 0));
    it->kind = dnk_vocabulary_is_special(constraint->lexicon.vocabulary, token) ? SPECIAL : TEXT;
    const dnk_str marker = constraint->grammar.aside_close;
    const bool may_close = marker.size && memchr(piece.data, marker.data[marker.size - 1], piece.size);
    if (it->kind == TEXT && !may_close) it->length = (uint8_t)dnk_plain_measure(piece, &it->characters);
    return *it;
}

bool dnk_constraint_advance(dnk_constraint *constraint, int32_t token) {
    const token_kind kind = has_logit(constraint, token) ? summarise(constraint, token).kind : EMPTY;
    if (kind == END) return dnk_matcher_is_complete(constraint->matcher);
    const dnk_str piece = dnk_vocabulary_piece(constraint->lexicon.vocabulary, token);
    return kind != EMPTY && dnk_matcher_advance(constraint->matcher, piece, kind == SPECIAL);
}

static bool may_start(dnk_constraint *constraint, uint16_t head) {
    if (constraint->heads[head] == UNKNOWN) {
        const char bytes[] = {(char)(head & 0xFF), (char)(head >> 8)};
        const bool possible = (!bytes[1] || may_start(constraint, head & 0xFF)) &&
                              dnk_matcher_accepts(constraint->matcher, (dnk_str){bytes, bytes[1] ? 2 : 1}, false);
        constraint->heads[head] = possible ? POSSIBLE : REFUSED;
    }
    return constraint->heads[head] == POSSIBLE;
}

static bool ask_matcher(dnk_constraint *constraint, int32_t token, summary it) {
    if (it.kind == END) return dnk_matcher_is_complete(constraint->matcher);
    if (it.kind == EMPTY || !may_start(constraint, it.head)) return false;
    const dnk_str piece = dnk_vocabulary_piece(constraint->lexicon.vocabulary, token);
    return dnk_matcher_accepts(constraint->matcher, piece, it.kind == SPECIAL);
}

/* Puts `value` in place of the heap's least, and returns the new least. */
static float replace_least(float *heap, size_t count, float value) {
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= value) break;
        heap[at] = heap[child];
    }
    heap[at] = value;
    return heap[0];
}

static bool allows(dnk_constraint *constraint, const dnk_plain_room *room, int32_t token) {
    summary it = constraint->summaries[token];
    if (it.kind == UNSEEN) it = summarise(constraint, token);
    if (it.length) {
        if (!(it.characters & ~room->safe[it.length])) return true;
        if (it.characters & ~room->possible[it.length]) return false;
    }
    return ask_matcher(constraint, token, it);
}

bool dnk_constraint_mask(dnk_constraint *constraint, const float *logits, size_t best, float *out) {
    const size_t count = constraint->logit_count;
    const dnk_plain_room room = dnk_matcher_room(constraint->matcher);
    memset(constraint->heads, UNKNOWN, sizeof constraint->heads);
    constraint->heads[0] = POSSIBLE; /* Unseen tokens and end tokens have it. */
    if (best >= count) best = 0;
    for (size_t i = 0; i < best; i++) constraint->heap[i] = -INFINITY;
    const summary *summaries = constraint->summaries;
    float least = -INFINITY;
    bool any = false;
    for (size_t id = 0; id < count; id++) {
        const float logit = logits[id];
        out[id] = logit - INFINITY;
        /* One branch for both, since either alone may be a toss-up. */
        const int passed_over = (logit < least) + (constraint->heads[summaries[id].head] == REFUSED);
        if (passed_over || !allows(constraint, &room, (int32_t)id)) continue;
        out[id] = logit;
        any |= logit != -INFINITY;
        if (best && logit > least) least = replace_least(constraint->heap, best, logit);
    }
    for (size_t id = 0; id < (best ? count : 0); id++) out[id] = out[id] < least ? -INFINITY : out[id];
    return any;
}
