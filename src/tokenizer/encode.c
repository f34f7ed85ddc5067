/* Text to ids: added tokens, the normalizer, more added tokens, the pre-tokenizer, the model. Each stage hands its
 * fragments to the next as it finds them, so no list of them is kept. */
#include "base/size.h"
#include "tokenizer/added.h"
#include "tokenizer/bound.h"
#include "tokenizer/bpe.h"
#include "tokenizer/piece_text.h"
#include "tokenizer/unicode.h"
#include "tokenizer/unigram.h"

/* What one step may write in all. NFKC alone can make a text 11 times as long. */
enum { GROWTH = 64, BASE_ROOM = 1 << 20, MOST_ROOM = 1 << 30 };

/* A text of up to this size is encoded to its end even past the context, so that the error can give its count. */
enum { COUNTED_BYTES = 2 << 20 };

typedef struct encoder {
    const dnk_vocabulary *vocabulary;
    size_t text_size;
    dnk_ids *ids;
    dnk_error *err;
    dnk_searcher searcher;
    dnk_bpe bpe;
    dnk_unigram unigram;
    dnk_buffer word; /* As a scored vocabulary spells it. */
    size_t word_room;
    size_t room[DNK_MAX_STEPS];
    dnk_buffer scratch[DNK_MAX_STEPS];
    dnk_buffer disguised_scratch[DNK_MAX_STEPS];
} encoder;

static dnk_fragment slice(dnk_fragment whole, size_t start, size_t end) {
    return (dnk_fragment){{whole.text.data + start, end - start}, whole.first && start == 0};
}

static dnk_status rewrite(encoder *e, size_t index, dnk_fragment *fragment) {
    DNK_TRY(dnk_text_step_rewrite(&e->vocabulary->steps[index], fragment, e->room[index], &e->scratch[index],
                                  &e->searcher, e->err));
    e->room[index] -= dnk_min(e->room[index], fragment->text.size);
    return DNK_OK;
}

static dnk_status pre_tokenize(encoder *e, size_t index, dnk_fragment fragment);

/* A fragment being cut. Its matches and gaps come in turn, and may join the piece that is still open. */
typedef struct cutter {
    size_t index;
    dnk_fragment whole;
    size_t start, end; /* The open piece. */
    bool after_match;
} cutter;

static dnk_status close_piece(encoder *e, cutter *c) {
    const dnk_fragment piece = slice(c->whole, c->start, c->end);
    c->start = c->end;
    return pre_tokenize(e, c->index + 1, piece);
}

static dnk_status advance(encoder *e, cutter *c, size_t end, bool match) {
    const uint32_t options = e->vocabulary->steps[c->index].options;
    if (options & DNK_STEP_INVERT) match = !match;
    const uint32_t join = match == c->after_match ? DNK_STEP_JOIN_ALIKE
                          : match                 ? DNK_STEP_JOIN_PREVIOUS
                                                  : DNK_STEP_JOIN_NEXT;
    if (!(options & join)) DNK_TRY(close_piece(e, c));
    if (match && (options & DNK_STEP_REMOVE)) c->start = end;
    c->end = end;
    c->after_match = match;
    return DNK_OK;
}

static dnk_status split(encoder *e, size_t index, dnk_fragment fragment) {
    cutter c = {.index = index, .whole = fragment};
    dnk_search search = {.pattern = e->vocabulary->steps[index].compiled, .text = fragment.text};
    do {
        DNK_TRY(dnk_search_next(&search, &e->searcher, e->err));
        if (search.start > c.end) DNK_TRY(advance(e, &c, search.start, false));
        if (search.found) DNK_TRY(advance(e, &c, search.end, true));
    } while (search.found);
    return close_piece(e, &c);
}

static bool may_stop_early(const encoder *e) {
    return e->ids->context && e->text_size > COUNTED_BYTES;
}

static dnk_status check_least(encoder *e, size_t least) {
    if (least <= e->ids->context) return DNK_OK;
    return dnk_fail(e->err, DNK_CONTEXT_FULL,
                    "the prompt, of %zu bytes, has at least %zu tokens, but the context holds %zu", e->text_size, least,
                    e->ids->context);
}

/* Comes before each word, which may be the whole text, and takes 32 times its size to merge. */
static dnk_status check_context(encoder *e, dnk_str word) {
    const size_t context = e->ids->context;
    size_t least = e->ids->count;
    if (!may_stop_early(e) || least + word.size <= context) return DNK_OK;
    if (least <= context) least += dnk_word_least_tokens(e->vocabulary, word, context - least + 1);
    return check_least(e, least);
}

static dnk_status encode_word(encoder *e, dnk_fragment word) {
    const dnk_image *image = &e->vocabulary->image;
    if (image->scores) {
        DNK_TRY(dnk_piece_text_write(e->vocabulary, word, e->word_room, &e->word, e->err));
        word.text = dnk_buffer_str(&e->word);
        e->word_room -= dnk_min(e->word_room, word.text.size);
    }
    if (word.text.size == 0) return DNK_OK;
    DNK_TRY(check_context(e, word.text));
    if (image->scoring.options & DNK_SCORING_UNIGRAM) {
        return dnk_unigram_encode(&e->unigram, e->vocabulary, word.text, e->ids, e->err);
    }
    return dnk_bpe_encode(&e->bpe, e->vocabulary, word.text, e->ids, e->err);
}

/* Runs the steps from `index` on, then the model. */
static dnk_status pre_tokenize(encoder *e, size_t index, dnk_fragment fragment) {
    for (; fragment.text.size > 0; index++) {
        if (index == e->vocabulary->image.header.counts[DNK_TABLE_STEPS]) return encode_word(e, fragment);
        if (e->vocabulary->steps[index].kind == DNK_STEP_SPLIT) return split(e, index, fragment);
        DNK_TRY(rewrite(e, index, &fragment));
    }
    return DNK_OK;
}

/* A fragment that may hold added tokens. */
typedef struct passage {
    dnk_fragment fragment;
    const char *disguised; /* NULL, or as long as the fragment: a special token must be spelled in both. */
    bool plain;
} passage;

static dnk_status extract_added(encoder *e, dnk_added_set set, passage in);

static dnk_status normalize(encoder *e, passage in) {
    const dnk_vocabulary *vocabulary = e->vocabulary;
    dnk_fragment twin = {{in.disguised, in.fragment.text.size}, in.fragment.first};
    if (vocabulary->image.header.counts[DNK_TABLE_ADDED + DNK_ADDED_AFTER] == 0) in.disguised = NULL;
    for (size_t i = 0; i < vocabulary->image.header.normalizer_count; i++) {
        if (in.disguised) {
            DNK_TRY(dnk_text_step_rewrite(&vocabulary->steps[i], &twin, e->room[i], &e->disguised_scratch[i],
                                          &e->searcher, e->err));
        }
        DNK_TRY(rewrite(e, i, &in.fragment));
    }
    if (in.disguised) {
        /* If the two no longer line up, nothing tells whose a special token is, so none counts. */
        in.plain |= twin.text.size != in.fragment.text.size;
        in.disguised = twin.text.data;
    }
    return extract_added(e, DNK_ADDED_AFTER, in);
}

/* Hands the text between added tokens to the next stage. */
static dnk_status pass_on(encoder *e, dnk_added_set set, passage in, size_t start, size_t end) {
    if (start >= end) return DNK_OK;
    in.fragment = slice(in.fragment, start, end);
    if (set == DNK_ADDED_AFTER) return pre_tokenize(e, e->vocabulary->image.header.normalizer_count, in.fragment);
    if (in.disguised) in.disguised += start;
    return normalize(e, in);
}

static bool counts_as_token(const passage *in, uint32_t flags, size_t start, size_t end) {
    const dnk_str text = in->fragment.text;
    if (flags & DNK_ADDED_SPECIAL) {
        if (in->plain) return false;
        if (in->disguised && memcmp(in->disguised + start, text.data + start, end - start) != 0) return false;
    }
    if (!(flags & DNK_ADDED_SINGLE_WORD)) return true;
    if (start > 0 && dnk_unicode_is_word(dnk_unicode_previous(text.data, &start))) return false;
    return end == text.size || !dnk_unicode_is_word(dnk_unicode_next(text.data, &end));
}

static size_t spaces_before(dnk_str text, size_t at, size_t least) {
    for (size_t ahead = at; at > least && dnk_unicode_is_space(dnk_unicode_previous(text.data, &ahead));) at = ahead;
    return dnk_max(at, least);
}

static size_t spaces_after(dnk_str text, size_t at, uint32_t flags) {
    for (size_t ahead = at; at < text.size && dnk_unicode_is_space(dnk_unicode_next(text.data, &ahead)); at = ahead) {
        if ((flags & DNK_ADDED_STRIP_ASCII) && ahead - at > 1) break;
    }
    return at;
}

static bool ends_in_first_of_frame(const encoder *e) {
    const dnk_image *image = &e->vocabulary->image;
    return e->ids->count > 0 && image->header.frame_before > 0 &&
           e->ids->items[e->ids->count - 1] == (int32_t)image->frame[0];
}

/* Leftmost, then longest. As in `tokenizers`, the search goes on in the white space that a token has taken. */
static dnk_status extract_added(encoder *e, dnk_added_set set, passage in) {
    const dnk_str text = in.fragment.text;
    if (e->vocabulary->image.header.counts[DNK_TABLE_ADDED + set] == 0) return pass_on(e, set, in, 0, text.size);
    size_t done = 0, spaces_end = 0;
    for (size_t at = 0; at < text.size;) {
        size_t start = at++;
        if (!e->vocabulary->starts_added[set][(uint8_t)text.data[start]]) continue;
        const dnk_image_added *token =
            dnk_added_match(e->vocabulary, set, (dnk_str){text.data + start, text.size - start}).longest;
        if (!token) continue;
        size_t end = at = start + token->spelling.size;
        if (!counts_as_token(&in, token->flags, start, end)) continue;
        if ((token->flags & DNK_ADDED_FOLLOWS) && (start != done || !ends_in_first_of_frame(e))) continue;
        if (token->flags & DNK_ADDED_STRIP_LEFT) start = spaces_before(text, start, done);
        if (token->flags & DNK_ADDED_STRIP_RIGHT) {
            end = spaces_end = spaces_after(text, dnk_max(end, spaces_end), token->flags);
        }
        DNK_TRY(pass_on(e, set, in, done, start));
        DNK_TRY(check_context(e, dnk_str_of("")));
        if (start < end) DNK_TRY(dnk_ids_append(e->ids, (int32_t)token->id, e->err));
        done = end;
    }
    return pass_on(e, set, in, done, text.size);
}

static dnk_status append_frame(encoder *e, size_t start, size_t end) {
    for (size_t i = start; i < end; i++) {
        DNK_TRY(dnk_ids_append(e->ids, (int32_t)e->vocabulary->image.frame[i], e->err));
    }
    return DNK_OK;
}

static dnk_status encode(encoder *e, passage whole, bool framed) {
    const dnk_image_header *header = &e->vocabulary->image.header;
    /* The normalizer takes the whole text before the first word is known. */
    if (may_stop_early(e)) DNK_TRY(check_least(e, dnk_text_least_tokens(e->vocabulary, e->text_size)));
    DNK_TRY(dnk_searcher_init(&e->searcher, e->err));
    if (framed) DNK_TRY(append_frame(e, 0, header->frame_before));
    DNK_TRY(extract_added(e, DNK_ADDED_BEFORE, whole));
    if (framed) DNK_TRY(append_frame(e, header->frame_before, header->counts[DNK_TABLE_FRAME]));
    if (!e->ids->context || e->ids->count <= e->ids->context) return DNK_OK;
    return dnk_fail(e->err, DNK_CONTEXT_FULL, "the prompt has %zu tokens, but the context holds %zu", e->ids->count,
                    e->ids->context);
}

dnk_status dnk_vocabulary_encode(const dnk_vocabulary *vocabulary, dnk_str text, const char *disguised, uint32_t flags,
                                 dnk_ids *ids, dnk_error *err) {
    if (text.size > DNK_TEXT_BYTES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the text has %zu bytes; the limit is %d", text.size, DNK_TEXT_BYTES);
    }
    DNK_TRY(dnk_unicode_check(text, err));
    if (disguised) DNK_TRY(dnk_unicode_check((dnk_str){disguised, text.size}, err));
    encoder e = {.vocabulary = vocabulary, .text_size = text.size, .ids = ids, .err = err};
    e.word_room = BASE_ROOM + GROWTH * dnk_min(text.size, MOST_ROOM / GROWTH);
    for (size_t i = 0; i < DNK_MAX_STEPS; i++) e.room[i] = e.word_room;
    const passage whole = {{text, true}, disguised, flags & DNK_ENCODE_PLAIN};
    const dnk_status status = encode(&e, whole, flags & DNK_ENCODE_ADD_SPECIAL);
    for (size_t i = 0; i < DNK_MAX_STEPS; i++) {
        dnk_buffer_free(&e.scratch[i]);
        dnk_buffer_free(&e.disguised_scratch[i]);
    }
    dnk_buffer_free(&e.word);
    dnk_unigram_free(&e.unigram);
    dnk_bpe_free(&e.bpe);
    dnk_searcher_free(&e.searcher);
    return status;
}
