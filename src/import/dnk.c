/* A .dnk file, whose weights are used where they lie. */
#include "base/size.h"
#include "import/graph_section.h"
#include "import/import.h"

/* A section that is absent gives NULL data. */
static dnk_status optional_section(const dnk_container *container, const char *name, dnk_bytes *out, dnk_error *err) {
    const dnk_status status = dnk_container_section(container, name, out, err);
    return status == DNK_NOT_FOUND ? DNK_OK : status;
}

static dnk_status read_text(const dnk_container *container, dnk_stored_text *text, dnk_error *err) {
    dnk_bytes reason;
    DNK_TRY(optional_section(container, DNK_SECTION_VOCABULARY, &text->vocabulary, err));
    DNK_TRY(optional_section(container, DNK_SECTION_CHAT, &text->chat, err));
    DNK_TRY(optional_section(container, DNK_SECTION_TEXT_ERROR, &reason, err));
    if (!text->vocabulary.data != !text->chat.data) {
        return dnk_fail(err, DNK_INVALID_MODEL, "one of the tokenizer's two sections is missing");
    }
    if (text->vocabulary.data) return DNK_OK;
    if (reason.size == 0) {
        text->status = dnk_fail(&text->error, DNK_NOT_FOUND, "the model has no tokenizer");
        return DNK_OK;
    }
    const int length = (int)dnk_min(reason.size, sizeof text->error.message);
    text->status = dnk_fail(&text->error, DNK_UNSUPPORTED, "%.*s", length, (const char *)reason.data);
    return DNK_OK;
}

/* Notes get printed, and the file is a stranger's, so each line is cleaned as a message is. */
static dnk_status read_notes(const dnk_container *container, dnk_buffer *notes, dnk_error *err) {
    dnk_bytes text;
    DNK_TRY(optional_section(container, DNK_SECTION_NOTES, &text, err));
    for (size_t start = 0; start < text.size;) {
        const uint8_t *end = memchr(text.data + start, '\n', text.size - start);
        const size_t length = end ? (size_t)(end - text.data) - start : text.size - start;
        dnk_error line;
        dnk_error_set(&line, "%.*s", (int)dnk_min(length, sizeof line), (const char *)text.data + start);
        if (!dnk_buffer_printf(notes, "%s\n", line.message)) return dnk_fail_memory(err);
        start += length + 1;
    }
    return DNK_OK;
}

static dnk_status import_bytes(dnk_bytes bytes, dnk_imported *out, dnk_error *err) {
    dnk_container container;
    DNK_TRY(dnk_graph_create(&out->graph, err));
    DNK_TRY(dnk_container_open(bytes, &container, err));
    dnk_status status = dnk_graph_section_read(&container, out->graph, err);
    if (status == DNK_OK) status = read_text(&container, &out->text, err);
    if (status == DNK_OK) status = read_notes(&container, &out->notes, err);
    dnk_container_close(&container);
    return status;
}

dnk_status dnk_import_region(dnk_imported *out, dnk_error *err) {
    return import_bytes((dnk_bytes){out->region.data, out->region.size}, out, err);
}

static dnk_status import_misaligned(dnk_bytes bytes, dnk_imported *out, dnk_error *err) {
    out->misaligned = bytes;
    DNK_TRY(dnk_region_create(bytes.size, "an aligned copy of the model", &out->region, err));
    DNK_TRY(dnk_container_copy_outline(bytes, out->region.data, err));
    dnk_file_evict(bytes);
    return dnk_import_region(out, err);
}

dnk_status dnk_import_dnk_outline(const dnk_source *source, dnk_imported *out, dnk_error *err) {
    dnk_bytes bytes;
    DNK_TRY(dnk_imported_map_source(out, source, 0, &bytes, err));
    const bool aligned = !source->range || source->range->offset % DNK_SECTION_ALIGNMENT == 0;
    const dnk_status status = (aligned ? import_bytes : import_misaligned)(bytes, out, err);
    return dnk_annotate(err, status, "%s", source->files[0]);
}

void dnk_import_dnk_matrices(const dnk_imported *imported) {
    enum { BATCH_BYTES = 4 << 20 };
    const dnk_bytes file = imported->misaligned;
    for (size_t done = 0; done < file.size; done += BATCH_BYTES) {
        memcpy(imported->region.data + done, file.data + done, dnk_min(BATCH_BYTES, file.size - done));
        dnk_file_evict(file);
    }
}

dnk_status dnk_import_dnk(const char *path, dnk_imported *out, dnk_error *err) {
    return dnk_import_dnk_outline(&(dnk_source){.files = &path, .file_count = 1}, out, err);
}

/* Under another name, a .dnk file is known by how it starts. */
static dnk_status claims(const char *path, bool is_folder, bool *out, dnk_error *err) {
    (void)err;
    *out = !is_folder;
    if (is_folder || dnk_path_has_extension(path, ".dnk")) return DNK_OK;
    dnk_bytes bytes;
    if (dnk_file_map(path, UINT64_MAX, &bytes, NULL) != DNK_OK) return DNK_OK; /* The import reports why. */
    *out = dnk_container_has_signature(bytes);
    dnk_file_unmap(bytes);
    return DNK_OK;
}

static dnk_status locate(const char *path, bool is_folder, dnk_source *source, dnk_error *err) {
    (void)is_folder;
    DNK_TRY(dnk_path_join("", path, &source->path, err));
    return dnk_source_add_file(source, path, err);
}

static dnk_status import(const dnk_source *source, dnk_imported *out, dnk_error *err) {
    DNK_TRY(dnk_import_dnk_outline(source, out, err));
    dnk_import_dnk_matrices(out);
    return DNK_OK;
}

const dnk_source_kind dnk_source_dnk = {
    .packed = true, .claims = claims, .recognizes = dnk_container_has_signature, .locate = locate, .import = import};
