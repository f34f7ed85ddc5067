/* What the readers of several formats do to a source. */
#include "tokenizer/source.h"

dnk_status dnk_source_check_count(const char *what, uint64_t count, size_t limit, dnk_error *err) {
    if (count <= limit) return DNK_OK;
    return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the tokenizer has %llu %s; the limit is %zu", (unsigned long long)count,
                    what, limit);
}

bool dnk_source_split_merge(dnk_str line, dnk_source_merge *out) {
    const char *space = memchr(line.data, ' ', line.size);
    if (!space || space != memrchr(line.data, ' ', line.size)) return false;
    out->left = (dnk_str){line.data, (size_t)(space - line.data)};
    out->right = (dnk_str){space + 1, line.size - out->left.size - 1};
    return true;
}

void dnk_source_use_pieces(dnk_tokenizer_source *source, uint32_t scoring) {
    source->scored = true;
    source->scoring = scoring;
    source->decoding = DNK_DECODING_BYTE_FALLBACK;
    source->decoder.items[0] = (dnk_text_step){.kind = DNK_STEP_REPLACE,
                                               .options = DNK_STEP_LITERAL,
                                               .pattern = dnk_str_of(DNK_SPACE_MARK),
                                               .content = dnk_str_of(" ")};
    source->decoder.count = 1;
    source->flags &= ~(uint32_t)DNK_IMAGE_STRIP_FIRST_SPACE;
    if ((scoring & (DNK_SCORING_ADD_SPACE | DNK_SCORING_SPACE_AFTER)) == DNK_SCORING_ADD_SPACE) {
        source->flags |= DNK_IMAGE_STRIP_FIRST_SPACE;
    }
}

void dnk_source_frame(dnk_tokenizer_source *source, dnk_str spelling, bool before) {
    source->frame_spellings[source->frame_count++] = spelling;
    if (before) source->frame_before = source->frame_count;
}

dnk_status dnk_source_reserve_added(dnk_tokenizer_source *source, size_t more, dnk_error *err) {
    dnk_source_added *added = dnk_arena_alloc(&source->arena, source->added_count + more, sizeof *added);
    if (!added) return dnk_fail_memory(err);
    if (source->added_count > 0) memcpy(added, source->added, source->added_count * sizeof *added);
    source->added = added;
    return DNK_OK;
}

dnk_status dnk_imply(json_t *implied, const char *key, dnk_str text, dnk_error *err) {
    const bool done = json_object_set_new(implied, key, json_stringn_nocheck(text.data, text.size)) == 0;
    return done ? DNK_OK : dnk_fail_memory(err);
}
