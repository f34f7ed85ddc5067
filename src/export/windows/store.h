/* The weights file: each matrix once, in a form that the NPU takes and that the host can look rows up in.
 *
 *     floats that are only looked up    [channels][depth]
 *     floats that are multiplied        [depth][channels], for MatMul
 *     8 bits under uint16 activations   the same as int8, with a scale for each channel
 *     other codes                       MatMulNBits' blocks, with F32 scales */
#ifndef DNK_EXPORT_WINDOWS_STORE_H
#define DNK_EXPORT_WINDOWS_STORE_H

#include "base/buffer.h"
#include "export/dnk.h"

typedef struct dnk_part {
    uint64_t offset, size;
} dnk_part;

typedef struct dnk_stored {
    const char *name; /* For messages. */
    dnk_matrix source;
    dnk_packing packing; /* What was asked for. */
    bool multiplied;
    bool by_token;

    /* From dnk_store_arrange. The matrix gets its bytes from dnk_store_bind. */
    size_t number;
    dnk_matrix matrix;
    size_t bits; /* 0 for floats. */
    bool kept;   /* The codes are the source's. */
    dnk_part data, scales, zeros;
    struct dnk_stored *next;
} dnk_stored;

typedef struct dnk_store {
    dnk_stored *first, *last;
    uint64_t size;
} dnk_store;

typedef struct dnk_store_rules {
    const dnk_format *format; /* With `group`: what the user named, or NULL and 0. */
    size_t group;
    bool per_channel; /* For the 8-bit weights that are quantized here. */
    size_t positions; /* Rows that a table of positions needs. */
} dnk_store_rules;

/* Chooses each matrix's form and place. Adds a line to `notes` where that is not what was asked for. */
void dnk_store_arrange(dnk_store *store, const dnk_store_rules *rules, dnk_buffer *notes);

/* Memory does not grow with the number of matrices. Of the options, `extras` is not read. */
dnk_status dnk_store_write(const dnk_store *store, const dnk_export_options *options, const char *path, dnk_error *err);

/* Points each matrix into a mapping of the file. */
void dnk_store_bind(dnk_store *store, dnk_bytes file);

#endif
