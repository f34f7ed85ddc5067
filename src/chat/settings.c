#include "chat/settings.h"

#include <math.h>

#include "platform/file.h"
#include "tokenizer/config.h"
#include "tokenizer/unicode.h"

enum { SETTINGS_VERSION = 1, TEMPLATE_BYTES = 1 << 20 };

typedef struct packer {
    const char *folder;
    json_t *templates, *tokens, *end_ids;
    dnk_error *err;
} packer;

static dnk_status set(packer *p, json_t *object, const char *key, json_t *value) {
    return json_object_set(object, key, value) == 0 ? DNK_OK : dnk_fail_memory(p->err);
}

/* Gives the file's object to `read`, unless there is no such file. */
static dnk_status read_json(packer *p, const char *name, dnk_status (*read)(packer *, json_t *)) {
    json_t *root = NULL;
    dnk_status status = dnk_json_load(p->folder, name, DNK_JSON_CONFIG_BYTES, 0, &root, p->err);
    if (status != DNK_OK) return status == DNK_NOT_FOUND ? DNK_OK : status;
    status = read(p, root);
    json_decref(root);
    return dnk_path_annotate(p->err, status, p->folder, name);
}

static dnk_status read_template_file(packer *p, const char *file_name, const char *name) {
    dnk_path path;
    dnk_bytes file;
    DNK_TRY(dnk_path_join(p->folder, file_name, &path, p->err));
    dnk_status status = dnk_file_map(path.text, TEMPLATE_BYTES, &file, p->err);
    if (status != DNK_OK) return status == DNK_NOT_FOUND ? DNK_OK : status;
    const dnk_str text = file.size > 0 ? dnk_text_of(file) : dnk_str_of("");
    if (dnk_unicode_check(text, p->err) != DNK_OK) {
        status = DNK_INVALID_MODEL;
    } else if (json_object_set_new(p->templates, name, json_stringn_nocheck(text.data, text.size)) != 0) {
        status = dnk_fail_memory(p->err);
    }
    dnk_file_unmap(file);
    return dnk_annotate(p->err, status, "%s", path.text);
}

/* The first file that has any template supplies them all. */
static dnk_status read_templates(packer *p, json_t *root) {
    json_t *value = json_object_get(root, "chat_template");
    if (!value || json_is_null(value) || json_object_size(p->templates) > 0) return DNK_OK;
    if (json_is_string(value)) return set(p, p->templates, "default", value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *name = dnk_json_text(json_object_get(json_array_get(value, i), "name"));
        json_t *source = json_object_get(json_array_get(value, i), "template");
        if (!name || !json_is_string(source)) {
            return dnk_fail(p->err, DNK_INVALID_MODEL, "chat_template %zu needs a name and a template", i);
        }
        DNK_TRY(set(p, p->templates, name, source));
    }
    return json_is_array(value) ? DNK_OK
                                : dnk_fail(p->err, DNK_INVALID_MODEL, "chat_template must be a string or a list");
}

static dnk_status read_tokens(packer *p, json_t *config) {
    json_t *named = dnk_tokenizer_config_named(config);
    dnk_status status = named ? DNK_OK : dnk_fail_memory(p->err);
    for (void *at = json_object_iter(named); at && status == DNK_OK; at = json_object_iter_next(named, at)) {
        status = set(p, p->tokens, json_object_iter_key(at), dnk_tokenizer_config_spelling(json_object_iter_value(at)));
    }
    json_decref(named);
    return status;
}

static dnk_status read_end_ids(packer *p, json_t *root) {
    json_t *value = json_object_get(root, "eos_token_id");
    if (!value || json_is_null(value)) return DNK_OK;
    const size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        const double id = json_number_value(item);
        if (!json_is_number(item) || id != floor(id) || id > INT32_MAX) {
            return dnk_fail(p->err, DNK_INVALID_MODEL, "eos_token_id must be a token id or a list of them");
        }
        if (id < 0) continue; /* Some files write -1 for none. */
        if (json_array_append_new(p->end_ids, json_integer((json_int_t)id)) != 0) return dnk_fail_memory(p->err);
    }
    return DNK_OK;
}

static dnk_status read_genai_end_ids(packer *p, json_t *root) {
    return read_end_ids(p, json_object_get(root, "model"));
}

static dnk_status read_tokenizer_config(packer *p) {
    json_t *config = NULL;
    dnk_status status = dnk_tokenizer_config_load(p->folder, &config, p->err);
    if (status == DNK_OK) {
        status = dnk_path_annotate(p->err, read_templates(p, config), p->folder, "tokenizer_config.json");
    }
    if (status == DNK_OK) status = read_tokens(p, config);
    json_decref(config);
    return status;
}

static dnk_status read_folder(packer *p) {
    DNK_TRY(read_template_file(p, "chat_template.jinja", "default"));
    DNK_TRY(read_template_file(p, "additional_chat_templates/tool_use.jinja", "tool_use"));
    DNK_TRY(read_tokenizer_config(p));
    DNK_TRY(read_json(p, "chat_template.json", read_templates));
    DNK_TRY(read_json(p, "config.json", read_end_ids));
    DNK_TRY(read_json(p, "genai_config.json", read_genai_end_ids));
    return read_json(p, "generation_config.json", read_end_ids);
}

static dnk_status gather(packer *p, json_t *implied) {
    DNK_TRY(read_tokens(p, implied));
    if (p->folder) DNK_TRY(read_folder(p));
    DNK_TRY(read_templates(p, implied));
    return read_end_ids(p, implied);
}

dnk_status dnk_chat_settings_pack(const char *folder, json_t *implied, dnk_buffer *out, dnk_error *err) {
    json_t *root = json_pack("{s:i, s:{}, s:{}, s:[]}", "version", SETTINGS_VERSION, "templates", "tokens", "end_ids");
    if (!root) return dnk_fail_memory(err);
    packer p = {.folder = folder,
                .templates = json_object_get(root, "templates"),
                .tokens = json_object_get(root, "tokens"),
                .end_ids = json_object_get(root, "end_ids"),
                .err = err};
    dnk_status status = gather(&p, implied);
    json_t *note = json_object_get(implied, "note");
    if (status == DNK_OK && note) status = set(&p, root, "note", note);
    if (status == DNK_OK && !dnk_json_write(root, out)) status = dnk_fail_memory(err);
    json_decref(root);
    return status;
}

static dnk_status add_end_id(dnk_chat_settings *settings, int32_t id, dnk_error *err) {
    for (size_t i = 0; i < settings->end_count; i++) {
        if (settings->end_ids[i] == id) return DNK_OK;
    }
    if (settings->end_count == DNK_MAX_END_IDS) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "the model is over the limit of %d end-of-turn ids", DNK_MAX_END_IDS);
    }
    settings->end_ids[settings->end_count++] = id;
    return DNK_OK;
}

static dnk_status unpack(dnk_bytes packed, const dnk_vocabulary *vocabulary, dnk_chat_settings *out, dnk_error *err) {
    DNK_TRY(dnk_json_parse(packed, 0, &out->root, err));
    const json_int_t version = json_integer_value(json_object_get(out->root, "version"));
    if (version != SETTINGS_VERSION) {
        return dnk_fail(err, DNK_UNSUPPORTED, "their version is %lld, and this library reads version %d",
                        (long long)version, SETTINGS_VERSION);
    }
    out->note = dnk_json_text(json_object_get(out->root, "note"));
    out->templates = json_object_get(out->root, "templates");
    out->tokens = json_object_get(out->root, "tokens");
    const json_t *ids = json_object_get(out->root, "end_ids");
    if (!json_is_object(out->templates) || !json_is_object(out->tokens) || !json_is_array(ids)) {
        return dnk_fail(err, DNK_INVALID_MODEL, "templates, tokens or end_ids is missing");
    }
    for (size_t i = 0; i < json_array_size(ids); i++) {
        size_t id = 0;
        if (!dnk_json_size(json_array_get(ids, i), &id) || id > INT32_MAX) {
            return dnk_fail(err, DNK_INVALID_MODEL, "end id %zu is not a token id", i);
        }
        DNK_TRY(add_end_id(out, (int32_t)id, err));
    }
    const char *eos = dnk_json_text(json_object_get(out->tokens, "eos_token"));
    const int32_t eos_id = eos ? dnk_vocabulary_find(vocabulary, dnk_str_of(eos)) : -1;
    return eos_id < 0 ? DNK_OK : add_end_id(out, eos_id, err);
}

dnk_status dnk_chat_settings_open(dnk_bytes packed, const dnk_vocabulary *vocabulary, dnk_chat_settings *out,
                                  dnk_error *err) {
    *out = (dnk_chat_settings){0};
    const dnk_status status = unpack(packed, vocabulary, out, err);
    return dnk_annotate(err, status, "the chat settings");
}

void dnk_chat_settings_close(dnk_chat_settings *settings) {
    json_decref(settings->root);
    settings->root = NULL;
}
