#include "choice.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define FIRST_PART "-00001-of-"

enum { PART_DIGITS = 5, PART_SUFFIX = sizeof FIRST_PART - 1 + PART_DIGITS, EXTENSION = sizeof ".gguf" - 1 };

/* Best first: about four bits, then more, then fewer. */
static const char *const default_tags[] = {"Q4_K_M", "Q4_K_S", "Q4_K", "Q4_0",   "IQ4_XS", "IQ4_NL", "Q4_1", "Q4",
                                           "Q5_K_M", "Q5_K_S", "Q5_K", "Q5_0",   "Q5_1",   "Q6_K",   "Q8_0", "F16",
                                           "FP16",   "BF16",   "F32",  "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K"};

static const char *base_name(const char *name) {
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

/* False for a file that is no model, for a later part of one, and for an image encoder. */
static bool read_choice(const json_t *listing, size_t index, dnk_hub_choice *out) {
    const char *name = json_string_value(json_array_get(listing, index));
    const size_t length = strlen(name);
    if (length <= EXTENSION || strcasestr(base_name(name), "mmproj")) return false;
    *out = (dnk_hub_choice){.stem = length - EXTENSION, .is_onnx = strcasecmp(name + length - EXTENSION, ".onnx") == 0};
    memcpy(out->name, name, length + 1);
    if (out->is_onnx) return true;
    if (strcasecmp(name + out->stem, ".gguf") != 0) return false;
    if (out->stem < PART_SUFFIX) return true;

    const char *suffix = name + out->stem - PART_SUFFIX;
    const char *count = name + out->stem - PART_DIGITS;
    if (suffix[0] != '-' || strspn(suffix + 1, "0123456789") != PART_DIGITS || strncmp(count - 4, "-of-", 4) != 0 ||
        strspn(count, "0123456789") != PART_DIGITS) {
        return true;
    }
    out->stem -= PART_SUFFIX;
    out->parts = (unsigned)strtoul(count, NULL, 10);
    return out->parts > 0 && strncmp(suffix, FIRST_PART, strlen(FIRST_PART)) == 0;
}

static bool starts_type(const char *word) {
    static const char *const prefixes[] = {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        const size_t length = strlen(prefixes[i]);
        if (strncasecmp(word, prefixes[i], length) == 0 && word[length] >= '0' && word[length] <= '9') return true;
    }
    return false;
}

/* The last word of the name that names a type; or else all of it but a leading "model_". */
static void find_tag(const dnk_hub_choice *choice, char out[DNK_HUB_MAX_NAME + 1]) {
    char stem[DNK_HUB_MAX_NAME + 1];
    snprintf(stem, sizeof stem, "%.*s", (int)choice->stem, choice->name);
    const char *base = base_name(stem);
    const char *tag = strncmp(base, "model_", 6) == 0 ? base + 6 : base;
    size_t length = strlen(tag);
    for (const char *at = base; *at; at++) {
        if ((at != base && !strchr("-._", at[-1])) || !starts_type(at)) continue;
        tag = at;
        length = strcspn(at, "-.");
        at += length - 1;
    }
    snprintf(out, DNK_HUB_MAX_NAME + 1, "%.*s", (int)length, tag);
}

/* NULL matches everything. Besides its own tag, a file answers to its name and to the words that end it. */
static bool matches(const dnk_hub_choice *choice, const char *tag) {
    char own[DNK_HUB_MAX_NAME + 1];
    find_tag(choice, own);
    if (!tag || strcasecmp(tag, own) == 0 || strcasecmp(tag, choice->name) == 0 ||
        strcasecmp(tag, base_name(choice->name)) == 0) {
        return true;
    }
    const size_t length = strlen(tag);
    if (length > choice->stem) return false;
    const char *end = choice->name + choice->stem - length;
    return strncasecmp(end, tag, length) == 0 && (end == choice->name || strchr("-./", end[-1]));
}

static void append_item(char *list, size_t capacity, const char *item) {
    const size_t used = strlen(list);
    if (used >= 3 && strcmp(list + used - 3, "...") == 0) return;
    const bool fits = used + strlen(item) + sizeof ", , ..." <= capacity;
    snprintf(list + used, capacity - used, "%s%s", used ? ", " : "", fits ? item : "...");
}

typedef struct search {
    size_t count;
    dnk_hub_choice found;
    char names[300];
} search;

/* A model that is there both whole and split counts once, and is taken whole. */
static search find(const json_t *listing, bool onnx, const char *tag) {
    search result = {0};
    for (size_t i = 0; i < json_array_size(listing); i++) {
        dnk_hub_choice next;
        if (!read_choice(listing, i, &next) || next.is_onnx != onnx || !matches(&next, tag)) continue;
        if (result.count && next.stem == result.found.stem && memcmp(next.name, result.found.name, next.stem) == 0) {
            if (next.parts == 0) result.found = next;
            continue;
        }
        result.count++;
        result.found = next;
        append_item(result.names, sizeof result.names, next.name);
    }
    return result;
}

static search find_default(const json_t *listing) {
    search result = {0};
    for (size_t i = 0; i < sizeof default_tags / sizeof *default_tags && result.count == 0; i++) {
        result = find(listing, false, default_tags[i]);
    }
    if (result.count == 0) result = find(listing, false, NULL);
    if (result.count == 0) result = find(listing, true, "model");
    return result.count ? result : find(listing, true, NULL);
}

bool dnk_hub_has_choices(const json_t *listing) {
    return find(listing, false, NULL).count > 0 || find(listing, true, NULL).count > 0;
}

void dnk_hub_list_tags(const json_t *listing, char *out, size_t capacity) {
    out[0] = '\0';
    char previous[DNK_HUB_MAX_NAME + 1] = "";
    for (size_t i = 0; i < json_array_size(listing); i++) {
        dnk_hub_choice choice;
        char tag[DNK_HUB_MAX_NAME + 1];
        if (!read_choice(listing, i, &choice)) continue;
        find_tag(&choice, tag);
        if (strcmp(tag, previous) != 0) append_item(out, capacity, tag);
        memcpy(previous, tag, sizeof tag);
    }
}

dnk_status dnk_hub_choose(const json_t *listing, const char *tag, const char *holder, dnk_hub_choice *out,
                          dnk_error *err) {
    search result = *tag ? find(listing, false, tag) : find_default(listing);
    if (result.count == 0) result = find(listing, true, tag);
    *out = result.found;
    if (result.count == 1) return DNK_OK;
    if (result.count > 1) {
        return dnk_hub_fail(err, DNK_INVALID_ARGUMENT, "%zu files could be meant; give one's name as the tag: %s",
                            result.count, result.names);
    }
    char tags[sizeof result.names];
    dnk_hub_list_tags(listing, tags, sizeof tags);
    if (!*tags) return dnk_hub_fail(err, DNK_NOT_FOUND, "the %s has no GGUF or ONNX file", holder);
    return dnk_hub_fail(err, DNK_NOT_FOUND, "the %s has no file tagged '%s'; it has %s", holder, tag, tags);
}

void dnk_hub_choice_part(const dnk_hub_choice *choice, unsigned index, char out[DNK_HUB_MAX_NAME + 1]) {
    snprintf(out, DNK_HUB_MAX_NAME + 1, "%.*s-%05u%s", (int)choice->stem, choice->name, index + 1,
             choice->name + choice->stem + 1 + PART_DIGITS);
}
