#include "chat/disguise.h"

typedef struct disguiser {
    const dnk_vocabulary *vocabulary;
    bool changed;
} disguiser;

static json_t *disguise_text(disguiser *d, dnk_str text, bool continued) {
    dnk_buffer copy = {0};
    if (!dnk_buffer_append(&copy, text.data, text.size)) return NULL;
    d->changed |= dnk_vocabulary_disguise(d->vocabulary, copy.data, copy.size, continued);
    json_t *result = json_stringn_nocheck(copy.data, copy.size);
    dnk_buffer_free(&copy);
    return result;
}

static json_t *disguise(disguiser *d, json_t *value, bool continued);

/* Keys count too, since a template may write an object as JSON. */
static bool disguise_member(disguiser *d, json_t *into, const char *key, json_t *value) {
    json_t *new_key = disguise_text(d, dnk_str_of(key), false);
    const bool done = new_key && json_object_set_new(into, json_string_value(new_key),
                                                     disguise(d, value, strcmp(key, "text") == 0)) == 0;
    json_decref(new_key);
    return done;
}

/* Returns a new reference, or NULL when memory runs out. The parts of a message are `continued`: templates join them,
 * so a special token could be split over two. */
static json_t *disguise(disguiser *d, json_t *value, bool continued) {
    if (json_is_string(value)) {
        return disguise_text(d, (dnk_str){json_string_value(value), json_string_length(value)}, continued);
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

static bool disguise_into(disguiser *d, json_t *variables) {
    json_t *messages = json_array();
    const bool copied = json_array_extend(messages, json_object_get(variables, "messages")) == 0;
    if (json_object_set_new(variables, "messages", messages) != 0 || !copied) return false;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        const char *role = dnk_json_text(json_object_get(message, "role"));
        if (role && strcmp(role, "assistant") == 0) continue;
        if (json_array_set_new(messages, i, disguise(d, message, false)) != 0) return false;
    }
    return disguise_member(d, variables, "tools", json_object_get(variables, "tools")) &&
           disguise_member(d, variables, "documents", json_object_get(variables, "documents"));
}

dnk_status dnk_disguise_variables(const dnk_vocabulary *vocabulary, json_t *variables, json_t **out, dnk_error *err) {
    disguiser d = {.vocabulary = vocabulary};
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
