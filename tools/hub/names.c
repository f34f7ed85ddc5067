#include "names.h"

#include "hub.h"

#include <string.h>

/* Copies the owner or the name that starts `text`, and returns what follows it; NULL if it is not valid. */
static const char *parse_part(const char *text, char out[DNK_HUB_MAX_ID_PART + 1]) {
    const size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.");
    if (length == 0 || length > DNK_HUB_MAX_ID_PART) return NULL;
    memcpy(out, text, length);
    out[length] = '\0';
    if (strchr("-.", out[0]) || strchr("-.", out[length - 1]) || strstr(out, "--") || strstr(out, "..")) return NULL;
    if (length >= 4 && strcmp(out + length - 4, ".git") == 0) return NULL;
    return text + length;
}

/* Copies what follows `mark`, up to `other`, if `text` starts with it. Returns the rest; NULL if it is not valid. */
static const char *parse_suffix(const char *text, char mark, char other, char out[DNK_HUB_MAX_NAME + 1]) {
    if (!text || *text != mark) return text;
    const size_t length = strcspn(text + 1, (const char[]){other, '\0'});
    if (length > DNK_HUB_MAX_NAME) return NULL;
    memcpy(out, text + 1, length);
    out[length] = '\0';
    return dnk_hub_is_safe_name(out) ? text + 1 + length : NULL;
}

bool dnk_hub_parse_id(const char *text, dnk_hub_id *out) {
    const char *rest = parse_part(text, out->owner);
    if (!rest || *rest != '/') return false;
    rest = parse_part(rest + 1, out->name);
    memcpy(out->revision, "main", sizeof "main");
    out->tag[0] = '\0';
    rest = parse_suffix(rest, ':', '@', out->tag);
    rest = parse_suffix(rest, '@', ':', out->revision); /* Git allows no colon in one. */
    if (!out->tag[0]) rest = parse_suffix(rest, ':', '@', out->tag);
    return rest && *rest == '\0';
}

bool dnk_hub_is_id(const char *text) {
    dnk_hub_id id;
    return dnk_hub_parse_id(text, &id);
}

bool dnk_hub_is_safe_name(const char *name) {
    if (strlen(name) > DNK_HUB_MAX_NAME) return false;
    for (const char *c = name; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == 0x7F || *c == '\\') return false;
    }
    for (;;) {
        const size_t length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length) return false; /* Empty, "." or "..". */
        if (name[length] == '\0') return true;
        name += length + 1;
    }
}

static bool is_hex(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

bool dnk_hub_is_commit(const char *text) {
    return is_hex(text, DNK_HUB_SHA1_DIGITS);
}

bool dnk_hub_is_hash(const char *text) {
    return is_hex(text, DNK_HUB_SHA1_DIGITS) || is_hex(text, DNK_HUB_SHA256_DIGITS);
}
