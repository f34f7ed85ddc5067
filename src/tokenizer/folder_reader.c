/* A model's folder: which tokenizer it has and, where that is not a tokenizer.json, what transformers' class for it
 * would add. */
#include "base/size.h"
#include "formats/placeholder.h"
#include "platform/file.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/chatglm.h"
#include "tokenizer/config.h"
#include "tokenizer/json_reader.h"

typedef struct folder {
    const char *path;
    dnk_tokenizer_source *source;
    json_t *implied;
    dnk_error *err;
    json_t *config; /* tokenizer_config.json */
    json_t *model;  /* config.json, or NULL. */
    json_t *listed; /* added_tokens.json */
} folder;

static bool has(const folder *f, const char *name) {
    dnk_path path;
    dnk_file_info info;
    return dnk_path_join(f->path, name, &path, NULL) != DNK_OK ||
           dnk_file_stat(path.text, &info, NULL) != DNK_NOT_FOUND;
}

static dnk_status in_file(const folder *f, dnk_status status, const char *name) {
    return dnk_path_annotate(f->err, status, f->path, name);
}

/* Copies a file into the source's arena. */
static dnk_status load(folder *f, const char *name, dnk_bytes *out) {
    dnk_path path;
    dnk_bytes file;
    DNK_TRY(dnk_path_join(f->path, name, &path, f->err));
    DNK_TRY(dnk_file_map(path.text, DNK_TOKENIZER_FILE_BYTES, &file, f->err));
    dnk_status status = in_file(f, dnk_refuse_placeholder(file, f->err), name);
    if (status == DNK_OK) {
        *out = (dnk_bytes){dnk_arena_copy(&f->source->arena, file.data, file.size, 1), file.size};
        if (!out->data) status = dnk_fail_memory(f->err);
    }
    dnk_file_unmap(file);
    return status;
}

static dnk_status load_companions(folder *f) {
    if (has(f, "config.json")) {
        DNK_TRY(dnk_json_load(f->path, "config.json", DNK_JSON_CONFIG_BYTES, 0, &f->model, f->err));
    }
    if (has(f, "added_tokens.json") && !json_object_get(f->config, "added_tokens_decoder")) {
        static const dnk_json_cap caps[] = {{"added tokens", DNK_MAX_ADDED, .is_object = true}, {0}};
        return dnk_json_load_capped(f->path, "added_tokens.json", DNK_JSON_CONFIG_BYTES, 0, caps, &f->listed, f->err);
    }
    f->listed = json_object();
    return f->listed ? DNK_OK : dnk_fail_memory(f->err);
}

/* Empty if there is no such string. */
static const char *text_in(const json_t *object, const char *key) {
    const char *text = dnk_json_text(json_object_get(object, key));
    return text ? text : "";
}

static const char *class_name(const folder *f) {
    const char *name = text_in(f->config, "tokenizer_class");
    return *name ? name : text_in(f->model, "tokenizer_class");
}

static dnk_status read_flag(folder *f, const char *key, bool fallback, bool *out) {
    uint32_t flag = 0;
    const dnk_status status = dnk_reader_flag(&(dnk_json_reader){.err = f->err}, f->config, key, fallback, 1, &flag);
    *out = flag;
    return in_file(f, status, "tokenizer_config.json");
}

/* The tokens that the configuration names take the place of the implied ones, even where it says null. */
static dnk_status add_tokens(folder *f) {
    for (void *at = json_object_iter(f->config); at; at = json_object_iter_next(f->config, at)) {
        json_object_del(f->implied, json_object_iter_key(at));
    }
    for (void *at = json_object_iter(f->implied); at; at = json_object_iter_next(f->implied, at)) {
        if (json_object_set(f->config, json_object_iter_key(at), json_object_iter_value(at)) != 0) {
            return dnk_fail_memory(f->err);
        }
    }
    return in_file(f, dnk_source_add_configured(f->config, f->listed, f->source, f->err), "tokenizer_config.json");
}

static dnk_status frame_with(folder *f, const char *flag, const char *name, bool usual, bool before) {
    const json_t *token = dnk_tokenizer_config_spelling(json_object_get(f->config, name));
    bool wanted = false;
    DNK_TRY(read_flag(f, flag, usual, &wanted));
    if (!wanted || json_string_length(token) == 0) return DNK_OK;
    dnk_str spelling;
    DNK_TRY(dnk_reader_string(&(dnk_json_reader){.source = f->source, .err = f->err}, token, name, &spelling));
    dnk_source_frame(f->source, spelling, before);
    return DNK_OK;
}

static dnk_status add_frame(folder *f, bool adds_bos) {
    DNK_TRY(frame_with(f, "add_bos_token", "bos_token", adds_bos, true));
    return frame_with(f, "add_eos_token", "eos_token", false, false);
}

/* ---- SentencePiece ---- */

static bool is_chatglm(const folder *f) {
    if (*class_name(f)) return strcmp(class_name(f), "ChatGLMTokenizer") == 0;
    return strcmp(text_in(f->model, "model_type"), "chatglm") == 0;
}

static bool is_named(const folder *f, const char *word) {
    return strcasestr(text_in(f->config, "name_or_path"), word) || strcasestr(text_in(f->model, "_name_or_path"), word);
}

static bool has_added(const folder *f, const char *spelling) {
    for (size_t i = 0; i < f->source->added_count; i++) {
        if (dnk_str_is(f->source->added[i].spelling, spelling)) return true;
    }
    return false;
}

/* ChatGLM2 and ChatGLM3 have the same class, model type and pieces. */
static dnk_status use_chatglm(folder *f) {
    static const char guess[] = "nothing says whether this is ChatGLM2 or ChatGLM3, so chats take ChatGLM2's turns; "
                                "to settle it, set _name_or_path in config.json to chatglm2 or chatglm3";
    const char *template = text_in(f->config, "chat_template");
    const bool third =
        strstr(template, "<|") || has(f, "chat_template.jinja") || has_added(f, "<|user|>") || is_named(f, "chatglm3");
    if (!third && !*template && !is_named(f, "chatglm2")) {
        DNK_TRY(dnk_imply(f->implied, "note", dnk_str_of(guess), f->err));
    }
    return dnk_source_use_chatglm(f->source, third, true, f->implied, f->err);
}

static dnk_status read_sentencepiece(folder *f, dnk_bytes file) {
    DNK_TRY(in_file(f, dnk_source_read_sentencepiece(file, f->source, f->implied, f->err), "tokenizer.model"));
    bool add_space = true, legacy = true;
    DNK_TRY(read_flag(f, "add_prefix_space", true, &add_space));
    DNK_TRY(read_flag(f, "legacy", true, &legacy));
    const uint32_t scoring = f->source->scoring | (legacy ? 0 : DNK_SCORING_FIRST_ONLY);
    dnk_source_use_pieces(f->source, add_space ? scoring : scoring & ~(uint32_t)DNK_SCORING_ADD_SPACE);
    DNK_TRY(add_tokens(f));
    return is_chatglm(f) ? use_chatglm(f) : add_frame(f, true);
}

/* ---- Byte-level vocabularies ---- */

static dnk_status find_pre_tokenizer(const folder *f, const dnk_byte_level **out) {
    const char *class = class_name(f), *type = text_in(f->model, "model_type");
    *out = *class ? dnk_byte_level_of_class(dnk_str_of(class)) : dnk_byte_level_of_model(dnk_str_of(type));
    if (*out) return DNK_OK;
    if (!*class && !*type) {
        return dnk_fail(f->err, DNK_UNSUPPORTED,
                        "nothing says how to cut a text into words: tokenizer_config.json has no tokenizer_class, and "
                        "config.json no model_type");
    }
    return dnk_fail(f->err, DNK_UNSUPPORTED,
                    "the pre-tokenizer of the %s '%.100s' is not known; the model needs its tokenizer.json",
                    *class ? "tokenizer_class" : "model_type", *class ? class : type);
}

static dnk_status use_byte_level(folder *f, const dnk_byte_level *row) {
    dnk_source_steps *steps = &f->source->steps;
    bool add_space = false;
    DNK_TRY(read_flag(f, "add_prefix_space", false, &add_space));
    if (row->composes) steps->items[steps->count++] = (dnk_text_step){DNK_STEP_NORMALIZE, .options = DNK_STEP_COMPOSE};
    f->source->normalizer_count = steps->count;
    if (add_space) {
        steps->items[steps->count++] =
            (dnk_text_step){DNK_STEP_PREPEND, DNK_STEP_IF_ABSENT, .content = dnk_str_of(" ")};
    }
    dnk_source_use_byte_level(f->source, row);
    if (row->start) DNK_TRY(dnk_imply(f->implied, "bos_token", dnk_str_of(row->start), f->err));
    DNK_TRY(dnk_imply(f->implied, "eos_token", dnk_str_of(row->end), f->err));
    DNK_TRY(add_tokens(f));
    if (row != dnk_byte_level_named(dnk_str_of("glm4"))) return add_frame(f, row->adds_bos);
    dnk_source_use_glm4(f->source);
    return DNK_OK;
}

static dnk_status read_tiktoken(folder *f, dnk_str text) {
    const dnk_byte_level *row = NULL;
    dnk_status status = find_pre_tokenizer(f, &row);
    if (status == DNK_OK) status = dnk_source_read_tiktoken(text, f->source, f->err);
    DNK_TRY(in_file(f, dnk_annotate(f->err, status, "as a tiktoken file"), "tokenizer.model"));
    f->source->flags |= DNK_IMAGE_IGNORE_MERGES;
    return use_byte_level(f, row);
}

static dnk_status read_vocab(folder *f) {
    const dnk_byte_level *row = NULL;
    dnk_bytes merges;
    DNK_TRY(load_companions(f));
    DNK_TRY(in_file(f, find_pre_tokenizer(f, &row), "vocab.json"));
    DNK_TRY(dnk_source_read_vocab(f->path, f->source, f->err));
    DNK_TRY(load(f, "merges.txt", &merges));
    DNK_TRY(in_file(f, dnk_source_read_merges(dnk_text_of(merges), f->source, f->err), "merges.txt"));
    return use_byte_level(f, row);
}

/* ---- The choice ---- */

static dnk_status read_model(folder *f) {
    dnk_bytes file;
    DNK_TRY(load_companions(f));
    DNK_TRY(load(f, "tokenizer.model", &file));
    return dnk_is_tiktoken(dnk_text_of(file)) ? read_tiktoken(f, dnk_text_of(file)) : read_sentencepiece(f, file);
}

static dnk_status read_json(folder *f) {
    DNK_TRY(dnk_source_read_json(f->path, f->source, f->err));
    return in_file(f, dnk_source_add_configured(f->config, NULL, f->source, f->err), "tokenizer_config.json");
}

/* The first that the folder has is its tokenizer. */
static const struct {
    const char *name;
    dnk_status (*read)(folder *f);
} kinds[] = {{"tokenizer.json", read_json}, {"tokenizer.model", read_model}, {"vocab.json", read_vocab}};

/* DNK_COUNT_OF(kinds) if it has none. */
static size_t find_kind(const folder *f) {
    size_t kind = 0;
    while (kind < DNK_COUNT_OF(kinds) && !has(f, kinds[kind].name)) kind++;
    return kind;
}

dnk_status dnk_source_read_folder(const char *path, dnk_tokenizer_source *source, json_t *implied,
                                  const char **out_name, dnk_error *err) {
    folder f = {.path = path, .source = source, .implied = implied, .err = err};
    const size_t kind = find_kind(&f);
    if (kind == DNK_COUNT_OF(kinds)) {
        return dnk_fail(err, DNK_NOT_FOUND, "%s has no tokenizer.json, tokenizer.model or vocab.json", path);
    }
    *out_name = kinds[kind].name;
    dnk_status status = dnk_tokenizer_config_load(path, &f.config, err);
    if (status == DNK_OK) status = kinds[kind].read(&f);
    json_decref(f.config);
    json_decref(f.model);
    json_decref(f.listed);
    return status;
}
