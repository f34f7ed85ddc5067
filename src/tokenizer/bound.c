#include "tokenizer/bound.h"

#include "base/size.h"
#include "tokenizer/unicode.h"

enum { NORMAL_SHRINKAGE = 4 }; /* NFKC makes an ASCII letter of a mathematical one. */

static bool has_every_byte(const dnk_vocabulary *vocabulary) {
    const size_t count = vocabulary->image.header.counts[DNK_TABLE_STEPS];
    bool has = !vocabulary->image.scores && count > 0 && vocabulary->steps[count - 1].kind == DNK_STEP_SPELL_BYTES;
    for (unsigned byte = 0; byte < 256; byte++) {
        has &= vocabulary->character_ids[dnk_character_of_byte((uint8_t)byte)] >= 0;
    }
    return has;
}

size_t dnk_text_least_tokens(const dnk_vocabulary *vocabulary, size_t size) {
    const dnk_image *image = &vocabulary->image;
    if (!has_every_byte(vocabulary)) return 0;
    for (size_t i = 0; i < image->header.counts[DNK_TABLE_STEPS]; i++) {
        const dnk_text_step *step = &vocabulary->steps[i];
        if (step->kind == DNK_STEP_REPLACE || step->kind == DNK_STEP_LOWERCASE || (step->options & DNK_STEP_REMOVE)) {
            return 0;
        }
        if (step->kind == DNK_STEP_NORMALIZE) size /= NORMAL_SHRINKAGE;
    }
    size_t longest = dnk_max(vocabulary->longest_spelling, 1);
    for (size_t set = 0; set < DNK_ADDED_SETS; set++) {
        for (size_t i = 0; i < image->header.counts[DNK_TABLE_ADDED + set]; i++) {
            if (image->added[set][i].flags & (DNK_ADDED_STRIP_LEFT | DNK_ADDED_STRIP_RIGHT)) return 0;
            longest = dnk_max(longest, image->added[set][i].spelling.size);
        }
    }
    return size / longest;
}
