/* Seeded damage to a .dnk file: it either opens and runs, or is refused with a message. The sanitizers judge the rest.
 * A changed graph gets a fresh hash, as it would from another program that writes such files. */
#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"
#include "formats/dnk_file.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/tiny_model.h"

enum { MAX_SECTIONS = 64, MAX_PLACES = 1024 };

typedef struct sample {
    dnk_path folder;
    dnk_bytes file;
    dnk_container container;
    dnk_section sections[MAX_SECTIONS]; /* The graph is the first. */
    json_t *graph;
} sample;

static sample *sample_create(void) {
    sample *s = calloc(1, sizeof *s);
    require(s);
    s->folder = tiny_model_create((tiny_model){.architecture = TINY_QWEN3, .vocabulary = 40, .hidden = 32});
    const dnk_path path = folder_path(&s->folder, "whole.dnk");
    assert_ok(dnk_model_convert(s->folder.text, NULL, path.text, &test_error));
    assert_ok(dnk_file_map(path.text, UINT64_MAX, &s->file, &test_error));
    assert_ok(dnk_container_open(s->file, &s->container, &test_error));
    require(s->container.file.count <= MAX_SECTIONS);
    for (size_t i = 0; i < s->container.file.count; i++) {
        const char *name = s->container.file.tensors[i].name;
        dnk_bytes bytes;
        assert_ok(dnk_container_section(&s->container, name, &bytes, &test_error));
        s->sections[i] = (dnk_section){name, bytes.size, bytes.data};
        if (i == 0) assert_ok(dnk_json_parse(bytes, 0, &s->graph, &test_error));
    }
    return s;
}

static void sample_destroy(sample *s) {
    json_decref(s->graph);
    dnk_container_close(&s->container);
    dnk_file_unmap(s->file);
    folder_remove(&s->folder);
    free(s);
}

static dnk_status open_and_run(const sample *s, const void *data, size_t size, const char *device) {
    const dnk_path path = folder_write(&s->folder, "damaged.dnk", data, size);
    const dnk_model_options options = {.struct_size = sizeof options, .threads = 1, .chunk = 4, .device = device};
    dnk_model *model = NULL;
    dnk_sequence *sequence = NULL;
    const float *logits = NULL;
    test_error.message[0] = '\0';
    dnk_status status = dnk_model_open(path.text, &options, &model, &test_error);
    if (status == DNK_OK) status = dnk_sequence_create(model, NULL, &sequence, &test_error);
    if (status == DNK_OK) status = dnk_sequence_append(sequence, (int32_t[]){1, 39, 7, 0, 20, 3}, 6, &test_error);
    if (status == DNK_OK) status = dnk_sequence_logits(sequence, &logits, &test_error);
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
    assert_true(status == DNK_OK || test_error.message[0]);
    return status;
}

/* Takes over `graph`. */
static dnk_status run_graph(sample *s, json_t *graph, const char *device) {
    dnk_buffer text = {0};
    require(dnk_json_write(graph, &text));
    json_decref(graph);
    s->sections[0] = (dnk_section){DNK_SECTION_GRAPH, text.size, text.data};
    dnk_sink sink = {0};
    assert_ok(dnk_container_write(s->sections, s->container.file.count, NULL, NULL, &sink, &test_error));
    const dnk_status status = open_and_run(s, sink.region.data, sink.region.size, device);
    dnk_region_free(&sink.region);
    dnk_buffer_free(&text);
    return status;
}

static size_t below(dnk_random *random, size_t count) {
    return (size_t)(dnk_random_next(random) % count);
}

TEST(flipped_bits_in_the_header) {
    sample *s = sample_create();
    const size_t header_size = (size_t)(s->container.file.tensors[0].bytes.data - s->file.data);
    uint8_t *copy = malloc(s->file.size);
    require(copy);
    memcpy(copy, s->file.data, s->file.size);
    dnk_random random = {1};
    for (size_t round = 0; round < 400; round++) {
        const size_t at = round < 64 ? round / 8 : below(&random, header_size);
        copy[at] ^= (uint8_t)(1U << round % 8);
        assert_int_not_equal(open_and_run(s, copy, s->file.size, "cpu"), DNK_OK);
        copy[at] = s->file.data[at];
    }
    assert_ok(open_and_run(s, copy, s->file.size, "cpu"));
    free(copy);
    sample_destroy(s);
}

/* A value within a graph: member `key` of an object, or item `index` of a list. */
typedef struct place {
    json_t *parent;
    const char *key;
    size_t index;
    json_t *value;
} place;

static size_t list_places(json_t *parent, place *places, size_t count) {
    void *member = json_object_iter(parent);
    for (size_t i = 0; i < json_array_size(parent) + json_object_size(parent); i++) {
        json_t *value = member ? json_object_iter_value(member) : json_array_get(parent, i);
        require(count < MAX_PLACES);
        places[count] = (place){parent, json_object_iter_key(member), i, value};
        count = list_places(value, places, count + 1);
        member = json_object_iter_next(parent, member);
    }
    return count;
}

/* Mostly something plausible, since that gets furthest: a near number, or what the same key holds elsewhere. */
static json_t *replacement(const place *target, const place *places, size_t count, dnk_random *random) {
    static const json_int_t extremes[] = {0, 1, -1, 1024, 1 << 24, INT32_MAX, 0x7F800000, INT64_MAX, INT64_MIN};
    const size_t choice = below(random, 8);
    if (choice == 0) return json_null();
    if (choice == 1) return json_integer(extremes[below(random, DNK_COUNT_OF(extremes))]);
    if (choice < 5 && json_is_integer(target->value)) {
        return json_integer(json_integer_value(target->value) / 2 * 2 ^ (json_int_t)below(random, 8));
    }
    const place *donor = &places[below(random, count)];
    while (choice != 7 && (target->key ? !donor->key || strcmp(donor->key, target->key) != 0 : donor->key != NULL)) {
        donor = &places[below(random, count)];
    }
    return json_deep_copy(donor->value);
}

static void mutate(json_t *graph, dnk_random *random) {
    place places[MAX_PLACES];
    const size_t count = list_places(graph, places, 0);
    require(count > 0);
    const place *target = &places[below(random, count)];
    if (below(random, 10) == 0) {
        require(0 == (target->key ? json_object_del(target->parent, target->key)
                                  : json_array_remove(target->parent, target->index)));
        return;
    }
    json_t *value = replacement(target, places, count, random);
    require(0 == (target->key ? json_object_set_new(target->parent, target->key, value)
                              : json_array_set_new(target->parent, target->index, value)));
}

TEST(changed_graphs) {
    enum { ROUNDS = 1200 };
    sample *s = sample_create();
    dnk_random random = {2};
    size_t ran = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        json_t *graph = json_deep_copy(s->graph);
        for (size_t changes = 1 + below(&random, 2); changes > 0; changes--) mutate(graph, &random);
        ran += run_graph(s, graph, round % 4 ? "cpu" : "reference") == DNK_OK;
    }
    assert_in_range(ran, ROUNDS / 20, ROUNDS - ROUNDS / 20);
    sample_destroy(s);
}

TEST(what_a_later_version_may_add_is_refused_by_name) {
    static const struct {
        const char *list;
        const char *change;
        const char *words;
    } cases[] = {{"nodes", "{\"op\":\"Mamba\"}", "Mamba"},
                 {"nodes", "{\"attrs\":{\"window\":12}}", "window"},
                 {"weights", "{\"format\":\"q3\"}", "q3"}};
    sample *s = sample_create();
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        json_t *graph = json_deep_copy(s->graph);
        json_t *first = json_array_get(json_object_get(graph, cases[i].list), 0);
        require(json_object_update_new(first, json_loads(cases[i].change, 0, NULL)) == 0);
        assert_fails(run_graph(s, graph, "cpu"), DNK_UNSUPPORTED, cases[i].words);
    }
    sample_destroy(s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flipped_bits_in_the_header),
        cmocka_unit_test(changed_graphs),
        cmocka_unit_test(what_a_later_version_may_add_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
