#include "settings.h"

#include "report.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACE " \t\r\n"

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either_variable(const char *first, const char *second) {
    return variable(first) ? variable(first) : variable(second);
}

bool dnk_hub_read_switch(const char *name) {
    const char *value = variable(name);
    return value &&
           (!strcmp(value, "1") || !strcasecmp(value, "on") || !strcasecmp(value, "yes") || !strcasecmp(value, "true"));
}

/* Joins `base`, in which a leading ~ is the home folder, and `rest`. */
static dnk_status expand_path(const char *base, const char *rest, char out[DNK_HUB_MAX_SETTING], dnk_error *err) {
    const bool in_home = base[0] == '~' && (base[1] == '/' || base[1] == '\0');
    const char *home = in_home ? variable("HOME") : "";
    if (!home) return dnk_hub_fail(err, DNK_NOT_FOUND, "there is no folder for downloads: set HOME or HF_HOME");
    if (snprintf(out, DNK_HUB_MAX_SETTING, "%s%s%s", home, base + in_home, rest) >= DNK_HUB_MAX_SETTING) {
        return dnk_hub_fail(err, DNK_LIMIT_EXCEEDED, "a Hugging Face path is over the limit of %d bytes: %s",
                            DNK_HUB_MAX_SETTING - 1, base);
    }
    return DNK_OK;
}

/* The path that `chosen` gives, if any; otherwise `entry` inside HF_HOME. */
static dnk_status locate(const char *chosen, const char *entry, char out[DNK_HUB_MAX_SETTING], dnk_error *err) {
    if (chosen) return expand_path(chosen, "", out, err);
    const char *hub_home = variable("HF_HOME");
    if (hub_home) return expand_path(hub_home, entry, out, err);
    const char *user_cache = variable("XDG_CACHE_HOME");
    char rest[32];
    snprintf(rest, sizeof rest, "/huggingface%s", entry);
    return expand_path(user_cache ? user_cache : "~/.cache", rest, out, err);
}

dnk_status dnk_hub_read_cache_root(char out[DNK_HUB_MAX_SETTING], dnk_error *err) {
    return locate(either_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "/hub", out, err);
}

/* No message quotes the token. */
static dnk_status copy_token(const char *text, char out[DNK_HUB_MAX_SETTING], dnk_error *err) {
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0) text += 3;
    text += strspn(text, SPACE);
    size_t length = 0;
    while (text[length] > ' ' && text[length] < 0x7F) length++;
    if (length >= DNK_HUB_MAX_SETTING || text[length + strspn(text + length, SPACE)] != '\0') {
        return dnk_hub_fail(err, DNK_INVALID_ARGUMENT,
                            "the Hugging Face token (HF_TOKEN, or the token file) must be one word of ASCII");
    }
    memcpy(out, text, length);
    out[length] = '\0';
    return DNK_OK;
}

static dnk_status read_token(char out[DNK_HUB_MAX_SETTING], dnk_error *err) {
    out[0] = '\0';
    if (dnk_hub_read_switch("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return DNK_OK;
    const char *given = either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (given) return copy_token(given, out, err);

    char path[DNK_HUB_MAX_SETTING];
    FILE *file = locate(variable("HF_TOKEN_PATH"), "/token", path, NULL) == DNK_OK ? fopen(path, "rbe") : NULL;
    if (!file) return DNK_OK;
    char text[DNK_HUB_MAX_SETTING + 1];
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return copy_token(text, out, err);
}

static dnk_status read_timeout(const char *name, double *out, dnk_error *err) {
    const char *text = variable(name);
    *out = 10;
    if (!text) return DNK_OK;
    char *end = NULL;
    *out = (double)strtoll(text, &end, 10);
    if (*out <= 0 || end[strspn(end, SPACE)] != '\0') {
        return dnk_hub_fail(err, DNK_INVALID_ARGUMENT, "%s must be a whole number of seconds, not '%s'", name, text);
    }
    return DNK_OK;
}

dnk_status dnk_hub_read_network(dnk_hub_network *out, dnk_error *err) {
    const char *endpoint = variable("HF_ENDPOINT");
    if (!endpoint) endpoint = "https://huggingface.co";
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/') length--;
    if (length >= sizeof out->endpoint) {
        return dnk_hub_fail(err, DNK_LIMIT_EXCEEDED, "HF_ENDPOINT is over the limit of %d bytes",
                            DNK_HUB_MAX_SETTING - 1);
    }
    memcpy(out->endpoint, endpoint, length);
    out->endpoint[length] = '\0';
    out->ca_bundle = either_variable("CURL_CA_BUNDLE", "SSL_CERT_FILE");
    out->ca_folder = variable("SSL_CERT_DIR");

    dnk_status status = read_timeout("HF_HUB_ETAG_TIMEOUT", &out->metadata_timeout, err);
    if (status == DNK_OK) status = read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", &out->download_timeout, err);
    return status == DNK_OK ? read_token(out->token, err) : status;
}
