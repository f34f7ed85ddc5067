/* What the tools need beyond the public header. This one is not installed, and any release may change it. */
#ifndef DNK_API_TOOLING_H
#define DNK_API_TOOLING_H

#include <dunnock/dunnock.h>

#include <jansson.h>

enum { DNK_TOOL_MAX_RANK = 8 };

/* ---- JSON: when an allocation fails, json_loadb corrupts the heap and json_dumps can leave out a key ---- */

/* Any value, after a byte-order mark if there is one. Strings may hold NULs. Bad text is DNK_INVALID_MODEL. Release
 * *out with json_decref. */
dnk_status dnk_tool_json_parse(const char *text, size_t size, json_t **out, dnk_error *err);

/* Takes json_dumps's flags. NULL when memory runs out, and for NULL. Release it with free. */
char *dnk_tool_json_text(const json_t *value, size_t flags);

/* Whether the text is UTF-8. json_string gives NULL both for one that is not and when memory runs out. */
bool dnk_tool_json_can_hold(const char *text, size_t size);

/* ---- Running a plain graph ---- */

/* Dense, row-major, little-endian and aligned. It owns nothing. */
typedef struct dnk_tool_array {
    const char *name;
    const char *type; /* "F32", "BF16", "I64", "BOOL" and so on. */
    size_t rank;
    size_t shape[DNK_TOOL_MAX_RANK];
    const void *data;
    size_t bytes;
} dnk_tool_array;

typedef struct dnk_tool_results {
    const dnk_tool_array *outputs; /* In the graph's order. */
    size_t output_count;
    const char *device;
    const char *notes; /* Lines for the user. */
} dnk_tool_results;

/* Runs an ONNX file, or the one in a folder, once. Of the options, only those of the device count. On failure *out is
 * NULL. */
dnk_status dnk_tool_exec(const char *path, const dnk_model_options *options, const dnk_tool_array *inputs,
                         size_t input_count, dnk_tool_results **out, dnk_error *err);
void dnk_tool_results_destroy(dnk_tool_results *results);

/* ---- Converting ---- */

/* As dnk_model_convert. Unless NULL, `out_notes` gets the lines that the file holds for its user, or NULL if there are
 * none. Release them with dnk_free. */
dnk_status dnk_tool_convert(const char *path, const dnk_model_options *options, const char *output, char **out_notes,
                            dnk_error *err);

/* ---- Inspecting ---- */

typedef struct dnk_tool_size {
    const char *symbol;
    int64_t value;
} dnk_tool_size;

typedef struct dnk_tool_inspection {
    const dnk_tool_size *sizes; /* Symbols to fix. With any, an ONNX decoder is taken as a plain graph. */
    size_t size_count;
    bool with_graphs; /* Adds the text of the graph after each stage. */
    bool for_qnn; /* Fills `blockers`. If the graph cannot be described, they and `not_described` are all there is. */
} dnk_tool_inspection;

/* Describes a model or an ONNX graph, as the object that docs/cli.md shows. Packs no weight. Release *out with
 * json_decref, after a failure too: it then has the graphs of the stages that succeeded. */
dnk_status dnk_tool_inspect(const char *path, const dnk_model_options *options, const dnk_tool_inspection *inspection,
                            json_t **out, dnk_error *err);

/* ---- Profiling ---- */

typedef struct dnk_tool_profile dnk_tool_profile;

/* Records each kernel that the model runs from now on. A model has one profile at a time. */
dnk_status dnk_tool_profile_create(const dnk_model *model, const char *path, dnk_tool_profile **out, dnk_error *err);
void dnk_tool_profile_destroy(dnk_tool_profile *profile);

/* Ends the recording and writes the file, once. *out_dropped gets the count of runs for which there was no room. */
dnk_status dnk_tool_profile_save(dnk_tool_profile *profile, size_t *out_dropped, dnk_error *err);

/* ---- Exporting static graphs ---- */

/* Zero or NULL is each field's default. */
typedef struct dnk_tool_exporting {
    const dnk_tool_size *sizes; /* Symbols to fix. With any, an ONNX decoder is taken as a plain graph. */
    size_t size_count;
    bool compile;                       /* Also writes context binaries, for the chip in the model's options. */
    bool to_cache;                      /* If another process writes the folder first, its export stays. */
    const struct dnk_file_range *range; /* Unless NULL, the model lies here, and its path is only a name. */

    /* For language models. */
    size_t window;
    const size_t *contexts;
    size_t context_count;
    const char *activations; /* "float" or "uint16". */
    const char *layout;      /* "native", "genai" or "aihub". */
    const char *calibration; /* A text, or "self": for q4 weights, and for the ranges of uint16 activations. */
    size_t calibration_size;
    uint64_t stage_bytes; /* The most weights in one graph. Tests lower it, to split a small model. */
} dnk_tool_exporting;

/* Writes `folder`, which appears whole or not at all. *out gets the object that docs/cli.md shows; release it with
 * json_decref. */
dnk_status dnk_tool_export(const char *path, const dnk_model_options *options, const dnk_tool_exporting *exporting,
                           const char *folder, json_t **out, dnk_error *err);

/* Removes what killed exports to `folder` have left beside it. */
void dnk_tool_export_clean_up(const char *folder);

#endif
