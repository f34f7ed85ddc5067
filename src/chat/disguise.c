#include "chat/disguise.h"

#include "tokenizer/unicode.h"

typedef struct disguiser {
    const dnk_vocabulary *vocabulary;
    bool in_calls;
    bool changed;
} disguiser;

/* `same` is NULL, or a string of this text that can serve if nothing changes. */
static json_t *disguise_text(disguiser *d, dnk_str text, json_t *same, bool continued) {
    dnk_buffer copy = {0};
    if (!dnk_buffer_append(&copy, text.data, text.size)) return NULL;
    const bool changed = dnk_vocabulary_disguise(d->vocabulary, copy.data, copy.size, continued);
    d->changed |= changed;
    json_t *result = same && !changed ? json_incref(same) : json_stringn_nocheck(copy.data, copy.size);
    dnk_buffer_free(&copy);
    return result;
}

/* A template may write a name as a tag, and so supply either end of a token. A plain word is left alone even then,
 * since the template may look it up. */
static json_t *disguise_name(disguiser *d, const char *name) {
    const dnk_str text = dnk_str_of(name);
    if (strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == text.size) {
        return disguise_text(d, text, NULL, false);
    }
    dnk_buffer tag = {0};
    if (!dnk_buffer_printf(&tag, "<%s>", name)) return NULL;
    d->changed |= dnk_vocabulary_disguise(d->vocabulary, tag.data, tag.size, false);
    if (tag.data[0] != '<') { /* That bracket is the template's, so the character after it must change instead. */
        size_t size = 0;
        dnk_unicode_next(name, &size);
        tag.data[size] = dnk_disguised_byte(name[size - 1]);
    }
    json_t *result = json_stringn_nocheck(tag.data + 1, text.size);
    dnk_buffer_free(&tag);
    return result;
}

static json_t *disguise(disguiser *d, json_t *value, bool continued);

/* Keys count too, since a template may write an object as JSON. */
static bool disguise_member(disguiser *d, json_t *into, const char *key, json_t *value) {
    const char *name = strcmp(key, "name") == 0 ? dnk_json_text(value) : NULL;
    json_t *new_key = disguise_name(d, key);
    if (!new_key) return false;
    json_t *new_value = name ? disguise_name(d, name) : disguise(d, value, strcmp(key, "text") == 0);
    const bool done = json_object_set_new(into, json_string_value(new_key), new_value) == 0;
    json_decref(new_key);
    return done;
}

/* Returns a new reference, or NULL when memory runs out. The parts of a message are `continued`: templates join them,
 * so a special token could be split over two. */
static json_t *disguise(disguiser *d, json_t *value, bool continued) {
    if (json_is_string(value)) {
        return disguise_text(d, (dnk_str){json_string_value(value), json_string_length(value)}, value, continued);
    }
    if (!json_is_array(value) && !json_is_object(value)) return json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object();
    bool done = copy != NULL;
    for (size_t i = 0; done && i < json_array_size(value); i++) {
        done = json_array_append_new(copy, disguise(d, json_array_get(value, i), true)) == 0;
    }
    for (void *at = json_object_iter(value); done && at; at = json_object_iter_next(value, at)) {
        done = disguise_member(d, copy, json_object_iter_key(at), json_object_iter_value(at));
    }
    if (done) return copy;
    json_decref(copy);
    return NULL;
}

static json_t *disguise_message(disguiser *d, json_t *message) {
    const char *role = dnk_json_text(json_object_get(message, "role"));
    if (!role || strcmp(role, "assistant") != 0) return disguise(d, message, false);
    json_t *calls = d->in_calls ? json_object_get(message, "tool_calls") : NULL;
    if (!calls) return json_incref(message);
    return dnk_json_with(dnk_json_copy_object(message), "tool_calls", disguise(d, calls, false));
}

static bool disguise_into(disguiser *d, json_t *variables) {
    json_t *messages = json_array();
    const bool copied = json_array_extend(messages, json_object_get(variables, "messages")) == 0;
    if (json_object_set_new(variables, "messages", messages) != 0 || !copied) return false;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (json_array_set_new(messages, i, disguise_message(d, json_array_get(messages, i))) != 0) return false;
    }
    return disguise_member(d, variables, "tools", json_object_get(variables, "tools")) &&
           disguise_member(d, variables, "documents", json_object_get(variables, "documents"));
}

dnk_status dnk_disguise_variables(const dnk_vocabulary *vocabulary, json_t *variables, bool in_calls, json_t **out,
                                  dnk_error *err) {
    disguiser d = {.vocabulary = vocabulary, .in_calls = in_calls};
    *out = json_object();
    const bool done = *out && json_object_update(*out, variables) == 0 && disguise_into(&d, *out);
    if (!done || !d.changed) {
        json_decref(*out);
        *out = NULL;
    }
    return done ? DNK_OK : dnk_fail_memory(err);
}

bool dnk_disguise_lines_up(dnk_str text, dnk_str disguised) {
    if (text.size != disguised.size) return false;
    for (size_t i = 0; i < text.size; i++) {
        if (disguised.data[i] != text.data[i] && disguised.data[i] != dnk_disguised_byte(text.data[i])) return false;
    }
    return true;
}
