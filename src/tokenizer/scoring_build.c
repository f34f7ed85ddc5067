#include "tokenizer/scoring_build.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* In Unigram, an unknown character costs this much more than the rarest piece. */
static const float unknown_penalty = 10;

typedef struct piece {
    dnk_str spelling;
    uint32_t id;
} piece;

typedef struct tables {
    dnk_image_scoring scoring;
    float *scores;
    piece *pieces;
} tables;

static int compare_pieces(const void *first, const void *second) {
    const piece *a = first, *b = second;
    return dnk_spelling_compare(a->spelling, b->spelling);
}

static dnk_status fill(const dnk_tokenizer_source *source, const dnk_image *image, tables *t, dnk_error *err) {
    const bool unigram = source->scoring & DNK_SCORING_UNIGRAM;
    float least = FLT_MAX;
    for (size_t i = 0; i < source->token_count; i++) {
        const dnk_source_token *token = &source->tokens[i];
        if (isnan(token->score)) {
            return dnk_fail(err, DNK_INVALID_MODEL, "the score of '%.*s' is not a number",
                            DNK_STR_ARG(token->spelling));
        }
        if (token->flags == DNK_TOKEN_SCORED) least = fminf(least, token->score);
        const uint32_t flags = image->tokens[token->id].flags;
        const bool defined = flags & DNK_TOKEN_DEFINED;
        /* Other pieces score below zero, so Unigram prefers a user-defined one, and the longer of two. */
        t->scores[token->id] = defined ? (float)(0.1 * ((double)token->spelling.size - 1)) : token->score;
        if (defined || (unigram && (flags & (DNK_TOKEN_SCORED | DNK_TOKEN_UNUSED)) == DNK_TOKEN_SCORED)) {
            t->pieces[t->scoring.piece_count++] = (piece){token->spelling, token->id};
        }
    }
    t->scoring.unknown_score = least - unknown_penalty;
    qsort(t->pieces, t->scoring.piece_count, sizeof *t->pieces, compare_pieces);
    return DNK_OK;
}

static bool append(const tables *t, const dnk_image *image, const dnk_character_map *map, dnk_buffer *out) {
    dnk_buffer_append(out, &t->scoring, sizeof t->scoring);
    dnk_buffer_append(out, t->scores, image->header.counts[DNK_TABLE_TOKENS] * sizeof *t->scores);
    for (size_t i = 0; i < t->scoring.piece_count; i++) {
        const dnk_image_token *token = &image->tokens[t->pieces[i].id];
        const dnk_image_added entry = {token->spelling, t->pieces[i].id, token->flags};
        dnk_buffer_append(out, &entry, sizeof entry);
    }
    if (map->trie) {
        dnk_buffer_append(out, map->trie, map->trie_count * sizeof *map->trie);
        dnk_buffer_append(out, map->replacements.data, map->replacements.size);
    }
    return dnk_buffer_append(out, "\0\0\0", -out->size % 4);
}

dnk_status dnk_scoring_build(const dnk_tokenizer_source *source, const dnk_image *image, dnk_buffer *out,
                             dnk_error *err) {
    tables t = {.scoring = {.options = source->scoring,
                            .trie_count = (uint32_t)source->map.trie_count,
                            .replacements_size = (uint32_t)source->map.replacements.size},
                .scores = calloc((size_t)image->header.counts[DNK_TABLE_TOKENS] + 1, sizeof *t.scores),
                .pieces = calloc(source->token_count + 1, sizeof *t.pieces)};
    dnk_status status = t.scores && t.pieces ? fill(source, image, &t, err) : dnk_fail_memory(err);
    if (status == DNK_OK && !append(&t, image, &source->map, out)) status = dnk_fail_memory(err);
    free(t.scores);
    free(t.pieces);
    return status;
}
