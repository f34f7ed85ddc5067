/* The tokenizer in a GGUF file's metadata, as llama.cpp understands it, except where that is known to differ from the
 * model's own. */
#include <strings.h>

#include "base/size.h"
#include "tokenizer/byte_level.h"
#include "tokenizer/chatglm.h"
#include "tokenizer/unicode.h"

#define KEY(name) "tokenizer.ggml." name

/* Tokens that end a reply, and others that are special, whatever type the file gives them. */
static const char *const ends[] = {"<|eot_id|>",
                                   "<|eom_id|>",
                                   "<|eot|>",
                                   "<|im_end|>",
                                   "<|end|>",
                                   "<|return|>",
                                   "<|call|>",
                                   "<|calls|>",
                                   "<|flush|>",
                                   "<end_of_turn>",
                                   "<|endoftext|>",
                                   "<|end_of_text|>",
                                   "</s>",
                                   "<eos>",
                                   "<EOT>",
                                   "_<EOT>",
                                   "[EOT]",
                                   "[EOS]",
                                   "<end_of_utterance>",
                                   "<｜end▁of▁sentence｜>",
                                   NULL};
static const char *const glm_ends[] = {"<|user|>", "<|observation|>", NULL};
static const char *const turn_starts[] = {"<start_of_turn>", "<|im_start|>", "<|start_header_id|>", "<|end_header_id|>",
                                          "<|system|>",      "<|user|>",     "<|assistant|>",       NULL};
static const char *const fill_pads[] = {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", NULL};
static const char *const fill_repositories[] = {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>",
                                                "<REPO>",       "<reponame>",    NULL};
static const char *const fill_separators[] = {"<|file_sep|>", NULL};
static const char *const fill_prefixes[] = {
    "<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>", NULL};
static const char *const fill_suffixes[] = {
    "<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>", NULL};
static const char *const fill_middles[] = {
    "<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>", NULL};

/* A token with a job. Where no key gives its id, it is known by its spelling. */
typedef struct role {
    const char *key, *old_key;
    const char *variable; /* Its name in templates. */
    const char *const *spellings;
    bool ends_reply;
} role;

enum { UNKNOWN, BOS, EOS }; /* In `roles`, and also their usual ids in a `llama` vocabulary. */

static const role roles[] = {
    {KEY("unknown_token_id"), .variable = "unk_token"},
    {KEY("bos_token_id"), .variable = "bos_token"},
    {KEY("eos_token_id"), .variable = "eos_token", .ends_reply = true},
    {KEY("padding_token_id"), .variable = "pad_token"},
    {KEY("eot_token_id"), .ends_reply = true},
    {KEY("eom_token_id"), .ends_reply = true},
    {KEY("fim_pad_token_id"), .spellings = fill_pads, .ends_reply = true},
    {KEY("fim_rep_token_id"), .spellings = fill_repositories, .ends_reply = true},
    {KEY("fim_sep_token_id"), .spellings = fill_separators, .ends_reply = true},
    {KEY("fim_pre_token_id"), KEY("prefix_token_id"), .spellings = fill_prefixes},
    {KEY("fim_suf_token_id"), KEY("suffix_token_id"), .spellings = fill_suffixes},
    {KEY("fim_mid_token_id"), KEY("middle_token_id"), .spellings = fill_middles},
};

typedef struct reader {
    const dnk_gguf *file;
    dnk_tokenizer_source *source;
    json_t *implied, *end_ids;
    dnk_error *err;
    int64_t ids[DNK_COUNT_OF(roles)]; /* -1 for none. */
    dnk_str architecture;
    bool adds_bos;
    bool is_gemma, is_glm, is_phi3;
    bool has_roles; /* Of ChatGLM3. */
} reader;

static bool is_among(dnk_str spelling, const char *const *list) {
    for (; list && *list; list++) {
        if (spelling.size > 0 && spelling.data[0] == **list && dnk_str_is(spelling, *list)) return true;
    }
    return false;
}

static dnk_status find_strings(reader *r, const char *key, const dnk_gguf_value **out) {
    *out = dnk_gguf_find(r->file, key);
    if (*out && (*out)->is_array && (*out)->kind == DNK_GGUF_STRING) return DNK_OK;
    return dnk_fail(r->err, DNK_INVALID_MODEL, "%s %s", key, *out ? "must be a list of strings" : "is missing");
}

static dnk_status next_text(reader *r, dnk_bytes *rest, const char *key, size_t index, dnk_str *out) {
    *out = dnk_gguf_next_string(rest);
    if (dnk_unicode_check(*out, r->err) == DNK_OK) return DNK_OK;
    return dnk_annotate(r->err, DNK_INVALID_MODEL, "item %zu of %s", index, key);
}

/* Leaves *out as it is if the file has no such list. */
static dnk_status number_of_token(reader *r, const dnk_gguf_value *list, size_t id, double *out) {
    if (!list || dnk_gguf_number_at(list, id, out)) return DNK_OK;
    return dnk_fail(r->err, DNK_INVALID_MODEL, "%.*s must have a number for each token, and has none for token %zu",
                    DNK_STR_ARG(list->key), id);
}

/* An id outside the vocabulary is passed over: some files write 2^32 - 1 for none. */
static dnk_status read_role_ids(reader *r, size_t count) {
    for (size_t i = 0; i < DNK_COUNT_OF(roles); i++) {
        int64_t id = -1;
        DNK_TRY(dnk_gguf_integer(r->file, roles[i].key, &id, r->err));
        if (roles[i].old_key) DNK_TRY(dnk_gguf_integer(r->file, roles[i].old_key, &id, r->err));
        if (id < 0 || id >= (int64_t)count) id = r->source->scored && i <= EOS && i < count ? (int64_t)i : -1;
        r->ids[i] = id;
    }
    return DNK_OK;
}

static bool is_known_end(const reader *r, dnk_str spelling) {
    if (r->is_gemma && dnk_str_is(spelling, "</s>")) return false; /* It is the HTML tag. */
    return is_among(spelling, ends) || (r->is_glm && is_among(spelling, glm_ends));
}

/* Gives the token its roles, and makes it a control token if it was known by its spelling. */
static dnk_status cast(reader *r, const dnk_source_token *token, double *type) {
    bool ends_reply = is_known_end(r, token->spelling);
    if (ends_reply || is_among(token->spelling, turn_starts)) *type = DNK_PIECE_CONTROL;
    for (size_t i = 0; i < DNK_COUNT_OF(roles); i++) {
        if (r->ids[i] < 0 && is_among(token->spelling, roles[i].spellings)) {
            r->ids[i] = token->id;
            *type = DNK_PIECE_CONTROL;
        }
        if (r->ids[i] != token->id) continue;
        ends_reply |= roles[i].ends_reply;
        if (roles[i].variable) DNK_TRY(dnk_imply(r->implied, roles[i].variable, token->spelling, r->err));
    }
    if (ends_reply && json_array_append_new(r->end_ids, json_integer(token->id)) != 0) return dnk_fail_memory(r->err);
    return DNK_OK;
}

/* Unlike SentencePiece, llama.cpp cuts the text at user-defined tokens, and merges into unused ones. */
static void apply_type(reader *r, dnk_source_token *token, double type) {
    static const char *const keep_spaces[] = {"<unk>", "<s>", "<|endoftext|>", NULL};
    dnk_tokenizer_source *source = r->source;
    const bool special = type == DNK_PIECE_CONTROL || type == DNK_PIECE_UNKNOWN;
    if (source->scored && !special && type != DNK_PIECE_BYTE) token->flags = DNK_TOKEN_SCORED;
    if (!special && type != DNK_PIECE_DEFINED) return;
    uint32_t flags = special ? DNK_ADDED_SPECIAL : 0;
    if (r->is_phi3 && !is_among(token->spelling, keep_spaces)) flags |= DNK_ADDED_STRIP_RIGHT | DNK_ADDED_STRIP_ASCII;
    source->added[source->added_count++] = (dnk_source_added){token->spelling, flags, true, token->id};
    r->has_roles |= dnk_str_is(token->spelling, "<|observation|>");
}

static dnk_status read_tokens(reader *r) {
    dnk_tokenizer_source *source = r->source;
    const dnk_gguf_value *list = NULL, *types = dnk_gguf_find(r->file, KEY("token_type"));
    const dnk_gguf_value *scores = source->scored ? dnk_gguf_find(r->file, KEY("scores")) : NULL;
    DNK_TRY(find_strings(r, KEY("tokens"), &list));
    DNK_TRY(dnk_source_check_count("tokens", list->count, DNK_MAX_TOKENS, r->err));
    DNK_TRY(read_role_ids(r, list->count));
    source->tokens = dnk_arena_alloc(&source->arena, list->count, sizeof *source->tokens);
    if (!source->tokens) return dnk_fail_memory(r->err);
    DNK_TRY(dnk_source_reserve_added(source, list->count, r->err));
    dnk_bytes rest = list->items;
    for (size_t id = 0; id < list->count; id++) {
        dnk_source_token *token = &source->tokens[source->token_count++];
        double score = 0, type = DNK_PIECE_NORMAL;
        DNK_TRY(next_text(r, &rest, KEY("tokens"), id, &token->spelling));
        DNK_TRY(number_of_token(r, scores, id, &score));
        DNK_TRY(number_of_token(r, types, id, &type));
        token->id = (uint32_t)id;
        token->score = score == 0 ? 0 : (float)score; /* -0 ties with 0 here. */
        DNK_TRY(cast(r, token, &type));
        apply_type(r, token, type);
    }
    return DNK_OK;
}

static dnk_status read_merges(reader *r) {
    dnk_tokenizer_source *source = r->source;
    const dnk_gguf_value *list = NULL;
    DNK_TRY(find_strings(r, KEY("merges"), &list));
    DNK_TRY(dnk_source_check_count("merges", list->count, DNK_MAX_MERGES, r->err));
    source->merges = dnk_arena_alloc(&source->arena, list->count, sizeof *source->merges);
    if (!source->merges) return dnk_fail_memory(r->err);
    source->first_merge_counts = true;
    dnk_bytes rest = list->items;
    for (size_t i = 0; i < list->count; i++) {
        dnk_str line;
        DNK_TRY(next_text(r, &rest, KEY("merges"), i, &line));
        if (dnk_source_split_merge(line, &source->merges[source->merge_count++])) continue;
        return dnk_fail(r->err, DNK_INVALID_MODEL, "item %zu of %s is not two tokens with one space between", i,
                        KEY("merges"));
    }
    return DNK_OK;
}

static dnk_status read_gpt2(reader *r, dnk_str pre) {
    const dnk_byte_level *row = pre.size > 0 ? dnk_byte_level_named(pre) : dnk_byte_level_of_model(r->architecture);
    if (!row && pre.size > 0) {
        return dnk_fail(r->err, DNK_UNSUPPORTED, "the pre-tokenizer '%.*s' is not supported", DNK_STR_ARG(pre));
    }
    if (!row) {
        return dnk_fail(r->err, DNK_UNSUPPORTED,
                        "%s is missing, and the architecture '%.*s' does not tell how to cut a text into words; "
                        "get a newer conversion of the model",
                        KEY("pre"), DNK_STR_ARG(r->architecture));
    }
    r->adds_bos = row->adds_bos;
    dnk_source_use_byte_level(r->source, row);
    DNK_TRY(read_tokens(r));
    return read_merges(r);
}

static dnk_status read_llama(reader *r) {
    dnk_tokenizer_source *source = r->source;
    bool add_space = !r->is_gemma; /* Early files of Gemma lack the key. */
    DNK_TRY(dnk_gguf_flag(r->file, KEY("add_space_prefix"), &add_space, r->err));
    r->adds_bos = true;
    source->flags |= DNK_IMAGE_BYTE_FALLBACK;
    dnk_source_use_pieces(source, DNK_SCORING_MARK_SPACES | (add_space ? DNK_SCORING_ADD_SPACE : 0));
    DNK_TRY(read_tokens(r));
    if (r->ids[UNKNOWN] < 0) return DNK_OK;
    source->flags |= DNK_IMAGE_HAS_UNKNOWN;
    source->unknown = source->tokens[r->ids[UNKNOWN]].spelling;
    return DNK_OK;
}

static dnk_status frame_with(reader *r, const char *key, bool wanted, size_t which) {
    dnk_tokenizer_source *source = r->source;
    DNK_TRY(dnk_gguf_flag(r->file, key, &wanted, r->err));
    if (!wanted) return DNK_OK;
    if (r->ids[which] < 0) {
        return dnk_fail(r->err, DNK_INVALID_MODEL, "%s is true, but %s names no token", key, roles[which].key);
    }
    source->frame[source->frame_count] = (uint32_t)r->ids[which];
    dnk_source_frame(source, dnk_str_of(""), which == BOS);
    return DNK_OK;
}

static bool mentions(dnk_str text, const char *word) {
    for (size_t at = 0; at + strlen(word) <= text.size; at++) {
        if (strncasecmp(text.data + at, word, strlen(word)) == 0) return true;
    }
    return false;
}

/* llama.cpp adds BOS to a chat as to any text, so some converters take it out of the template. */
static json_t *with_bos(const reader *r, dnk_str text) {
    const char *bos = dnk_json_text(json_object_get(r->implied, "bos_token"));
    const bool lacks_it = r->source->frame_before > 0 && bos && !mentions(text, "bos_token") &&
                          !memmem(text.data, text.size, bos, strlen(bos));
    return json_pack("s+%", lacks_it ? "{{ bos_token }}" : "", text.data, text.size);
}

static dnk_status read_template(reader *r, const char *key, const char *name) {
    dnk_str text = {0};
    DNK_TRY(dnk_gguf_string(r->file, key, &text, r->err));
    if (text.size == 0) return DNK_OK;
    if (dnk_unicode_check(text, r->err) != DNK_OK) return dnk_annotate(r->err, DNK_INVALID_MODEL, "%s", key);
    if (!memchr(text.data, '{', text.size)) {
        dnk_error note;
        dnk_error_set(&note, "%s is '%.*s', a name and not a template, so it is left out", key, DNK_STR_ARG(text));
        return dnk_imply(r->implied, "note", dnk_str_of(note.message), r->err);
    }
    json_t *list = json_object_get(r->implied, "chat_template");
    json_t *named = dnk_json_with(json_object(), "name", json_string(name));
    named = dnk_json_with(named, "template", with_bos(r, text));
    list = dnk_json_followed_by(list ? json_incref(list) : json_array(), named);
    return json_object_set_new(r->implied, "chat_template", list) == 0 ? DNK_OK : dnk_fail_memory(r->err);
}

/* Some of a family's rules have no key. Phi-3's tokens take the white space after them, and its early files have
 * Llama's architecture. */
static dnk_status read_family(reader *r, bool scored) {
    dnk_str name = r->architecture = dnk_str_of("");
    DNK_TRY(dnk_gguf_string(r->file, "general.architecture", &r->architecture, r->err));
    DNK_TRY(dnk_gguf_string(r->file, "general.name", &name, r->err));
    r->is_gemma = mentions(r->architecture, "gemma");
    r->is_glm = mentions(r->architecture, "glm");
    r->is_phi3 = mentions(name, "phi-3") || mentions(name, "phi3") || (scored && dnk_str_is(r->architecture, "phi3"));
    return DNK_OK;
}

static dnk_status read_model(reader *r) {
    dnk_str model = dnk_str_of("none"), pre = dnk_str_of("");
    DNK_TRY(dnk_gguf_string(r->file, KEY("model"), &model, r->err));
    DNK_TRY(dnk_gguf_string(r->file, KEY("pre"), &pre, r->err));
    if (dnk_str_is(model, "none") || dnk_str_is(model, "no_vocab")) {
        return dnk_fail(r->err, DNK_NOT_FOUND, "the GGUF file has no vocabulary");
    }
    if (!dnk_str_is(model, "llama") && !dnk_str_is(model, "gpt2")) {
        return dnk_fail(r->err, DNK_UNSUPPORTED, "the tokenizer model '%.*s' is not supported; llama and gpt2 are",
                        DNK_STR_ARG(model));
    }
    DNK_TRY(read_family(r, dnk_str_is(model, "llama")));
    DNK_TRY(dnk_str_is(model, "llama") ? read_llama(r) : read_gpt2(r, pre));
    const bool is_chatglm = r->source->scored && dnk_str_is(pre, "chatglm-spm");
    if (!is_chatglm) {
        DNK_TRY(frame_with(r, KEY("add_bos_token"), r->adds_bos, BOS));
        DNK_TRY(frame_with(r, KEY("add_eos_token"), false, EOS));
    }
    DNK_TRY(read_template(r, "tokenizer.chat_template", "default"));
    DNK_TRY(read_template(r, "tokenizer.chat_template.tool_use", "tool_use"));
    return is_chatglm ? dnk_source_use_chatglm(r->source, r->has_roles, false, r->implied, r->err) : DNK_OK;
}

dnk_status dnk_source_read_gguf(const dnk_gguf *file, dnk_tokenizer_source *source, json_t *implied, dnk_error *err) {
    reader r = {.file = file, .source = source, .implied = implied, .end_ids = json_array(), .err = err};
    return json_object_set_new(implied, "eos_token_id", r.end_ids) == 0 ? read_model(&r) : dnk_fail_memory(err);
}
