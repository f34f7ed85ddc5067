/* The bytes of a saved sequence, as docs/saved-sequences.md lays them out. Both directions go a block of rows at a
 * time, so memory does not grow with the sequence. */
#ifndef DNK_FORMATS_SEQUENCE_FILE_H
#define DNK_FORMATS_SEQUENCE_FILE_H

#include "base/window.h"
#include "platform/file.h"

enum { DNK_SEQUENCE_VERSION = 1, DNK_SEQUENCE_BLOCK = 256, DNK_SEQUENCE_DATA_BYTES = 256 << 20 };

/* As it lies in the file. */
typedef struct dnk_sequence_header {
    uint64_t identity; /* 0 if the model has none. */
    uint64_t rotation;
    uint64_t vocabulary;
    uint64_t layer_count;
    uint64_t length;
    uint64_t cached; /* Leading tokens that have rows. */
    uint64_t floor;  /* A layer with a window has only the rows that a step from here on needs. */
    uint64_t keep;
    uint64_t dropped;
    uint64_t digest;
    uint64_t logit_count; /* 0, or the vocabulary. */
    uint64_t data_size;
} dnk_sequence_header;

typedef struct dnk_sequence_layer {
    uint64_t width; /* Values in a row of keys. */
    uint64_t window;
} dnk_sequence_layer;

/* All but the rows. In a file that is being read, the arrays lie in its mapping, each aligned for its type. */
typedef struct dnk_sequence_front {
    dnk_sequence_header header;
    const dnk_sequence_layer *layers;
    const int32_t *tokens;
    const float *logits;
    const void *data;
} dnk_sequence_front;

/* Some positions of one layer. */
typedef struct dnk_sequence_rows {
    size_t layer;
    size_t position;
    size_t count; /* Of positions: from 1 to DNK_SEQUENCE_BLOCK. */
    float *keys;  /* [count][width] */
    float *values;
} dnk_sequence_rows;

typedef dnk_status dnk_sequence_rows_fn(void *context, const dnk_sequence_rows *rows, dnk_error *err);

/* `fill` supplies the rows. The file appears whole or not at all, and replaces no other kind of file. */
dnk_status dnk_sequence_file_write(const char *path, const dnk_sequence_front *front, dnk_sequence_rows_fn *fill,
                                   void *context, dnk_error *err);

typedef struct dnk_sequence_file {
    dnk_sequence_front front;
    dnk_bytes mapping;
    dnk_bytes rows;
} dnk_sequence_file;

/* Checks the checksum, and that the sizes and the tokens agree with each other. Errors name the path. On failure there
 * is nothing to close. */
dnk_status dnk_sequence_file_open(const char *path, dnk_sequence_file *out, dnk_error *err);
void dnk_sequence_file_close(dnk_sequence_file *file);

/* Gives `take` the rows, all finite and each layer's in rising order. Its memory follows the file's widths, so compare
 * those with the model's first. */
dnk_status dnk_sequence_file_read_rows(const dnk_sequence_file *file, dnk_sequence_rows_fn *take, void *context,
                                       dnk_error *err);

#endif
