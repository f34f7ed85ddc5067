#include <stdlib.h>

#include "base/size.h"
#include "fuzz/fuzz.h"

static const char MARK[] = "\n@@ ";

static const fuzz_part *find(const fuzz_parts *parts, const char *name) {
    for (size_t i = 0; i < parts->count; i++) {
        if (strcmp(parts->items[i].name, name) == 0) return &parts->items[i];
    }
    return NULL;
}

/* `text` is all that lies between two marks. */
static bool read_part(dnk_bytes text, fuzz_part *out) {
    const uint8_t *end = memchr(text.data, '\n', dnk_min(text.size, sizeof out->name));
    if (!end) return false;
    const size_t line = (size_t)(end - text.data);
    *out = (fuzz_part){.bytes = {end + 1, text.size - line - 1}};
    memcpy(out->name, text.data, line);
    char *rest = out->name + strspn(out->name, "abcdefghijklmnopqrstuvwxyz0123456789_-.");
    if (*rest == '+') out->filler = dnk_min(strtoul(rest + 1, NULL, 10), FUZZ_MAX_FILLER);
    *rest = '\0';
    return out->name[0] >= 'a';
}

fuzz_parts fuzz_split(dnk_bytes input) {
    fuzz_parts parts = {0};
    const uint8_t *end = input.data + input.size;
    const uint8_t *mark = memmem(input.data, input.size, MARK, strlen(MARK));
    while (mark && parts.count < FUZZ_MAX_PARTS) {
        const uint8_t *start = mark + strlen(MARK);
        mark = memmem(start, (size_t)(end - start), MARK, strlen(MARK));
        fuzz_part part;
        if (read_part((dnk_bytes){start, (size_t)((mark ? mark : end) - start)}, &part) && !find(&parts, part.name)) {
            parts.items[parts.count++] = part;
        }
    }
    return parts;
}

void fuzz_expand(const fuzz_part *part, dnk_buffer *out) {
    /* Small numbers in every float type, at any offset. */
    static const char pattern[] = "\x31\xB5\x2C\x39\xAE\x36\xBA\x33\x28\xB1\x3B\x2F\xB7";
    static char filler[FUZZ_MAX_FILLER];
    for (size_t i = filler[0] ? sizeof filler : 0; i < sizeof filler; i++) filler[i] = pattern[i % strlen(pattern)];
    dnk_buffer_append(out, part->bytes.data, part->bytes.size);
    require(dnk_buffer_append(out, filler, part->filler));
}

char *fuzz_text(const fuzz_parts *parts, const char *name, size_t *out_size) {
    const fuzz_part *part = find(parts, name);
    if (out_size) *out_size = part ? part->bytes.size : 0;
    if (!part) return NULL;
    char *text = calloc(part->bytes.size + 1, 1);
    require(text);
    return memcpy(text, part->bytes.data, part->bytes.size);
}

dnk_path fuzz_folder(const fuzz_parts *parts) {
    const dnk_path folder = folder_create();
    for (const fuzz_part *part = parts->items; part < parts->items + parts->count; part++) {
        dnk_buffer file = {0};
        const uint64_t length = part->bytes.size;
        if (strstr(part->name, ".safetensors") && !strstr(part->name, ".json") && length &&
            part->bytes.data[0] == '{') {
            dnk_buffer_append(&file, &length, sizeof length);
        }
        fuzz_expand(part, &file);
        folder_write(&folder, part->name, dnk_buffer_str(&file).data, file.size);
        dnk_buffer_free(&file);
    }
    return folder;
}
