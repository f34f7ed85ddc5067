#include "formats/sequence_file.h"

#include <inttypes.h>
#include <math.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/size.h"
#include "platform/memory.h"
#include "tensor/dtype.h"
#include "tensor/half.h"

enum { MAX_LAYERS = 1 << 16, MAX_COUNT = 1 << 24, HASHED_AT_ONCE = 4 << 20 };

/* The high bit and the line ends show a file that has been through a conversion of text. */
static const uint8_t magic[8] = {0x89, 'D', 'N', 'K', 'S', '\r', '\n', '\n'};

static bool has_magic(dnk_bytes file) {
    return file.size >= sizeof magic && memcmp(file.data, magic, sizeof magic) == 0;
}

/* ---- The order of the rows ---- */

/* The rows' values follow their keys in memory, and `floats` counts both. */
typedef dnk_status piece_fn(void *context, const dnk_sequence_rows *rows, size_t floats, dnk_error *err);

static dnk_status walk_block(const dnk_sequence_front *front, size_t start, float *buffer, piece_fn *visit,
                             void *context, dnk_error *err) {
    const size_t end = dnk_min(start + DNK_SEQUENCE_BLOCK, (size_t)front->header.cached);
    for (size_t i = 0; i < front->header.layer_count; i++) {
        const dnk_sequence_layer *layer = &front->layers[i];
        const size_t first = dnk_max(start, dnk_window_start((size_t)layer->window, (size_t)front->header.floor));
        if (first >= end) continue;
        const size_t half = (end - first) * (size_t)layer->width;
        const dnk_sequence_rows rows = {i, first, end - first, buffer, buffer + half};
        DNK_TRY(visit(context, &rows, 2 * half, err));
    }
    return DNK_OK;
}

static dnk_status walk(const dnk_sequence_front *front, piece_fn *visit, void *context, dnk_error *err) {
    size_t bytes = 0;
    for (size_t i = 0; i < front->header.layer_count; i++) bytes = dnk_max(bytes, (size_t)front->layers[i].width);
    if (!bytes || !front->header.cached) return DNK_OK;
    if (!dnk_size_mul(bytes, 2 * sizeof(float) * DNK_SEQUENCE_BLOCK, &bytes)) return dnk_fail_memory(err);
    dnk_region buffer;
    DNK_TRY(dnk_region_create(bytes, "the rows of a saved sequence", &buffer, err));
    dnk_status status = DNK_OK;
    for (size_t start = 0; start < front->header.cached && status == DNK_OK; start += DNK_SEQUENCE_BLOCK) {
        status = walk_block(front, start, (float *)buffer.data, visit, context, err);
    }
    dnk_region_free(&buffer);
    return status;
}

/* ---- Writing ---- */

typedef struct writer {
    XXH3_state_t checksum;
    dnk_file_writer *file;
    dnk_sequence_rows_fn *fill;
    void *context;
} writer;

static dnk_status put(writer *w, const void *data, size_t size, dnk_error *err) {
    if (size == 0) return DNK_OK;
    XXH3_64bits_update(&w->checksum, data, size);
    return dnk_file_writer_append(w->file, data, size, err);
}

static bool are_halves(const float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (dnk_f32_from_f16(dnk_f16_from_f32(values[i])) != values[i]) return false;
    }
    return true;
}

static dnk_status write_piece(void *context, const dnk_sequence_rows *rows, size_t floats, dnk_error *err) {
    writer *w = context;
    DNK_TRY(w->fill(w->context, rows, err));
    const uint32_t size = are_halves(rows->keys, floats) ? sizeof(uint16_t) : sizeof(float);
    for (size_t i = 0; i < floats && size == sizeof(uint16_t); i++) {
        const uint16_t half = dnk_f16_from_f32(rows->keys[i]);
        memcpy((uint8_t *)rows->keys + i * sizeof half, &half, sizeof half);
    }
    DNK_TRY(put(w, &size, sizeof size, err));
    return put(w, rows->keys, floats * size, err);
}

static dnk_status write_all(writer *w, const dnk_sequence_front *front, dnk_error *err) {
    const dnk_sequence_header *header = &front->header;
    const uint64_t version = DNK_SEQUENCE_VERSION;
    XXH3_64bits_reset(&w->checksum);
    DNK_TRY(put(w, magic, sizeof magic, err));
    DNK_TRY(put(w, &version, sizeof version, err));
    DNK_TRY(put(w, header, sizeof *header, err));
    DNK_TRY(put(w, front->layers, (size_t)header->layer_count * sizeof *front->layers, err));
    DNK_TRY(put(w, front->tokens, (size_t)header->length * sizeof *front->tokens, err));
    DNK_TRY(put(w, front->logits, (size_t)header->logit_count * sizeof *front->logits, err));
    DNK_TRY(put(w, front->data, (size_t)header->data_size, err));
    DNK_TRY(walk(front, write_piece, w, err));
    const uint64_t checksum = XXH3_64bits_digest(&w->checksum);
    DNK_TRY(put(w, &checksum, sizeof checksum, err));
    return dnk_file_writer_commit(w->file, err);
}

/* A slip in a path must not cost a model or a document. So one that cannot be read stays too. */
static dnk_status refuse_other_file(const char *path, dnk_error *err) {
    dnk_bytes old;
    const dnk_status status = dnk_file_map(path, UINT64_MAX, &old, err);
    if (status != DNK_OK) return status == DNK_NOT_FOUND ? DNK_OK : dnk_annotate(err, status, "cannot write %s", path);
    const bool ours = old.size == 0 || has_magic(old);
    dnk_file_unmap(old);
    if (ours) return DNK_OK;
    dnk_error_set(err, "it exists and is not a saved sequence; choose another name, or remove it");
    dnk_error_prefix(err, "cannot write %s", path);
    return DNK_INVALID_ARGUMENT;
}

dnk_status dnk_sequence_file_write(const char *path, const dnk_sequence_front *front, dnk_sequence_rows_fn *fill,
                                   void *context, dnk_error *err) {
    if (front->header.data_size > DNK_SEQUENCE_DATA_BYTES) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED,
                        "a saved sequence takes at most 256 MiB of data, not %" PRIu64 " bytes",
                        front->header.data_size);
    }
    DNK_TRY(refuse_other_file(path, err));
    writer w = {.fill = fill, .context = context};
    DNK_TRY(dnk_file_writer_create(path, &w.file, err));
    const dnk_status status = write_all(&w, front, err);
    dnk_file_writer_destroy(w.file);
    return status;
}

/* ---- Reading ---- */

static dnk_status fail_damaged(dnk_error *err, const char *cause) {
    return dnk_fail(err, DNK_INVALID_ARGUMENT, "the saved sequence is damaged: %s", cause);
}

/* Takes `count` items off the front of `rest`. NULL if they are not there, and for all later calls. */
static const void *take_items(dnk_bytes *rest, uint64_t count, size_t item_size) {
    const uint8_t *items = count <= rest->size / item_size ? rest->data : NULL;
    const size_t size = (size_t)count * item_size;
    *rest = items ? (dnk_bytes){items + size, rest->size - size} : (dnk_bytes){0};
    return items;
}

/* The file ends in the checksum of `body`. */
static bool is_intact(dnk_bytes body) {
    XXH3_state_t checksum;
    XXH3_64bits_reset(&checksum);
    for (size_t done = 0; done < body.size; done += HASHED_AT_ONCE) {
        const dnk_bytes part = {body.data + done, dnk_min(HASHED_AT_ONCE, body.size - done)};
        XXH3_64bits_update(&checksum, part.data, part.size);
        dnk_file_evict(part);
    }
    const uint64_t actual = XXH3_64bits_digest(&checksum);
    return memcmp(&actual, body.data + body.size, sizeof actual) == 0;
}

/* Gives what lies between the version and the checksum. */
static dnk_status unwrap(dnk_bytes file, dnk_bytes *out, dnk_error *err) {
    if (!has_magic(file)) return dnk_fail(err, DNK_INVALID_ARGUMENT, "this is not a saved sequence");
    uint64_t version = 0;
    const size_t opening = sizeof magic + sizeof version;
    if (file.size < opening + sizeof(uint64_t)) return fail_damaged(err, "it is cut short");
    memcpy(&version, file.data + sizeof magic, sizeof version);
    if (version > DNK_SEQUENCE_VERSION) {
        return dnk_fail(err, DNK_UNSUPPORTED,
                        "the saved sequence has version %" PRIu64 ", and this Dunnock reads %d; it needs a newer one",
                        version, DNK_SEQUENCE_VERSION);
    }
    const dnk_bytes body = {file.data, file.size - sizeof(uint64_t)};
    if (!version || !is_intact(body)) return fail_damaged(err, "its checksum is wrong, so it is cut short or changed");
    *out = (dnk_bytes){body.data + opening, body.size - opening};
    return DNK_OK;
}

static bool header_is_sound(const dnk_sequence_header *h) {
    const bool within_limits = h->vocabulary <= MAX_COUNT && h->layer_count <= MAX_LAYERS && h->length <= UINT32_MAX &&
                               h->keep <= UINT32_MAX && h->dropped <= SIZE_MAX / 4 &&
                               h->data_size <= DNK_SEQUENCE_DATA_BYTES;
    return within_limits && h->cached <= h->length && h->floor <= h->cached &&
           (h->dropped ? h->keep <= h->length : !h->digest) &&
           (!h->logit_count || (h->logit_count == h->vocabulary && h->length));
}

static dnk_status read_front(dnk_bytes rest, dnk_sequence_file *file, dnk_error *err) {
    dnk_sequence_front *front = &file->front;
    const dnk_sequence_header *header = take_items(&rest, 1, sizeof *header);
    if (!header || !header_is_sound(header)) return fail_damaged(err, "its sizes contradict each other");
    front->header = *header;
    front->layers = take_items(&rest, header->layer_count, sizeof *front->layers);
    front->tokens = take_items(&rest, header->length, sizeof *front->tokens);
    front->logits = take_items(&rest, header->logit_count, sizeof *front->logits);
    front->data = take_items(&rest, header->data_size, 1);
    if (!front->data) return fail_damaged(err, "it is shorter than its sizes say");
    file->rows = rest;
    for (size_t i = 0; i < header->layer_count; i++) {
        const dnk_sequence_layer *layer = &front->layers[i];
        if (layer->width == 0 || layer->width > MAX_COUNT || layer->window > UINT32_MAX) {
            return fail_damaged(err, "a layer's size is out of range");
        }
    }
    for (size_t i = 0; i < header->length; i++) {
        if (front->tokens[i] < 0 || (uint64_t)front->tokens[i] >= header->vocabulary) {
            return fail_damaged(err, "a token is outside the vocabulary");
        }
    }
    return DNK_OK;
}

dnk_status dnk_sequence_file_open(const char *path, dnk_sequence_file *out, dnk_error *err) {
    *out = (dnk_sequence_file){0};
    DNK_TRY(dnk_file_map(path, UINT64_MAX, &out->mapping, err));
    dnk_bytes body;
    dnk_status status = unwrap(out->mapping, &body, err);
    if (status == DNK_OK) status = read_front(body, out, err);
    if (status != DNK_OK) dnk_sequence_file_close(out);
    return dnk_annotate(err, status, "%s", path);
}

void dnk_sequence_file_close(dnk_sequence_file *file) {
    dnk_file_unmap(file->mapping);
    *file = (dnk_sequence_file){0};
}

typedef struct reader {
    dnk_bytes rest;
    dnk_sequence_rows_fn *take;
    void *context;
} reader;

static dnk_status read_piece(void *context, const dnk_sequence_rows *rows, size_t floats, dnk_error *err) {
    reader *r = context;
    uint32_t size = 0;
    const void *tag = take_items(&r->rest, 1, sizeof size);
    if (tag) memcpy(&size, tag, sizeof size);
    const uint8_t *stored =
        size == sizeof(uint16_t) || size == sizeof(float) ? take_items(&r->rest, floats, size) : NULL;
    if (!stored) return fail_damaged(err, "some rows of its cache are missing");
    dnk_floats_load(size == sizeof(float) ? DNK_F32 : DNK_F16, stored, 0, floats, rows->keys);
    dnk_file_evict((dnk_bytes){stored, floats * size});
    bool finite = true;
    for (size_t i = 0; i < floats; i++) finite &= isfinite(rows->keys[i]) != 0;
    return finite ? r->take(r->context, rows, err) : fail_damaged(err, "its cache holds values that are not finite");
}

dnk_status dnk_sequence_file_read_rows(const dnk_sequence_file *file, dnk_sequence_rows_fn *take, void *context,
                                       dnk_error *err) {
    reader r = {file->rows, take, context};
    DNK_TRY(walk(&file->front, read_piece, &r, err));
    return r.rest.size ? fail_damaged(err, "it is longer than its sizes say") : DNK_OK;
}
