/* Reads a model's tokenizer and chat template into the form that a .dnk file stores. */
#ifndef DNK_API_TEXT_SECTIONS_H
#define DNK_API_TEXT_SECTIONS_H

#include "base/buffer.h"
#include "import/import.h"

typedef struct dnk_text_sections {
    dnk_buffer vocabulary; /* See tokenizer/vocabulary.h. */
    dnk_buffer chat;       /* JSON: chat templates, named special tokens and end-of-turn ids. */
} dnk_text_sections;

void dnk_text_sections_free(dnk_text_sections *sections);

/* The files of a model's folder that may be read. NULL ends the list. */
extern const char *const dnk_text_files[];

/* In a folder that was exported from a .dnk file: the two sections, in place of those files. */
#define DNK_TEXT_PACKED "tokenizer.dnk"

/* Where a source has those files. NULL if it holds its own tokenizer, or has nothing beside it. */
const char *dnk_text_folder(const dnk_source *source);

/* The most that reading the folder's tokenizer takes for a moment, which is far more than the sections do. */
uint64_t dnk_text_reading_bytes(const char *folder);

/* From any folder, from one that is known to hold a pipeline, and from a source that is not packed. DNK_NOT_FOUND if
 * there is no tokenizer. Free the sections after a failure too. */
dnk_status dnk_text_pack(const char *folder, dnk_text_sections *out, dnk_error *err);
dnk_status dnk_text_pack_pipeline(const char *folder, dnk_text_sections *out, dnk_error *err);
dnk_status dnk_text_pack_source(const dnk_source *source, dnk_text_sections *out, dnk_error *err);

#endif
