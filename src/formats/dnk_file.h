/* The .dnk container: named sections of bytes, in a safetensors file. See docs/dnk-format.md. */
#ifndef DNK_FORMATS_DNK_FILE_H
#define DNK_FORMATS_DNK_FILE_H

#include "formats/safetensors.h"
#include "platform/file.h"
#include "platform/memory.h"

enum { DNK_CONTAINER_VERSION = 1, DNK_SECTION_ALIGNMENT = 64 };

#define DNK_SECTION_GRAPH "graph"
#define DNK_SECTION_VOCABULARY "text.vocabulary"
#define DNK_SECTION_CHAT "text.chat"
#define DNK_SECTION_TEXT_ERROR "text.error" /* In place of those two: why the tokenizer could not be read. */
#define DNK_SECTION_NOTES "notes"

/* The section of the graph's weight number `index`. */
typedef struct dnk_section_name {
    char text[32];
} dnk_section_name;
dnk_section_name dnk_weight_section(size_t index);

/* ---- Reading ---- */

/* Whether the bytes start as dnk_container_write starts a file. */
bool dnk_container_has_signature(dnk_bytes file);

typedef struct dnk_container {
    dnk_safetensors file;
} dnk_container;

/* Validates the layout and the version. Borrows `file`, which starts at an aligned address, as a mapping does. */
dnk_status dnk_container_open(dnk_bytes file, dnk_container *out, dnk_error *err);

/* For a file that starts at no such address: copies all but its matrices to the same offsets of `out`, which is
 * aligned and as large. That is enough to open it. */
dnk_status dnk_container_copy_outline(dnk_bytes file, uint8_t *out, dnk_error *err);

/* Accepts a zeroed struct. The sections' bytes stay valid as long as the file's. */
void dnk_container_close(dnk_container *container);

/* The section's bytes, aligned, after a check of its hash if it has one. DNK_NOT_FOUND if it is absent. */
dnk_status dnk_container_section(const dnk_container *container, const char *name, dnk_bytes *out, dnk_error *err);

/* ---- Writing ---- */

/* Where a container goes: to `file` or, if that is NULL, to a new `region`, which the caller frees in any case. */
typedef struct dnk_sink {
    dnk_file_writer *file;
    dnk_region region;
    uint64_t written;
} dnk_sink;

dnk_status dnk_sink_append(dnk_sink *sink, const void *data, size_t size, dnk_error *err);

typedef struct dnk_section {
    const char *name;
    size_t size;
    const void *data; /* Stored with a hash. NULL: the bytes are made when their turn comes, and get none. */
} dnk_section;

/* Appends exactly the bytes of section number `index`. */
typedef dnk_status dnk_section_fn(void *context, size_t index, dnk_sink *sink, dnk_error *err);

/* Writes the header and then each section, front to back. The names differ. Does not commit the file. */
dnk_status dnk_container_write(const dnk_section *sections, size_t count, dnk_section_fn *produce, void *context,
                               dnk_sink *sink, dnk_error *err);

#endif
