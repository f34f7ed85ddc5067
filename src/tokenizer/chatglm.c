#include "tokenizer/chatglm.h"

#include "base/size.h"

/* In the order of their ids. Two are parts of common words ("philosophy", "people"), and must not be found there. */
static const struct {
    const char *spelling;
    uint32_t flags;
} specials[] = {
    {"[MASK]", 0},     {"[gMASK]", 0},  {"[sMASK]", 0},       {"sop", DNK_ADDED_FOLLOWS}, {"eop", DNK_ADDED_FOLLOWS},
    {"<|system|>", 0}, {"<|user|>", 0}, {"<|assistant|>", 0}, {"<|observation|>", 0}};
enum { ROLES = 4 };

/* ChatGLM2 has no system role, so such a message stands as a paragraph of its own. */
static const char rounds_template[] =
    "[gMASK]sop{% set count = namespace(rounds=0) %}"
    "{% for message in messages %}"
    "{% if message.content is string %}{% set text = message.content %}"
    "{% else %}{% set text = message.content | map(attribute='text') | join %}{% endif %}"
    "{% if message.role == 'user' %}{% set count.rounds = count.rounds + 1 %}"
    "[Round {{ count.rounds }}]\n\n问：{{ text }}\n\n"
    "{% elif message.role == 'assistant' %}答：{{ text }}\n\n"
    "{% elif message.role == 'system' %}{{ text }}\n\n"
    "{% else %}{{ raise_exception('ChatGLM2 has no role ' ~ message.role) }}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}答：{% endif %}";

/* ChatGLM3 encodes the line break and the message apart, which puts a space before each. */
static const char roles_template[] =
    "[gMASK]sop{% for message in messages %}"
    "{% if message.role not in ['system', 'user', 'assistant', 'observation'] %}"
    "{{ raise_exception('ChatGLM3 has no role ' ~ message.role) }}{% endif %}"
    "{% if message.content is string %}{% set text = message.content %}"
    "{% else %}{% set text = message.content | map(attribute='text') | join %}{% endif %}"
    "<|{{ message.role }}|>{{ message.metadata }}\n{{ ' ' ~ text if text }}"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}";

/* A reply ends where the model starts another's turn. */
static dnk_status imply_end(const dnk_tokenizer_source *source, const dnk_source_added *role, json_t *implied,
                            dnk_error *err) {
    size_t id = role->id;
    for (size_t i = 0; i < source->token_count && !role->numbered; i++) {
        if (dnk_str_equal(source->tokens[i].spelling, role->spelling)) id = source->tokens[i].id;
    }
    json_t *ids = json_object_get(implied, "eos_token_id");
    ids = dnk_json_followed_by(ids ? json_incref(ids) : json_array(), json_integer((json_int_t)id));
    return json_object_set_new(implied, "eos_token_id", ids) == 0 ? DNK_OK : dnk_fail_memory(err);
}

dnk_status dnk_source_use_chatglm(dnk_tokenizer_source *source, bool roles, bool numbered, json_t *implied,
                                  dnk_error *err) {
    const size_t count = DNK_COUNT_OF(specials) - (roles ? 0 : ROLES);
    DNK_TRY(dnk_source_reserve_added(source, count, err));
    for (size_t i = 0; i < count; i++) {
        dnk_source_added *added = &source->added[source->added_count++];
        *added = (dnk_source_added){dnk_str_of(specials[i].spelling), DNK_ADDED_SPECIAL | specials[i].flags, numbered,
                                    (uint32_t)(source->token_count + i)};
        if (dnk_str_is(added->spelling, "<|user|>") || dnk_str_is(added->spelling, "<|observation|>")) {
            DNK_TRY(imply_end(source, added, implied, err));
        }
    }
    dnk_source_frame(source, dnk_str_of("[gMASK]"), true);
    dnk_source_frame(source, dnk_str_of("sop"), true);
    if (json_object_get(implied, "chat_template")) return DNK_OK;
    return dnk_imply(implied, "chat_template", dnk_str_of(roles ? roles_template : rounds_template), err);
}

void dnk_source_use_glm4(dnk_tokenizer_source *source) {
    dnk_source_frame(source, dnk_str_of("[gMASK]"), true);
    dnk_source_frame(source, dnk_str_of("<sop>"), true);
}
