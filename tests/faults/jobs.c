#include "faults/jobs.h"

#include "api/tooling.h"
#include "base/size.h"
#include "faults/inject.h"

static const int32_t PROMPT[] = {5, 9, 30, 3, 17, 5, 9, 30, 3, 8};
static const char TEXT[] = "A dunnock's 12 songs,  caf\xC3\xA9 cafe\xCC\x81 \xE4\xBD\xA0\xE5\xA5\xBD\n\n<|im_end|></s>";
static const dnk_message MESSAGES[] = {{"system", "Be brief."}, {"user", TEXT}};

static const char SCHEMA[] =
    "{\"type\": \"object\", \"required\": [\"a\", \"b\", \"c\"], \"$defs\": {\"day\": {\"format\": \"date\"}},"
    " \"properties\": {\"a\": {\"enum\": [0.12345678901234568, \"a value of some length\", null]},"
    " \"b\": {\"type\": \"array\", \"maxItems\": 2, \"items\": {\"anyOf\": [{\"$ref\": \"#/$defs/day\"},"
    " {\"type\": \"integer\", \"minimum\": -3, \"maximum\": 25}]}},"
    " \"c\": {\"type\": \"string\", \"pattern\": \"^[a-f]{2,3}(x|yz)$\"}}}";

static const dnk_chat CHAT = {
    .struct_size = sizeof CHAT,
    .fit_tools = true,
    .json = "{\"messages\": [{\"role\": \"user\", \"content\": \"Add </s> them.\"}, {\"role\": \"assistant\","
            " \"content\": \"\", \"tool_calls\": [{\"id\": \"c1\", \"type\": \"function\", \"function\": {\"name\":"
            " \"add\", \"arguments\": \"{\\\"a\\\": 7}\"}}]}, {\"role\": \"tool\", \"tool_call_id\": \"c1\","
            " \"content\": \"7\"}], \"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"add\","
            " \"parameters\": {\"type\": \"object\", \"properties\": {\"a\": {\"const\": 7.5}}, \"required\": [\"a\"],"
            " \"additionalProperties\": false}}}]}",
    .template_source =
        "{% macro turn(m) %}<|{{ m.role }}|>{{ m.content | trim | replace('Add', 'Sum') }}{% endmacro %}"
        "{% set ns = namespace(roles=[]) %}{{ tools | tojson(indent=1) }} Use <tool_call>.{# <think> #}"
        "{% for m in messages if m.role != 'system' %}{{ turn(m) }}{% set ns.roles = ns.roles + [m.role.upper()] %}"
        "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}</s>{% endfor %}"
        "{{ ns.roles | sort | unique | join(', ') }}{{ messages | map(attribute='role') | list }}"
        "{{ '%s %.1f' % ('a b'.split(), 1 / 4) }}{{ {'b': 1, 'a': 2} | dictsort }}<|assistant|>"};

static void note_text(job_state *s, const char *text) {
    job_note(s, text, strlen(text));
}

/* ---- Text ---- */

static dnk_status encode_and_decode(job_state *s, const dnk_tokenizer *tokenizer) {
    int32_t *ids = NULL;
    char *text = NULL;
    size_t count = 0;
    size_t size = 0;
    DNK_TRY(dnk_tokenizer_encode(tokenizer, TEXT, strlen(TEXT), DNK_ENCODE_ADD_SPECIAL, &ids, &count, &s->error));
    const dnk_status status = dnk_tokenizer_decode(tokenizer, ids, count, &text, &size, &s->error);
    job_note(s, ids, count * sizeof *ids);
    job_note(s, text, size);
    dnk_free(ids);
    dnk_free(text);
    return status;
}

static dnk_status render_chat(job_state *s, const dnk_tokenizer *tokenizer, const dnk_chat *chat) {
    int32_t *ids = NULL;
    char *text = NULL;
    size_t count = 0;
    DNK_TRY(dnk_tokenizer_encode_chat(tokenizer, chat, &ids, &count, &text, NULL, &s->error));
    job_note(s, ids, count * sizeof *ids);
    note_text(s, text);
    dnk_free(ids);
    dnk_free(text);
    return DNK_OK;
}

static dnk_status use_tokenizer(job_state *s, const dnk_tokenizer *tokenizer) {
    DNK_TRY(encode_and_decode(s, tokenizer));
    const dnk_chat chat = {.struct_size = sizeof chat, .messages = MESSAGES, .message_count = DNK_COUNT_OF(MESSAGES)};
    return render_chat(s, tokenizer, &chat);
}

static dnk_status tokenize(job_state *s) {
    dnk_tokenizer *tokenizer = NULL;
    DNK_TRY(dnk_tokenizer_open(s->path, &tokenizer, &s->error));
    const dnk_status status = use_tokenizer(s, tokenizer);
    dnk_tokenizer_close(tokenizer);
    return status;
}

static dnk_status render(job_state *s) {
    return render_chat(s, s->tokenizer, &CHAT);
}

/* ---- Loading ---- */

static dnk_status begin(job_state *s, const dnk_model *model, dnk_sequence **out) {
    const dnk_sequence_options options = {.struct_size = sizeof options, .max_tokens = 16, .shift = true};
    DNK_TRY(dnk_sequence_create(model, &options, out, &s->error));
    return dnk_sequence_append(*out, PROMPT, DNK_COUNT_OF(PROMPT), &s->error);
}

static dnk_status note_logits(job_state *s, const dnk_model *model, dnk_sequence *sequence) {
    dnk_model_info info = {.struct_size = sizeof info};
    const float *logits = NULL;
    DNK_TRY(dnk_model_describe(model, &info, &s->error));
    DNK_TRY(dnk_sequence_logits(sequence, &logits, &s->error));
    job_note(s, logits, info.vocabulary * sizeof *logits);
    job_note(s, &info.context, sizeof info.context);
    job_note(s, &info.shifts_in_place, sizeof info.shifts_in_place);
    return DNK_OK;
}

static dnk_status load_with(job_state *s, dnk_model_options options) {
    options.struct_size = sizeof options;
    if (!options.chunk) options.chunk = 8;
    dnk_model *model = NULL;
    dnk_sequence *sequence = NULL;
    const dnk_tokenizer *tokenizer = NULL;
    DNK_TRY(dnk_model_open(s->path, &options, &model, &s->error));
    dnk_status status = begin(s, model, &sequence);
    if (status == DNK_OK) status = note_logits(s, model, sequence);
    inject_stop();
    if (status == DNK_OK && dnk_model_tokenizer(model, &tokenizer, NULL) == DNK_OK) {
        status = use_tokenizer(s, tokenizer);
    }
    dnk_sequence_destroy(sequence);
    dnk_model_close(model);
    return status;
}

static dnk_status load(job_state *s) {
    return load_with(s, (dnk_model_options){.device = "cpu", .threads = 1});
}

static dnk_status load_on_threads(job_state *s) {
    return load_with(s, (dnk_model_options){.device = "cpu", .threads = 3, .weights = "q4"});
}

static dnk_status load_on_reference(job_state *s) {
    return load_with(s, (dnk_model_options){.device = "reference", .threads = 1});
}

static dnk_status load_without_mapping(job_state *s) {
    return load_with(s, (dnk_model_options){.device = "cpu", .threads = 1, .no_mmap = true});
}

static dnk_status load_through_cache(job_state *s) {
    return load_with(s, (dnk_model_options){.device = "cpu", .threads = 1, .cache_dir = s->output.text});
}

/* Its programs and its verdict stay in the cache, unless the job empties that. */
static dnk_status load_on_gpu(job_state *s) {
    return load_with(s, (dnk_model_options){.device = "gpu", .context = 16, .cache_dir = s->output.text});
}

static dnk_status load_static(job_state *s) {
    return load_with(s, (dnk_model_options){.device = "cpu", .threads = 1, .chunk = 4});
}

static const dnk_model_options PLAIN = {.struct_size = sizeof PLAIN, .device = "cpu", .threads = 1};

static dnk_status predict(job_state *s) {
    dnk_memory_prediction prediction = {.struct_size = sizeof prediction};
    DNK_TRY(dnk_model_predict(s->path, &PLAIN, &prediction, &s->error));
    job_note(s, &prediction.weight_bytes, sizeof prediction.weight_bytes);
    job_note(s, &prediction.cache_bytes, sizeof prediction.cache_bytes);
    return DNK_OK;
}

static dnk_status convert(job_state *s) {
    return dnk_model_convert(s->path, &PLAIN, s->output.text, &s->error);
}

static dnk_status calibrate(job_state *s) {
    dnk_model_options options = PLAIN;
    options.calibration = s->words[0];
    return dnk_model_convert(s->path, &options, s->output.text, &s->error);
}

static dnk_status export_graphs(job_state *s) {
    const dnk_tool_exporting exporting = {.window = 4, .contexts = (const size_t[]){16}, .context_count = 1};
    json_t *report = NULL;
    DNK_TRY(dnk_tool_export(s->path, &PLAIN, &exporting, s->output.text, &report, &s->error));
    json_decref(report);
    return DNK_OK;
}

/* ---- Replies ---- */

static dnk_status take_piece(job_state *s, dnk_reply *reply, dnk_finish *out_finish) {
    dnk_piece piece = {.struct_size = sizeof piece};
    DNK_TRY(dnk_reply_next(reply, &piece, &s->error));
    job_note(s, &piece.token, sizeof piece.token);
    note_text(s, piece.text);
    note_text(s, piece.reasoning);
    job_note(s, piece.top, piece.top_count * sizeof *piece.top);
    for (size_t i = 0; i < piece.call_count; i++) note_text(s, piece.calls[i].arguments);
    *out_finish = piece.finish;
    return DNK_OK;
}

/* One reply, or two in a batch. */
static dnk_status reply_with(job_state *s, dnk_reply_options options, size_t count) {
    options.struct_size = sizeof options;
    dnk_sequence *sequences[2] = {0};
    dnk_reply *replies[2] = {0};
    dnk_status status = DNK_OK;
    for (size_t i = 0; i < count && status == DNK_OK; i++) {
        options.seed = i;
        status = begin(s, s->model, &sequences[i]);
        if (status == DNK_OK) status = dnk_reply_create(sequences[i], &options, &replies[i], &s->error);
    }
    for (dnk_finish finish = DNK_FINISH_NONE; status == DNK_OK && !finish;) {
        if (count > 1) status = dnk_reply_batch(replies, count, &s->error);
        for (size_t i = 0; i < count && status == DNK_OK; i++) status = take_piece(s, replies[i], &finish);
    }
    for (size_t i = 0; i < count; i++) {
        dnk_reply_destroy(replies[i]);
        dnk_sequence_destroy(sequences[i]);
    }
    return status;
}

static dnk_status generate(job_state *s) {
    const dnk_reply_options options = {.max_tokens = 12,
                                       .temperature = 1,
                                       .top_p = 0.9F,
                                       .stop = (const char *const[]){"never said"},
                                       .stop_count = 1,
                                       .biases = &(dnk_token_value){20, 2},
                                       .bias_count = 1,
                                       .presence_penalty = 1,
                                       .top_logprobs = 3};
    return reply_with(s, options, 2);
}

static dnk_status speculate(job_state *s) {
    DNK_TRY(reply_with(s, (dnk_reply_options){.max_tokens = 12, .lookup = true}, 1));
    dnk_sequence *draft = NULL;
    DNK_TRY(dnk_sequence_create(s->model, NULL, &draft, &s->error));
    const dnk_status status = reply_with(s, (dnk_reply_options){.max_tokens = 5, .draft = draft}, 1);
    dnk_sequence_destroy(draft);
    return status;
}

static dnk_status follow_schema(job_state *s) {
    return reply_with(s, (dnk_reply_options){.max_tokens = 60, .temperature = 1, .json_schema = SCHEMA}, 1);
}

static dnk_status read_calls(job_state *s) {
    return reply_with(s, (dnk_reply_options){.max_tokens = 40, .chat = &CHAT}, 1);
}

static dnk_status force_call(job_state *s) {
    return reply_with(s, (dnk_reply_options){.max_tokens = 80, .chat = &CHAT, .tool_required = true}, 1);
}

static dnk_status save_and_restore(job_state *s) {
    dnk_sequence *saved = NULL;
    dnk_sequence *restored = NULL;
    char *data = NULL;
    size_t size = 0;
    dnk_status status = begin(s, s->model, &saved);
    if (status == DNK_OK) status = dnk_sequence_save(saved, s->output.text, TEXT, sizeof TEXT, NULL, &s->error);
    if (status == DNK_OK) status = dnk_sequence_create(s->model, NULL, &restored, &s->error);
    if (status == DNK_OK) status = dnk_sequence_restore(restored, s->output.text, NULL, &s->error);
    if (status == DNK_OK) status = note_logits(s, s->model, restored);
    if (status == DNK_OK) status = dnk_saved_data(s->output.text, &data, &size, &s->error);
    job_note(s, data, size);
    dnk_free(data);
    dnk_sequence_destroy(restored);
    dnk_sequence_destroy(saved);
    return status;
}

const job jobs[] = {
    {.name = "tokenize", .run = tokenize},
    {.name = "render", .run = render, .needs_model = true},
    {.name = "load", .run = load},
    {.name = "threads", .run = load_on_threads},
    {.name = "reference", .run = load_on_reference},
    {.name = "cache", .run = load_through_cache, .fills_cache = true},
    {.name = "no-mmap", .run = load_without_mapping},
    {.name = "gpu", .run = load_on_gpu, .spares_others = true},
    {.name = "gpu-cold", .run = load_on_gpu, .spares_others = true, .fills_cache = true},
    {.name = "static", .run = load_static, .spares_others = true},
    {.name = "calibrate", .run = calibrate, .replaces_output = true},
    {.name = "predict", .run = predict},
    {.name = "convert", .run = convert, .replaces_output = true},
    {.name = "export", .run = export_graphs, .replaces_output = true},
    {.name = "batch", .run = generate, .needs_model = true},
    {.name = "speculate", .run = speculate, .needs_model = true},
    {.name = "schema", .run = follow_schema, .needs_model = true},
    {.name = "calls", .run = read_calls, .needs_model = true},
    {.name = "forced-call", .run = force_call, .needs_model = true},
    {.name = "save", .run = save_and_restore, .needs_model = true, .replaces_output = true},
    {0},
};
