#include "tokenizer/unigram.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "tokenizer/added.h"
#include "tokenizer/bpe.h"
#include "tokenizer/unicode.h"

/* Sums are floats, as SentencePiece's are, since their rounding settles ties. They restart from zero at this size. */
static const float largest_sum = 100000;

/* The best way to reach an offset in the word. */
typedef struct dnk_unigram_path {
    float sum;
    uint32_t size; /* Of its last piece; 0 until there is a way. */
    int32_t id;    /* -1 for an unknown character. */
} path;

static void offer(path *paths, size_t start, size_t size, int32_t id, float score) {
    const float sum = paths[start].sum + score;
    path *best = &paths[start + size];
    if (best->size == 0 || sum > best->sum) *best = (path){sum, (uint32_t)size, id};
}

static void find_paths(const dnk_image *image, dnk_str word, path *paths) {
    size_t reached = 0;
    for (size_t start = 0, next = 0; start < word.size; start = next) {
        const float sum = paths[start].sum;
        for (size_t at = start; at <= reached && fabsf(sum) > largest_sum; at++) paths[at].sum -= sum;
        dnk_unicode_next(word.data, &next);
        bool known = false;
        dnk_added_walk walk = {image->text, image->pieces, .high = image->scoring.piece_count};
        while (start + walk.depth < word.size && walk.low < walk.high) {
            const dnk_image_added *piece = dnk_added_walk_on(&walk, word.data[start + walk.depth]);
            if (!piece) continue;
            offer(paths, start, walk.depth, (int32_t)piece->id, image->scores[piece->id]);
            known |= start + walk.depth == next;
            reached = dnk_max(reached, start + walk.depth);
        }
        if (!known) offer(paths, start, next - start, -1, image->scoring.unknown_score);
        reached = dnk_max(reached, next);
    }
}

/* Moves each piece of the best path from the offset where it ends to the one where it starts. */
static void turn_around(path *paths, size_t end) {
    for (path piece = paths[end]; end > 0;) {
        end -= piece.size;
        const path before = paths[end];
        paths[end] = piece;
        piece = before;
    }
}

dnk_status dnk_unigram_encode(dnk_unigram *unigram, const dnk_vocabulary *vocabulary, dnk_str word, dnk_ids *ids,
                              dnk_error *err) {
    if (!DNK_RESERVE(unigram->paths, unigram->capacity, word.size + 1)) return dnk_fail_memory(err);
    path *paths = memset(unigram->paths, 0, (word.size + 1) * sizeof *paths);
    find_paths(&vocabulary->image, word, paths);
    turn_around(paths, word.size);
    const size_t start = ids->count;
    for (size_t at = 0; at < word.size; at += paths[at].size) {
        const dnk_str text = {word.data + at, paths[at].size};
        DNK_TRY(paths[at].id < 0 ? dnk_ids_append_unknown(ids, start, vocabulary, text, err)
                                 : dnk_ids_append(ids, paths[at].id, err));
    }
    return DNK_OK;
}

void dnk_unigram_free(dnk_unigram *unigram) {
    free(unigram->paths);
}
