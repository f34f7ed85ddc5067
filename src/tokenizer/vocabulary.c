#include "tokenizer/vocabulary.h"

#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/size.h"
#include "platform/file.h"
#include "tokenizer/added.h"
#include "tokenizer/source.h"

dnk_status dnk_vocabulary_compile(const char *folder, dnk_buffer *image, json_t *implied, dnk_error *err) {
    dnk_tokenizer_source source = {0};
    const char *name = NULL;
    dnk_status status = dnk_source_read_folder(folder, &source, implied, &name, err);
    if (status == DNK_OK) status = dnk_path_annotate(err, dnk_image_build(&source, image, err), folder, name);
    dnk_arena_free(&source.arena);
    return status;
}

dnk_status dnk_vocabulary_compile_gguf(const dnk_gguf *file, dnk_buffer *image, json_t *implied, dnk_error *err) {
    dnk_tokenizer_source source = {0};
    dnk_status status = dnk_source_read_gguf(file, &source, implied, err);
    if (status == DNK_OK) status = dnk_image_build(&source, image, err);
    dnk_arena_free(&source.arena);
    return status;
}

static void fill_shortcuts(dnk_vocabulary *vocabulary) {
    const dnk_image *image = &vocabulary->image;
    for (size_t id = 0; id < dnk_vocabulary_size(vocabulary); id++) {
        vocabulary->longest_piece = dnk_max(vocabulary->longest_piece, image->tokens[id].piece.size);
        vocabulary->longest_spelling = dnk_max(vocabulary->longest_spelling, image->tokens[id].spelling.size);
    }
    char text[8];
    for (int32_t character = 0; character < DNK_DIRECT_CHARACTERS; character++) {
        const size_t size = (size_t)utf8proc_encode_char(character, (uint8_t *)text);
        vocabulary->character_ids[character] = dnk_image_find(image, (dnk_str){text, size});
    }
    for (unsigned byte = 0; byte < 256; byte++) {
        snprintf(text, sizeof text, "<0x%02X>", byte);
        vocabulary->byte_ids[byte] =
            image->header.flags & DNK_IMAGE_BYTE_FALLBACK ? dnk_image_find(image, dnk_str_of(text)) : -1;
    }
    for (size_t i = 0; i < image->scoring.piece_count; i++) {
        if (!(image->pieces[i].flags & DNK_TOKEN_DEFINED)) continue;
        vocabulary->starts_defined[(uint8_t)image->text[image->pieces[i].spelling.offset]] = true;
    }
    for (size_t set = 0; set < DNK_ADDED_SETS; set++) {
        for (size_t i = 0; i < image->header.counts[DNK_TABLE_ADDED + set]; i++) {
            vocabulary->starts_added[set][(uint8_t)image->text[image->added[set][i].spelling.offset]] = true;
        }
    }
}

static dnk_status load(dnk_vocabulary *vocabulary, dnk_bytes bytes, dnk_error *err) {
    dnk_image *image = &vocabulary->image;
    DNK_TRY(dnk_image_read(bytes, image, err));
    fill_shortcuts(vocabulary);
    const size_t count = image->header.counts[DNK_TABLE_STEPS];
    for (size_t i = 0; i < count; i++) {
        const dnk_image_step *step = &image->steps[i];
        vocabulary->steps[i] = (dnk_text_step){.kind = step->kind,
                                               .options = step->options,
                                               .pattern = dnk_image_text(image, step->pattern),
                                               .content = dnk_image_text(image, step->content)};
    }
    return dnk_steps_compile(vocabulary->steps, count, err);
}

dnk_status dnk_vocabulary_open(dnk_bytes image, dnk_vocabulary **out, dnk_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out) return dnk_fail_memory(err);
    const dnk_status status = load(*out, image, err);
    if (status != DNK_OK) {
        dnk_vocabulary_close(*out);
        *out = NULL;
    }
    return status;
}

void dnk_vocabulary_close(dnk_vocabulary *vocabulary) {
    if (!vocabulary) return;
    dnk_steps_release(vocabulary->steps, DNK_MAX_STEPS);
    free(vocabulary);
}

size_t dnk_vocabulary_size(const dnk_vocabulary *vocabulary) {
    return vocabulary->image.header.counts[DNK_TABLE_TOKENS];
}

static bool has_id(const dnk_vocabulary *vocabulary, int32_t id) {
    return id >= 0 && (size_t)id < dnk_vocabulary_size(vocabulary);
}

dnk_str dnk_vocabulary_piece(const dnk_vocabulary *vocabulary, int32_t id) {
    const dnk_image *image = &vocabulary->image;
    return has_id(vocabulary, id) ? dnk_image_text(image, image->tokens[id].piece) : dnk_str_of("");
}

size_t dnk_vocabulary_longest_piece(const dnk_vocabulary *vocabulary) {
    return vocabulary->longest_piece;
}

bool dnk_vocabulary_is_special(const dnk_vocabulary *vocabulary, int32_t id) {
    return has_id(vocabulary, id) && (vocabulary->image.tokens[id].flags & DNK_TOKEN_SPECIAL);
}

bool dnk_vocabulary_strips_first_space(const dnk_vocabulary *vocabulary) {
    return vocabulary->image.header.flags & (DNK_IMAGE_STRIP_FIRST_SPACE | DNK_IMAGE_STRIP_FIRST_TOKEN);
}

int32_t dnk_vocabulary_find(const dnk_vocabulary *vocabulary, dnk_str spelling) {
    const dnk_image_added *added = dnk_added_match(vocabulary, DNK_ADDED_WRITTEN, spelling).longest;
    if (added && added->spelling.size == spelling.size) return (int32_t)added->id;
    return dnk_image_find(&vocabulary->image, spelling);
}
