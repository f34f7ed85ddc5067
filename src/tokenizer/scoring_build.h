/* Writes the scoring table of an image; image.h draws it. */
#ifndef DNK_TOKENIZER_SCORING_BUILD_H
#define DNK_TOKENIZER_SCORING_BUILD_H

#include "tokenizer/source.h"

/* `image` has its tokens and their text. Appends whole words to `out`, which starts empty. */
dnk_status dnk_scoring_build(const dnk_tokenizer_source *source, const dnk_image *image, dnk_buffer *out,
                             dnk_error *err);

#endif
