/* From the path that a user gives to a graph. Each kind of source is a row of the table in import.c. */
#ifndef DNK_IMPORT_IMPORT_H
#define DNK_IMPORT_IMPORT_H

#include "graph/graph.h"
#include "platform/file.h"
#include "platform/memory.h"

/* The tokenizer's two sections, or why there are none. */
typedef struct dnk_stored_text {
    dnk_status status; /* DNK_NOT_FOUND if the model has no tokenizer. */
    dnk_error error;
    dnk_bytes vocabulary;
    dnk_bytes chat;
} dnk_stored_text;

/* An optimized graph and the memory that it points into. It starts zeroed, and is freed after a failure too. */
typedef struct dnk_imported {
    dnk_graph *graph;
    dnk_stored_text text; /* Set by the kinds that are `packed`. */
    dnk_buffer notes;     /* Lines for the user. */
    dnk_bytes *mappings;
    size_t mapping_count, mapping_capacity;
    dnk_region region;
    dnk_bytes misaligned; /* A mapped .dnk file that cannot be used where it lies. The graph points into `region`. */
} dnk_imported;

void dnk_imported_free(dnk_imported *imported);

typedef struct dnk_source_kind dnk_source_kind;

/* A model's files, found but not yet read. */
typedef struct dnk_source {
    const dnk_source_kind *kind;
    dnk_path path;      /* The folder that holds the tokenizer's files or, where the kind holds its own, the file. */
    const char **files; /* Every file that the graph depends on. */
    size_t file_count, file_capacity;
    size_t first_weights; /* The files from this one on hold the weights. */
    /* Unless NULL, the whole model is this part of an open file, and nothing lies beside it. `path` and the one entry
     * of `files` are then only its name in messages. */
    const dnk_file_range *range;
    dnk_arena arena;
} dnk_source;

struct dnk_source_kind {
    bool packed;     /* It can run as it lies, and holds its own tokenizer. */
    bool holds_text; /* It is not packed, but its first file holds the tokenizer. */
    dnk_status (*claims)(const char *path, bool is_folder, bool *out, dnk_error *err); /* Fails only for memory. */
    /* For a kind that can be one file: whether these bytes start as such a file does. A range of an open file is
     * claimed this way, and then goes to `import` with no call to `locate`. May be NULL. */
    bool (*recognizes)(dnk_bytes file);
    dnk_status (*locate)(const char *path, bool is_folder, dnk_source *source, dnk_error *err);
    dnk_status (*import)(const dnk_source *source, dnk_imported *out, dnk_error *err);
};

/* Free *out after a failure too. */
dnk_status dnk_source_locate(const char *path, dnk_source *out, dnk_error *err);
dnk_status dnk_source_of_range(const dnk_file_range *range, dnk_source *out, dnk_error *err);
void dnk_source_free(dnk_source *source);

/* Open a .dnk file, and one that lies in `out->region`. */
dnk_status dnk_import_dnk(const char *path, dnk_imported *out, dnk_error *err);
dnk_status dnk_import_region(dnk_imported *out, dnk_error *err);

/* As the import of dnk_source_dnk. But if the file is `misaligned`, its matrices are zeros, and take no memory, until
 * dnk_import_dnk_matrices. */
dnk_status dnk_import_dnk_outline(const dnk_source *source, dnk_imported *out, dnk_error *err);
void dnk_import_dnk_matrices(const dnk_imported *imported);

/* ---- For the kinds ---- */

extern const dnk_source_kind dnk_source_gguf, dnk_source_onnx, dnk_source_safetensors, dnk_source_dnk;

bool dnk_path_has_extension(const char *path, const char *extension);

/* A file that is there but cannot be opened counts, so that the reason gets reported. */
bool dnk_folder_has(const char *folder, const char *name);

dnk_status dnk_source_add_file(dnk_source *source, const char *path, dnk_error *err);
dnk_status dnk_source_add_file_in(dnk_source *source, const char *folder, const char *name, dnk_error *err);

/* Maps file number `index` of a source, or its range, which may start at any address. dnk_file_unmap releases it. */
dnk_status dnk_source_map(const dnk_source *source, size_t index, dnk_bytes *out, dnk_error *err);

/* The same, for as long as `imported` lives. */
dnk_status dnk_imported_map_source(dnk_imported *imported, const dnk_source *source, size_t index, dnk_bytes *out,
                                   dnk_error *err);

/* Maps a file for as long as `imported` lives. */
dnk_status dnk_imported_map(dnk_imported *imported, const char *path, dnk_bytes *out, dnk_error *err);

#endif
