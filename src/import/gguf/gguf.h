/* A GGUF model as a source: files.c finds its parts, tensors.c lists their weights, metadata.c, settings.c, rope.c
 * and families.c turn the first part's keys into the settings of the one decoder, and source.c puts those together. */
#ifndef DNK_IMPORT_GGUF_GGUF_H
#define DNK_IMPORT_GGUF_GGUF_H

#include "architectures/architecture.h"
#include "formats/gguf.h"
#include "import/import.h"

dnk_status dnk_gguf_claims(const char *path, bool is_folder, bool *out, dnk_error *err);

/* Lists the parts in order, by their names alone, and makes the first the source's path. */
dnk_status dnk_gguf_locate(const char *path, bool is_folder, dnk_source *source, dnk_error *err);

/* Checks that `part` says it is number `index` of the source's files, and of the same model as `first`. */
dnk_status dnk_gguf_check_part(const dnk_source *source, size_t index, const dnk_gguf *first, const dnk_gguf *part,
                               dnk_error *err);

/* Checks each tensor's type, size and place, and adds it. The checkpoint borrows the file's bytes. */
dnk_status dnk_gguf_add_tensors(const dnk_gguf *file, dnk_checkpoint *checkpoint, dnk_error *err);

/* The keys that start with "ARCHITECTURE.", without that, as a JSON object. An array that repeats one value for each
 * layer becomes that value. NULL when memory runs out. */
json_t *dnk_gguf_config(const dnk_gguf *file, dnk_str architecture);

typedef struct dnk_gguf_family {
    const char *name;       /* general.architecture */
    dnk_transformer traits; /* Those that no key or tensor tells. */
    /* Reads the keys that are the family's own, after those that all share. May be NULL. */
    void (*configure)(dnk_config config, dnk_transformer *model);
} dnk_gguf_family;

/* Refuses, by name, an architecture that is unknown and a file that is not a language model. */
dnk_status dnk_gguf_family_find(const dnk_gguf *file, const dnk_gguf_family **out, dnk_error *err);

/* Which biases and fused matrices there are, and whether the head is tied, only the checkpoint tells. */
dnk_status dnk_gguf_configure(const dnk_gguf_family *family, const dnk_gguf *file, dnk_checkpoint *checkpoint,
                              dnk_graph *graph, dnk_transformer *out, dnk_error *err);

/* A table for the base under `base_key`, or else `base`, with the file's scaling if `scaled`. */
void dnk_gguf_rope(dnk_config config, const char *base_key, double base, bool scaled, const dnk_transformer *model,
                   dnk_rope_table *out);

/* Applies the tensors of frequency factors, if there are any, to model->rope. */
void dnk_gguf_rope_factors(dnk_config config, dnk_checkpoint *checkpoint, dnk_transformer *model);

#endif
