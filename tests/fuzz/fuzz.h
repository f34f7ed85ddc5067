/* What the fuzz targets share. docs/fuzzing.md describes their inputs. A failed `require` is a finding. */
#ifndef DNK_TESTS_FUZZ_H
#define DNK_TESTS_FUZZ_H

#include "base/buffer.h"
#include "support/check.h"
#include "support/folder.h"

/* Each target defines this. It says whether the input was accepted and then used: a step, an encoding or a rendering.
 */
bool fuzz_one(dnk_bytes input);

/* ---- The parts of an input (parts.c) ---- */

enum { FUZZ_MAX_PARTS = 64, FUZZ_MAX_FILLER = 1 << 20 };

typedef struct fuzz_part {
    char name[64];
    dnk_bytes bytes; /* Within the input. */
    size_t filler;   /* Bytes that follow those, and stand for weights. */
} fuzz_part;

typedef struct fuzz_parts {
    fuzz_part items[FUZZ_MAX_PARTS];
    size_t count;
} fuzz_parts;

/* A part starts after "\n@@ NAME\n" or "\n@@ NAME+FILLER\n". The names differ, and are plain file names. */
fuzz_parts fuzz_split(dnk_bytes input);

/* Appends the part's bytes and its filler. */
void fuzz_expand(const fuzz_part *part, dnk_buffer *out);

/* A copy of the named part with a NUL after it, or NULL. Release it with free. `out_size` may be NULL. */
char *fuzz_text(const fuzz_parts *parts, const char *name, size_t *out_size);

/* A new folder with a file for each part. A .safetensors part that starts with a brace gets its length before it. */
dnk_path fuzz_folder(const fuzz_parts *parts);

/* ---- Using what has loaded (exercise.c) ---- */

/* Whether a call that was given &test_error succeeded. A failure must come with a message. */
bool fuzz_passed(dnk_status status);

bool fuzz_is_utf8(dnk_str text);

/* Opens a model and runs some steps, with a rewind and a shift. The size of the input picks the device and formats. */
bool fuzz_run_model(const char *path, dnk_bytes input);

/* Encodes and decodes `text`, or an awkward one if that is NULL, and encodes a chat. */
bool fuzz_run_tokenizer(const dnk_tokenizer *tokenizer, const char *text);

/* A tiny model with a local layer, whose template knows tools and reasoning. It lasts as long as the process. */
const dnk_model *fuzz_model(void);
const dnk_tokenizer *fuzz_tokenizer(void);

#endif
