#include "tokenizer/config.h"

#include "base/size.h"
#include "tokenizer/image.h"

static const dnk_json_cap caps[] = {{"added tokens", DNK_MAX_ADDED, {"added_tokens_decoder"}, .is_object = true},
                                    {"added tokens", DNK_MAX_ADDED, .path = {"extra_special_tokens"}},
                                    {"added tokens", DNK_MAX_ADDED, .path = {"additional_special_tokens"}},
                                    {0}};

static dnk_status update_from(json_t *config, const char *folder, const char *name, dnk_error *err) {
    json_t *root = NULL;
    /* Transformers saves an unlimited model_max_length as an integer of 31 digits. */
    dnk_status status =
        dnk_json_load_capped(folder, name, DNK_JSON_CONFIG_BYTES, JSON_DECODE_INT_AS_REAL, caps, &root, err);
    if (status == DNK_OK && json_object_update(config, root) != 0) status = dnk_fail_memory(err);
    json_decref(root);
    return status == DNK_NOT_FOUND ? DNK_OK : status;
}

dnk_status dnk_tokenizer_config_load(const char *folder, json_t **out, dnk_error *err) {
    *out = json_object();
    if (!*out) return dnk_fail_memory(err);
    DNK_TRY(update_from(*out, folder, "tokenizer_config.json", err));
    if (json_object_get(*out, "added_tokens_decoder")) return DNK_OK;
    return update_from(*out, folder, "special_tokens_map.json", err);
}

json_t *dnk_tokenizer_config_spelling(json_t *token) {
    json_t *spelling = json_is_object(token) ? json_object_get(token, "content") : token;
    return json_is_string(spelling) ? spelling : NULL;
}

/* False when memory runs out. */
static bool name_token(json_t *named, const char *name, json_t *token) {
    return !dnk_tokenizer_config_spelling(token) || json_object_set(named, name, token) == 0;
}

json_t *dnk_tokenizer_config_named(json_t *config) {
    static const char *const usual[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};
    json_t *named = json_object(), *token = NULL, *extra = json_object_get(config, "extra_special_tokens");
    bool done = named != NULL;
    for (size_t i = 0; i < DNK_COUNT_OF(usual); i++) {
        done = done && name_token(named, usual[i], json_object_get(config, usual[i]));
    }
    const char *name = NULL;
    json_object_foreach(config, name, token) {
        const char *suffix = strrchr(name, '_');
        if (suffix && strcmp(suffix, "_token") == 0) done = done && name_token(named, name, token);
    }
    json_object_foreach(extra, name, token) done = done && name_token(named, name, token);
    if (done) return named;
    json_decref(named);
    return NULL;
}
