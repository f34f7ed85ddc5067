/* Dunnock: on-device inference for language models.
 *
 * Conventions
 * - A call that can fail returns a dnk_status and, if `err` is not NULL, writes a message that names the cause.
 *   On failure each `out` pointer is set to NULL and there is nothing to free.
 * - The library never prints, exits or aborts.
 * - Text is UTF-8.
 * - A struct that begins with `struct_size` may grow. Zero it, then set that field to its sizeof: zero is the
 *   default of every other field. A NULL options pointer means all defaults.
 * - Every close and destroy function accepts NULL. Handles may be released in any order. */
#ifndef DUNNOCK_DUNNOCK_H
#define DUNNOCK_DUNNOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define DNK_API __attribute__((visibility("default")))
#else
#define DNK_API
#endif

/* ---- Status ---- */

typedef enum dnk_status {
    DNK_OK = 0,
    DNK_INVALID_ARGUMENT = 1, /* The call was wrong. */
    DNK_INVALID_MODEL = 2,    /* A model's files are damaged, or disagree with each other. */
    DNK_UNSUPPORTED = 3,      /* Valid, but this version or this machine cannot run it. */
    DNK_NOT_FOUND = 4,
    DNK_IO_ERROR = 5,
    DNK_OUT_OF_MEMORY = 6,
    DNK_LIMIT_EXCEEDED = 7, /* Input is past a documented limit. */
    DNK_CONTEXT_FULL = 8,
    DNK_CANCELLED = 9,
    DNK_TEMPLATE_ERROR = 10, /* The chat template is invalid, or it rejected these messages. */
    DNK_DEVICE_ERROR = 11    /* A GPU, an NPU or its driver failed. */
} dnk_status;

typedef struct dnk_error {
    char message[512];
} dnk_error;

/* The library's version, such as "0.1.0". */
DNK_API const char *dnk_version(void);

/* Frees an array or a string that the library returned as the caller's. */
DNK_API void dnk_free(void *memory);

/* ---- Devices ---- */

typedef struct dnk_device_info {
    uint32_t struct_size;
    bool available;
    const char *kind;      /* A value for dnk_model_options.device. */
    char description[256]; /* What would run; if the device is not available, why not. */
    char variants[128];    /* Values for dnk_model_options.variant that work here: best first, comma-separated. */
} dnk_device_info;

/* Describes device number `index`, counted from 0. Returns DNK_NOT_FOUND after the last. */
DNK_API dnk_status dnk_device_describe(size_t index, dnk_device_info *info, dnk_error *err);

/* ---- Models ---- */

typedef struct dnk_model dnk_model;         /* Threads may share it; their steps take turns. */
typedef struct dnk_tokenizer dnk_tokenizer; /* Immutable; threads may share it. */

/* Reports the packing of weights, in source bytes, on the calling thread. A calibration comes first, and counts
 * to 1000. Return false to cancel. */
typedef bool dnk_progress_fn(void *user_data, uint64_t done, uint64_t total);

typedef struct dnk_model_options {
    uint32_t struct_size;
    uint32_t threads;      /* 0: one for each core that the process may use, but for a phone's little ones. */
    uint32_t context;      /* Most tokens in a sequence. 0: the model's own limit, up to 8192 or what fits memory. */
    uint32_t chunk;        /* Tokens per prefill step. 0: what suits the device. */
    uint32_t group;        /* Weights per scale: 16, 32, 64, 128 or 256. 0: the format's default. */
    const char *device;    /* "auto", "cpu", "gpu", "npu" or "reference". A named one that cannot run is an error. */
    const char *weights;   /* "auto", "e0m4", "q4", "q8", "f16" or "f32". */
    const char *kv;        /* Format of the KV cache: "auto", "q8" (on the CPU only), "f16" or "f32". */
    const char *variant;   /* Forces a kernel set; see dnk_device_info.variants. */
    const char *cache_dir; /* Packed weights are written here once and mapped later. NULL: pack in memory. */
    dnk_progress_fn *progress;
    void *user_data;
    const char *priority;  /* Of work on a GPU or an NPU: "auto", "low", "normal" or "high". */
    const char *npu_mode;  /* QNN's performance mode, such as "burst" or "power_saver". */
    uint32_t soc;          /* QNN's number for the chip. 0: this one or, on the simulator, 69. */
    float responsiveness;  /* Milliseconds for which one submission may occupy a GPU. 0: 8. */
    uint64_t memory_limit; /* Bytes that the model and one full sequence may take. 0: what the system has. */
    /* For dnk_model_convert alone: a UTF-8 text on which to calibrate q4 weights, or "self" for one that the model
     * writes. It takes minutes, and room for a scratch file beside the output. NULL: no calibration. */
    const char *calibration;
    /* The open model keeps no file mapped, so truncating one cannot crash it. Its weights are then memory that the
     * system cannot evict. Static graphs are DNK_UNSUPPORTED. */
    bool no_mmap;
} dnk_model_options;

/* `path` is a safetensors folder, a GGUF or ONNX file or folder, a .dnk file or a folder of static graphs. The
 * library never uses the network. */
DNK_API dnk_status dnk_model_open(const char *path, const dnk_model_options *options, dnk_model **out, dnk_error *err);
DNK_API void dnk_model_close(dnk_model *model);

/* Opens a .dnk, GGUF or self-contained ONNX file that is `length` bytes at `offset` in an open file, as an Android
 * asset is. A length of UINT64_MAX reaches to the end. The descriptor stays the caller's: its position does not move,
 * and it may be closed once the call returns. A .dnk file is copied unless `offset` is a multiple of 64. */
DNK_API dnk_status dnk_model_open_fd(int fd, uint64_t offset, uint64_t length, const dnk_model_options *options,
                                     dnk_model **out, dnk_error *err);

/* The memory of a model with one sequence. A further sequence adds its own cache. */
typedef struct dnk_memory_prediction {
    uint32_t struct_size;
    uint32_t context;    /* That a load would get. */
    uint64_t peak_bytes; /* The sum of the next four. */
    uint64_t weight_bytes;
    uint64_t cache_bytes;   /* When the context is full. */
    uint64_t working_bytes; /* Activations, scratch space, logits, the graph and the library itself. */
    uint64_t tokenizer_bytes;
    uint64_t cache_bytes_per_token; /* Until the window of a layer with local attention is full. */
    uint64_t available_bytes;       /* Now, and within memory_limit. UINT64_MAX if the system does not tell. */
    bool fits;                      /* Otherwise a load would be refused, with DNK_OUT_OF_MEMORY. */
    bool lower_bound;               /* A GPU's driver or ONNX Runtime adds memory that cannot be known in advance. */
    char note[256];                 /* Why it does not fit, or the note that a load would give. Usually empty. */
} dnk_memory_prediction;

/* Predicts what dnk_model_open or dnk_model_open_fd would take with these options. Packs, compiles and writes nothing.
 * A model that does not fit is no failure. */
DNK_API dnk_status dnk_model_predict(const char *path, const dnk_model_options *options,
                                     dnk_memory_prediction *prediction, dnk_error *err);
DNK_API dnk_status dnk_model_predict_fd(int fd, uint64_t offset, uint64_t length, const dnk_model_options *options,
                                        dnk_memory_prediction *prediction, dnk_error *err);

/* Packs the model at `path` into the .dnk file `output`, which appears whole or not at all. */
DNK_API dnk_status dnk_model_convert(const char *path, const dnk_model_options *options, const char *output,
                                     dnk_error *err);

/* What was loaded, with every "auto" resolved. The strings last until the model is closed. */
typedef struct dnk_model_info {
    uint32_t struct_size;
    uint32_t vocabulary; /* Logits per token. */
    uint32_t context;
    uint32_t chunk;
    uint32_t threads;
    uint32_t group; /* 0 for float weights. */
    uint64_t parameters;
    uint64_t weight_bytes;
    const char *architecture;
    const char *device;  /* The kind, then what really runs: "cpu: AMD EPYC, avx2". */
    const char *weights; /* "q4"; for a GGUF file that mixes types, each one, the most used first: "Q4_K+Q6_K". */
    const char *kv;
    const char *notes;    /* Lines that a user should see, such as why something runs slowly. Usually empty. */
    bool shifts_in_place; /* A shift moves rows of the cache. Otherwise it runs the remaining tokens again. */
} dnk_model_info;

DNK_API dnk_status dnk_model_describe(const dnk_model *model, dnk_model_info *info, dnk_error *err);

/* Lends the model's tokenizer until the model is closed. Fails, saying why, if the model has none that works. */
DNK_API dnk_status dnk_model_tokenizer(const dnk_model *model, const dnk_tokenizer **out, dnk_error *err);

typedef struct dnk_verification {
    uint32_t struct_size;
    bool ok;
    int32_t layer;   /* The first whose keys or values differ, counted from 0. -1 if none does. */
    float max_error; /* Of the logits: the worst row's RMS difference over its standard deviation. Infinite for NaN. */
    float cache_error; /* The worst relative error of a row of keys or values. NaN if the cache cannot be read. */
    float tolerance;   /* For both. It is far tighter if nothing is quantized. */
    char device[160];  /* What was checked. */
    char judge[160];   /* What it was compared with. */
    char detail[256];  /* What was run or, unless `ok`, where the results part. */
} dnk_verification;

/* Opens the model with these options and again on the CPU, and compares the two over several chunks, decode steps and a
 * rewind. The CPU itself is compared with the reference device. Needs no tokenizer. A difference is no failure: it
 * clears `ok`. */
DNK_API dnk_status dnk_model_verify(const char *path, const dnk_model_options *options, dnk_verification *result,
                                    dnk_error *err);

/* ---- Text ---- */

/* Opens only the tokenizer and chat template. `path` is any that dnk_model_open takes, or a folder with no more than
 * the tokenizer's files. */
DNK_API dnk_status dnk_tokenizer_open(const char *path, dnk_tokenizer **out, dnk_error *err);
DNK_API void dnk_tokenizer_close(dnk_tokenizer *tokenizer);

enum {
    DNK_ENCODE_ADD_SPECIAL = 1, /* Add what the tokenizer puts around a text, such as BOS. */
    DNK_ENCODE_PLAIN = 2        /* Text that spells a special token stays text. */
};

/* Release *out_ids with dnk_free. Invalid UTF-8 is an error that gives its offset. */
DNK_API dnk_status dnk_tokenizer_encode(const dnk_tokenizer *tokenizer, const char *text, size_t size, uint32_t flags,
                                        int32_t **out_ids, size_t *out_count, dnk_error *err);

/* The same for a prompt, which gives DNK_CONTEXT_FULL if it has more than `context` tokens, unless that is 0. A very
 * long one is refused without being encoded to its end. */
DNK_API dnk_status dnk_tokenizer_encode_within(const dnk_tokenizer *tokenizer, const char *text, size_t size,
                                               uint32_t flags, size_t context, int32_t **out_ids, size_t *out_count,
                                               dnk_error *err);

/* Release *out_text, which ends in a NUL, with dnk_free. Bytes that form no character become U+FFFD. */
DNK_API dnk_status dnk_tokenizer_decode(const dnk_tokenizer *tokenizer, const int32_t *ids, size_t count,
                                        char **out_text, size_t *out_size, dnk_error *err);

/* Lends the bytes that a token adds in the middle of a text, for as long as the tokenizer lasts. They may be part of a
 * character, and no NUL follows them. A special token gives its spelling, and an unknown id no bytes. */
DNK_API const char *dnk_tokenizer_token(const dnk_tokenizer *tokenizer, int32_t id, size_t *out_size);

typedef struct dnk_message {
    const char *role;
    const char *content;
} dnk_message;

/* A conversation. Give `messages` or `json`, not both. */
typedef struct dnk_chat {
    uint32_t struct_size;
    /* By default, special-token text in a message from anyone but the assistant stays text, so that a user cannot
     * forge a turn. Set this to turn it into special tokens, as transformers does. */
    bool parse_special;
    const dnk_message *messages;
    size_t message_count;
    const char *json;            /* A list of messages, or an object of `messages`, `tools` and template variables. */
    const char *template_source; /* Jinja text that replaces the model's template. */
    /* Give the template the tools, past calls and their results in the shape that it reads, which transformers leaves
     * to its caller. Special-token text in a past call then stays text too, unless parse_special is set. */
    bool fit_tools;
    size_t context; /* As for dnk_tokenizer_encode_within. */
} dnk_chat;

/* Renders a conversation, ready for the assistant's reply, and encodes it. Release both results with dnk_free.
 * `out_text` may be NULL; so may `out_size`. */
DNK_API dnk_status dnk_tokenizer_encode_chat(const dnk_tokenizer *tokenizer, const dnk_chat *chat, int32_t **out_ids,
                                             size_t *out_count, char **out_text, size_t *out_size, dnk_error *err);

/* ---- Sequences ---- */

typedef struct dnk_sequence dnk_sequence; /* Tokens and their KV cache; one thread at a time, except to cancel. */

/* A sequence that shifts never gives DNK_CONTEXT_FULL. When it is full and another token comes, it keeps its first
 * `keep` tokens and drops the older half of the rest. So a text may be of any length, and shifts fall on the same
 * tokens however it is split into calls. Lengths, rewinds and dnk_sequence_tokens refer to what is still held. */
typedef struct dnk_sequence_options {
    uint32_t struct_size;
    uint32_t max_tokens; /* At most the model's context, which is the default. */
    uint32_t keep; /* Leading tokens that a shift keeps; fewer than max_tokens. 0: 4, or half of a smaller context. */
    bool shift;    /* When tokens do not fit, drop the oldest but those. Without this, `keep` has no effect. */
} dnk_sequence_options;

DNK_API dnk_status dnk_sequence_create(const dnk_model *model, const dnk_sequence_options *options, dnk_sequence **out,
                                       dnk_error *err);
DNK_API void dnk_sequence_destroy(dnk_sequence *sequence);

/* Runs the model over `tokens`. On any failure, DNK_CONTEXT_FULL and DNK_CANCELLED included, none is added;
 * but what a shift has dropped by then stays dropped. */
DNK_API dnk_status dnk_sequence_append(dnk_sequence *sequence, const int32_t *tokens, size_t count, dnk_error *err);

/* The same, and writes the logits of the last `rows` of those tokens to `logits`, float[rows][vocabulary]. */
DNK_API dnk_status dnk_sequence_score(dnk_sequence *sequence, const int32_t *tokens, size_t count, size_t rows,
                                      float *logits, dnk_error *err);

/* Makes the sequence hold exactly `tokens`, running the model only past the prefix that it holds already.
 * `out_reused`, if not NULL, gets how many tokens need not run. Tokens that are invalid or do not fit change nothing;
 * after any other failure the sequence holds the prefix.
 *
 * If the sequence shifts, give the whole text, such as a conversation from its start. It then holds the tokens that
 * appending that text would leave. It knows the ones that it has dropped, and runs none that it would drop at once, so
 * the call costs one context at most; `out_reused` counts both kinds. A text that starts with all the held tokens
 * continues from them too. */
DNK_API dnk_status dnk_sequence_assign(dnk_sequence *sequence, const int32_t *tokens, size_t count, size_t *out_reused,
                                       dnk_error *err);

/* Keeps the first `length` tokens. It brings back none that a shift has dropped; dnk_sequence_assign does.
 * With local attention, going back more than a chunk may make the next call run the kept tokens again. */
DNK_API dnk_status dnk_sequence_rewind(dnk_sequence *sequence, size_t length, dnk_error *err);

DNK_API size_t dnk_sequence_length(const dnk_sequence *sequence);

/* How many tokens of the text are missing after the first `keep`. 0 again once no later token is held. */
DNK_API size_t dnk_sequence_dropped(const dnk_sequence *sequence);

/* Lends the tokens, or the last token's logits, until the sequence next changes. After a rewind, the logits cost
 * one step. */
DNK_API const int32_t *dnk_sequence_tokens(const dnk_sequence *sequence);
DNK_API dnk_status dnk_sequence_logits(dnk_sequence *sequence, const float **out, dnk_error *err);

/* Makes the call that is running the model on this sequence return DNK_CANCELLED, within one chunk. If none is,
 * the next one does, unless dnk_sequence_rewind or dnk_reply_destroy withdraws the request first.
 * Safe from any thread and from a signal handler. */
DNK_API void dnk_sequence_cancel(dnk_sequence *sequence);

/* ---- Saved sequences ---- */

typedef struct dnk_saved {
    uint32_t struct_size;
    size_t cached;  /* Tokens whose cache went into the file, or came out of it. The others run when next needed. */
    char note[256]; /* Why only the tokens were kept. Usually empty. */
} dnk_saved;

/* Writes the sequence, and up to 256 MiB of the caller's own `data`, such as a chat's messages. The file appears whole
 * or not at all, and replaces only an empty file or another saved sequence. `report` may be NULL. */
DNK_API dnk_status dnk_sequence_save(const dnk_sequence *sequence, const char *path, const void *data, size_t size,
                                     dnk_saved *report, dnk_error *err);

/* Makes the sequence hold what was saved, from any device, weight format and context of the same model. If shifts had
 * dropped tokens, it takes over their `keep`. A damaged file, or one of another model, is DNK_INVALID_ARGUMENT; a
 * newer format is DNK_UNSUPPORTED. After any failure the sequence is as it was. `report` may be NULL. */
DNK_API dnk_status dnk_sequence_restore(dnk_sequence *sequence, const char *path, dnk_saved *report, dnk_error *err);

/* Checks the file and gives the caller's data, followed by a NUL. Release it with dnk_free. Needs no model. */
DNK_API dnk_status dnk_saved_data(const char *path, char **out_data, size_t *out_size, dnk_error *err);

/* ---- Replies ---- */

typedef struct dnk_reply dnk_reply; /* Continues a sequence, which nothing else may change meanwhile. */

typedef struct dnk_token_value {
    int32_t token;
    float value;
} dnk_token_value;

typedef struct dnk_reply_options {
    uint32_t struct_size;
    uint32_t max_tokens;     /* 0: until the turn ends or, unless the sequence shifts, the context is full. */
    float temperature;       /* 0: always the likeliest token. The filters below apply after it, in this order. */
    uint32_t top_k;          /* 0: off. */
    float top_p;             /* 0 or 1: off. */
    float min_p;             /* 0: off. */
    uint64_t seed;           /* The same seed and logits give the same tokens. */
    const char *const *stop; /* The reply ends before the first of these strings. They are copied. */
    size_t stop_count;       /* At most 64, each 1 to 1024 bytes of UTF-8. */

    /* Speculation, by one of these two: a step also checks guesses at the tokens after it. Each token is still sampled
     * from this model's own logits, so only the speed changes. */
    dnk_sequence *draft; /* Of a smaller model with the same vocabulary. The reply makes it follow the text. */
    bool lookup;         /* Guess that the text repeats an earlier part of itself. */

    /* Everything that these point to is read only by dnk_reply_create. */
    const dnk_token_value *biases; /* Added to the logits before the temperature. -INFINITY bans a token. */
    size_t bias_count;
    float presence_penalty;  /* Taken from the logit of each token that the reply has used: once, */
    float frequency_penalty; /* and for every use. */
    uint32_t top_logprobs;   /* Each piece lists this many of the likeliest tokens, at most 100. Implies `logprobs`. */
    bool logprobs;           /* Each piece gives its token's log probability. */

    /* JSON Schema, as text. The reply's text is JSON that satisfies it, unless a limit or a stop string cuts it short.
     * A keyword that cannot be enforced is DNK_UNSUPPORTED. For JSON mode, give {"type": "object"}. */
    const char *json_schema;

    /* The conversation that the sequence holds. With it, reasoning and calls of its `tools` leave the pieces' text, for
     * fields of their own, and stop strings apply only to the text that remains. A call that is malformed, cut off or
     * of an unknown tool stays text. Tools that the template does not show, or whose calls have an unknown format, are
     * DNK_UNSUPPORTED. A chat with tools must set fit_tools, here and when it is encoded.
     * With json_schema, the model may reason first, and may make one call instead of the JSON. */
    const dnk_chat *chat;
    const char *tool_name; /* The reply is one call of this tool, with arguments that satisfy its parameters. */
    bool tool_required;    /* Likewise, of the tool that the model chooses. Neither goes with json_schema. */
    bool single_call;      /* The reply ends with its first call. */
} dnk_reply_options;

typedef enum dnk_finish {
    DNK_FINISH_NONE = 0,    /* More pieces follow. */
    DNK_FINISH_STOP = 1,    /* An end-of-turn token or a stop string. */
    DNK_FINISH_LENGTH = 2,  /* max_tokens were generated. */
    DNK_FINISH_CONTEXT = 3, /* The context is full, and the sequence does not shift. */
    DNK_FINISH_CALLS = 4    /* In place of DNK_FINISH_STOP, if the reply has called tools. That needs `chat`. */
} dnk_finish;

typedef struct dnk_tool_call {
    const char *name;
    const char *arguments; /* A JSON object, as text. */
} dnk_tool_call;

/* One generated token, and the text that became certain with it. */
typedef struct dnk_piece {
    uint32_t struct_size;
    int32_t token; /* -1 if the reply ended with no new token. */
    dnk_finish finish;
    const char *text; /* Whole characters, then a NUL; may be empty. Lent until the next call on the reply. */
    size_t size;
    uint64_t guessed; /* In the reply so far: the guesses that were checked, and those that held. */
    uint64_t accepted;

    /* All of these are lent like `text`. */
    const char *reasoning; /* With `chat`: what the model thinks before it answers. Never NULL. */
    size_t reasoning_size;
    const dnk_tool_call *calls; /* With `chat`: those that became whole with this token. */
    size_t call_count;
    const dnk_token_value *top; /* With `top_logprobs`: likeliest first. */
    size_t top_count;
    float logprob; /* With `logprobs`. Both kinds are the model's own, before biases, constraints and temperature. */
} dnk_piece;

/* The sequence must hold at least one token, and its model must have a tokenizer. */
DNK_API dnk_status dnk_reply_create(dnk_sequence *sequence, const dnk_reply_options *options, dnk_reply **out,
                                    dnk_error *err);
DNK_API void dnk_reply_destroy(dnk_reply *reply);

/* Generates one token. Call it until piece->finish is set. Each token enters the sequence at the start of the next
 * call, so the last one never does. After DNK_CANCELLED the reply can go on. It allocates only with `chat`, for the
 * text that it holds back and for calls; the reply cannot go on if that fails. */
DNK_API dnk_status dnk_reply_next(dnk_reply *reply, dnk_piece *piece, dnk_error *err);

/* Runs the model for the next token of up to 256 replies in one step, so that their next dnk_reply_next only samples.
 * Apart from rounding, only their speed changes. They are of one model, and continue different sequences. A reply that
 * has ended, is cancelled or must shift first is left out. After a failure each reply can still go on by itself. */
DNK_API dnk_status dnk_reply_batch(dnk_reply *const *replies, size_t count, dnk_error *err);

#ifdef __cplusplus
}
#endif

#endif
