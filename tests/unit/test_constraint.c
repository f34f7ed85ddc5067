/* Outlines, tokens and the distribution. tests/python/test_constraints.py judges what schemas mean. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/tokenizer.h"
#include "base/random.h"
#include "base/size.h"
#include "generate/picker.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/tiny_model.h"

enum { LOGITS = 300 }; /* More than there are tokens. */

static const char *const PIECES[] = {"{}", "\":", "\"}", "{\"", "ab",      "abc",    "éé",      " {", "k>\n", "k>x",
                                     "}>", "12",  "a1",  "a b", "kkkkkkk", "zzzzzz", "zkzzzzz", "1é", "a{",   NULL};
static const tiny_tokenizer BYTES = {.pieces = PIECES};
static const tiny_tokenizer SPACED = {.sentencepiece = true, .pieces = PIECES};
static dnk_tokenizer *tokenizers[2];

static dnk_lexicon lexicon_of(const tiny_tokenizer *kind) {
    static const int32_t ends[] = {TINY_EOS};
    return (dnk_lexicon){dnk_text_vocabulary(tokenizers[kind->sentencepiece]), ends, 1};
}

static int32_t id_of(const char *piece) {
    return tiny_tokenizer_id(&BYTES, piece);
}

/* `script` is tokens with ~ between them. A part that starts with = is a token for each byte. */
static bool follows(const tiny_tokenizer *kind, const dnk_outline *outline, const char *script) {
    dnk_constraint *constraint = NULL;
    assert_ok(dnk_constraint_create(lexicon_of(kind), LOGITS, outline, &constraint, &test_error));
    char *copy = strdup(script);
    char *rest = copy;
    bool allowed = true;
    for (const char *part = NULL; allowed && (part = strsep(&rest, "~"));) {
        const bool spelled = *part == '=';
        for (size_t i = spelled; allowed && i < (spelled ? strlen(part) : 1); i++) {
            const int32_t id = spelled ? TINY_FIRST_BYTE + (uint8_t)part[i] : tiny_tokenizer_id(kind, part);
            float mask[LOGITS] = {0};
            require(dnk_constraint_mask(constraint, mask, 0, mask));
            allowed = dnk_constraint_advance(constraint, id);
            assert_int_equal(mask[id] == 0, allowed);
        }
    }
    free(copy);
    dnk_constraint_destroy(constraint);
    return allowed;
}

TEST(a_reply_takes_one_of_the_forms) {
    json_t *number = json_pack("{ss}", "type", "integer");
    const dnk_form forms[] = {{"<|tool|>a:", NULL, "><|spare|>", "a"}, {"<|tool|>ab:", number, "", "ab"}};
    const dnk_outline outline = {.forms = forms, .form_count = 2};
    assert_true(follows(&BYTES, &outline, "<|tool|>~=a:{~}>~<|spare|>~</s>"));
    assert_true(follows(&BYTES, &outline, "=<|tool|>a:{}><|spare|>~</s>"));
    assert_true(follows(&BYTES, &outline, "<|tool|>~ab~:~12~12~</s>"));
    assert_false(follows(&BYTES, &outline, "<|tool|>~=a:1"));
    assert_false(follows(&BYTES, &outline, "<|tool|>~=ab:~</s>"));
    assert_false(follows(&BYTES, &outline, "<|tool|>~=a:{}>~</s>"));
    assert_false(follows(&BYTES, &outline, "<|tool|>~=a:{}>~<|spare|>~ "));
    assert_false(follows(&BYTES, &outline, "<|tool|>~=a:{\"~<|spare|>"));
    assert_false(follows(&BYTES, &outline, "<|tool|>~=a:{\"~</s>"));
    assert_false(follows(&BYTES, &outline, "{"));
    json_decref(number);
}

TEST(an_aside_may_come_first) {
    dnk_outline outline = {&(dnk_form){0}, 1, "<think>", "</think>", false};
    assert_true(follows(&BYTES, &outline, "{}~</s>"));
    assert_true(follows(&BYTES, &outline, "=<think>\"\xff{}</t<</thin~k>\n~\n~{}~</s>"));
    assert_true(follows(&BYTES, &outline, "=<think>~k>x"));
    assert_false(follows(&BYTES, &outline, "=<think></thin~k>x"));
    assert_false(follows(&BYTES, &outline, "=<think>{}~</s>"));
    assert_false(follows(&BYTES, &outline, "=<think>~<|tool|>"));
    assert_false(follows(&BYTES, &outline, "=<think></think><"));
    assert_true(follows(&BYTES, &outline, "=<think></think>\n\n\n\n\n\n\n\n{"));
    assert_false(follows(&BYTES, &outline, "=<think></think>\n\n\n\n\n\n\n\n\n"));
    outline.in_aside = true;
    assert_false(follows(&BYTES, &outline, "{}~</s>"));
    assert_true(follows(&BYTES, &outline, "=a</think>{}~</s>"));

    outline = (dnk_outline){&(dnk_form){0}, 1, "<|tool|>", "<|end|>a", false};
    assert_true(follows(&BYTES, &outline, "<|tool|>~=<|e~<|end|>~=a{}~</s>"));
    assert_true(follows(&BYTES, &outline, "<|tool|>~=<|end|>b"));
    assert_false(follows(&BYTES, &outline, "<|tool|>~<|end|>~b"));
}

TEST(one_space_may_come_first_where_decoding_drops_it) {
    const dnk_outline outline = {.forms = &(dnk_form){0}, .form_count = 1};
    assert_true(follows(&SPACED, &outline, " {~}~</s>"));
    assert_false(follows(&SPACED, &outline, " ~ {"));
    assert_false(follows(&BYTES, &outline, " {"));
}

static bool advance_by_bytes(dnk_constraint *constraint, const char *text) {
    while (*text && dnk_constraint_advance(constraint, TINY_FIRST_BYTE + (uint8_t)*text)) text++;
    return !*text;
}

TEST(an_object_must_end_after_4096_free_keys) {
    const dnk_outline outline = {.forms = &(dnk_form){0}, .form_count = 1};
    dnk_constraint *constraint = NULL;
    assert_ok(dnk_constraint_create(lexicon_of(&BYTES), LOGITS, &outline, &constraint, &test_error));
    for (int key = 0; key < 4096; key++) {
        char member[32];
        snprintf(member, sizeof member, "%c\"%x\":0", key ? ',' : '{', (unsigned)key);
        assert_true(advance_by_bytes(constraint, member));
    }
    assert_false(advance_by_bytes(constraint, ","));
    assert_true(advance_by_bytes(constraint, "}"));
    dnk_constraint_destroy(constraint);
}

TEST(an_outline_overrides_the_options_and_its_errors_name_the_form) {
    dnk_picker picker;
    const dnk_reply_options options = {.json_schema = "not JSON"};
    dnk_form forms[513] = {{0}};
    dnk_outline outline = {.forms = forms, .form_count = 512};
    assert_ok(dnk_picker_init(&picker, LOGITS, lexicon_of(&BYTES), &outline, &options, &test_error));
    dnk_picker_free(&picker);
    json_t *schema = json_pack("{s{}}", "not");
    forms[1] = (dnk_form){.schema = schema, .name = "the tool 'add'"};
    assert_fails(dnk_picker_init(&picker, LOGITS, lexicon_of(&BYTES), &outline, &options, &test_error), DNK_UNSUPPORTED,
                 "the tool 'add': 'not' at #");
    dnk_picker_free(&picker);
    json_decref(schema);
    outline.form_count++;
    assert_fails(dnk_picker_init(&picker, LOGITS, lexicon_of(&BYTES), &outline, &options, &test_error),
                 DNK_LIMIT_EXCEEDED, "limit of 512");
    dnk_picker_free(&picker);
}

static dnk_status pick_once(dnk_lexicon lexicon, size_t count, dnk_reply_options options, const float *logits) {
    dnk_picker picker;
    int32_t token = 0;
    dnk_status status = dnk_picker_init(&picker, count, lexicon, NULL, &options, &test_error);
    if (status == DNK_OK) status = dnk_picker_pick(&picker, logits, &token, &test_error);
    dnk_picker_free(&picker);
    return status;
}

TEST(failures_name_their_cause) {
    const dnk_lexicon lexicon = lexicon_of(&BYTES);
    float logits[LOGITS] = {0};
    const dnk_token_value ban = {id_of("n"), -INFINITY};
    dnk_reply_options options = {.json_schema = "{\"type\": \"null\"}"};
    assert_ok(pick_once(lexicon, LOGITS, options, logits));
    assert_fails(pick_once(lexicon, (size_t)id_of("n"), options, logits), DNK_UNSUPPORTED, "cannot spell");
    assert_fails(pick_once((dnk_lexicon){.vocabulary = lexicon.vocabulary}, LOGITS, options, logits), DNK_UNSUPPORTED,
                 "ends the reply");
    options.biases = &ban;
    options.bias_count = 1;
    assert_fails(pick_once(lexicon, LOGITS, options, logits), DNK_INVALID_ARGUMENT, "the biases ban every token that");
    options = (dnk_reply_options){.json_schema = options.json_schema, .temperature = 1, .top_k = 5};
    logits[id_of("x")] = NAN;
    assert_fails(pick_once(lexicon, LOGITS, options, logits), DNK_INVALID_MODEL, "NaN");
    logits[id_of("x")] = 0;

    options.json_schema = "{\"type\": }";
    assert_fails(pick_once(lexicon, LOGITS, options, logits), DNK_INVALID_ARGUMENT, "line 1, column 10");
    char *text = calloc(DNK_MAX_SCHEMA_BYTES + 2, 1);
    require(text);
    options.json_schema = memset(text, ' ', DNK_MAX_SCHEMA_BYTES);
    text[0] = '{';
    text[1] = '}';
    assert_ok(pick_once(lexicon, LOGITS, options, logits));
    text[DNK_MAX_SCHEMA_BYTES] = ' ';
    assert_fails(pick_once(lexicon, LOGITS, options, logits), DNK_LIMIT_EXCEEDED, "1048576 bytes");
    free(text);
}

static dnk_constraint *replay(const char *schema, const int32_t *tokens, size_t count) {
    dnk_constraint *constraint = NULL;
    assert_ok(dnk_constraint_parse(lexicon_of(&BYTES), LOGITS, schema, &constraint, &test_error));
    for (size_t i = 0; i < count; i++) require(dnk_constraint_advance(constraint, tokens[i]));
    return constraint;
}

/* The mask's shortcuts are judged by trying each token in full, and the filters by a sampler on that mask. */
TEST(a_filtered_pick_equals_one_from_the_whole_mask) {
    static const char *const schemas[] = {
        "{\"properties\": {\"ab\": {\"maxLength\": 4}}, \"required\": [\"ab\"], \"additionalProperties\": true}",
        "{\"anyOf\": [{\"maxLength\": 1}, {\"pattern\": \"^(abc|é)+$\"}]}",
        "{\"anyOf\": [{\"pattern\": \"^[a-z]{2,9}$\"}, {\"pattern\": \"^[^a-z]*$\", \"maxLength\": 5}]}",
        "{\"pattern\": \"^(?!.*bc)\\\\w+ ?[{}]$\", \"minLength\": 6, \"maxLength\": 9}",
        "{\"pattern\": \"[a-k].{5}$\", \"maxLength\": 12}"};
    static const struct way {
        float temperature, top_p, min_p;
        uint32_t top_k;
    } ways[] = {{.temperature = 0},
                {.temperature = 1, .top_k = 3, .top_p = 0.9F},
                {.temperature = 1, .top_k = 20},
                {.temperature = 1, .top_p = 0.7F},
                {.temperature = 2, .min_p = 0.3F}};
    dnk_random random = {1};
    for (size_t round = 0; round < DNK_COUNT_OF(schemas) * DNK_COUNT_OF(ways); round++) {
        const struct way way = ways[round / DNK_COUNT_OF(schemas)];
        const dnk_reply_options options = {.temperature = way.temperature,
                                           .top_k = way.top_k,
                                           .top_p = way.top_p,
                                           .min_p = way.min_p,
                                           .json_schema = schemas[round % DNK_COUNT_OF(schemas)]};
        dnk_picker picker;
        dnk_sampler *sampler = NULL;
        assert_ok(dnk_picker_init(&picker, LOGITS, lexicon_of(&BYTES), NULL, &options, &test_error));
        assert_ok(dnk_sampler_create(&options, LOGITS, &sampler, &test_error));
        int32_t tokens[20];
        for (size_t step = 0; step < DNK_COUNT_OF(tokens) && (step == 0 || tokens[step - 1] != TINY_EOS); step++) {
            float logits[LOGITS];
            float masked[LOGITS] = {0};
            dnk_constraint *probe = replay(options.json_schema, tokens, step);
            require(dnk_constraint_mask(probe, masked, 0, masked));
            for (int32_t id = 0; id < LOGITS; id++) {
                logits[id] = (float)(dnk_random_next(&random) % 16 + (id >= TINY_FIRST_PIECE ? 6 : 0)) / 2;
                const bool allowed = dnk_constraint_advance(probe, id);
                assert_int_equal(masked[id] == 0, allowed);
                assert_false(allowed && (size_t)id >= tiny_tokenizer_size(&BYTES));
                masked[id] += logits[id];
                if (!allowed) continue;
                dnk_constraint_destroy(probe);
                probe = replay(options.json_schema, tokens, step);
            }
            dnk_constraint_destroy(probe);
            int32_t expected = 0;
            assert_ok(dnk_sampler_pick(sampler, masked, &expected, &test_error));
            assert_ok(dnk_picker_pick(&picker, logits, &tokens[step], &test_error));
            assert_int_equal(tokens[step], expected);
        }
        dnk_sampler_destroy(sampler);
        dnk_picker_free(&picker);
    }
}

TEST(an_unfiltered_pick_has_the_masked_distribution) {
    enum { DRAWS = 6000 };
    float logits[LOGITS];
    for (size_t id = 0; id < LOGITS; id++) logits[id] = -INFINITY;
    logits[id_of("a")] = logf(1);
    logits[id_of("b")] = logf(3);
    logits[id_of("\n")] = logf(4); /* No string holds it. */
    logits[id_of("\"")] = -50;
    const dnk_reply_options options = {.temperature = 1, .json_schema = "{\"type\": \"string\"}"};
    dnk_picker picker;
    assert_ok(dnk_picker_init(&picker, LOGITS, lexicon_of(&BYTES), NULL, &options, &test_error));
    size_t counts[LOGITS] = {0};
    for (size_t i = 0; i <= DRAWS; i++) {
        int32_t token = 0;
        assert_ok(dnk_picker_pick(&picker, logits, &token, &test_error));
        counts[token]++;
    }
    dnk_picker_free(&picker);
    assert_int_equal(counts[id_of("a")] + counts[id_of("b")], DRAWS);
    assert_in_range(counts[id_of("a")], DRAWS / 4 - 135, DRAWS / 4 + 135); /* Four standard deviations. */
}

static dnk_piece speak(const dnk_model *model, dnk_reply_options options, dnk_buffer *text) {
    options.struct_size = sizeof options;
    options.json_schema = "{\"items\": {\"enum\": [\"red green\", \"green red\"]}, \"minItems\": 9, \"maxItems\": 9}";
    dnk_sequence *sequence = NULL;
    dnk_reply *reply = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &sequence, &test_error));
    assert_ok(dnk_sequence_append(sequence, &(int32_t){TINY_BOS}, 1, &test_error));
    assert_ok(dnk_reply_create(sequence, &options, &reply, &test_error));
    dnk_piece piece = {.struct_size = sizeof piece};
    while (!piece.finish) {
        assert_ok(dnk_reply_next(reply, &piece, &test_error));
        dnk_buffer_append(text, piece.text, piece.size);
    }
    assert_int_equal(piece.finish, DNK_FINISH_STOP);
    dnk_reply_destroy(reply);
    dnk_sequence_destroy(sequence);
    return piece;
}

TEST(speculation_changes_no_token) {
    const dnk_path folder = tiny_model_create((tiny_model){.hidden = 32, .intermediate = 32, .context = 2048});
    dnk_model *model =
        judge_open(&folder, (dnk_model_options){.device = "cpu", .weights = "f32", .kv = "f32", .threads = 1});
    dnk_sequence *draft = NULL;
    assert_ok(dnk_sequence_create(model, NULL, &draft, &test_error));
    for (uint32_t way = 0; way < 3; way++) {
        dnk_reply_options options = {.temperature = way ? 1 : 0, .top_k = way == 2 ? 5 : 0};
        dnk_buffer texts[3] = {{0}};
        speak(model, options, &texts[0]);
        options.lookup = true;
        assert_int_not_equal(speak(model, options, &texts[1]).accepted, 0);
        options.lookup = false;
        options.draft = draft;
        speak(model, options, &texts[2]);
        assert_string_equal(texts[1].data, texts[0].data);
        assert_string_equal(texts[2].data, texts[0].data);
        for (size_t i = 0; i < 3; i++) dnk_buffer_free(&texts[i]);
    }
    dnk_sequence_destroy(draft);
    dnk_model_close(model);
    folder_remove(&folder);
}

static int open_tokenizers(void **state __attribute__((unused))) {
    for (size_t i = 0; i < 2; i++) {
        const dnk_path folder = tiny_model_create((tiny_model){.tokenizer = i ? SPACED : BYTES});
        assert_ok(dnk_tokenizer_open(folder.text, &tokenizers[i], &test_error));
        folder_remove(&folder);
    }
    return 0;
}

static int close_tokenizers(void **state __attribute__((unused))) {
    for (size_t i = 0; i < 2; i++) dnk_tokenizer_close(tokenizers[i]);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_takes_one_of_the_forms),
        cmocka_unit_test(an_aside_may_come_first),
        cmocka_unit_test(one_space_may_come_first_where_decoding_drops_it),
        cmocka_unit_test(an_object_must_end_after_4096_free_keys),
        cmocka_unit_test(an_outline_overrides_the_options_and_its_errors_name_the_form),
        cmocka_unit_test(failures_name_their_cause),
        cmocka_unit_test(a_filtered_pick_equals_one_from_the_whole_mask),
        cmocka_unit_test(an_unfiltered_pick_has_the_masked_distribution),
        cmocka_unit_test(speculation_changes_no_token),
    };
    return cmocka_run_group_tests(tests, open_tokenizers, close_tokenizers);
}
