/* dunnock exec: runs any supported ONNX graph on NumPy files. */
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/model.h"
#include "cli/npy.h"

enum { STEM_BYTES = 200, FILE_NAME_BYTES = STEM_BYTES + 32 };

typedef struct exec_settings {
    const char *graph;
    dnk_cli_list inputs;
    const char *output;
    const char *device;
    uint32_t soc;
    bool json;
} exec_settings;

static dnk_status check_input(const char *text, dnk_error *err) {
    const char *equals = strchr(text, '=');
    if (equals && equals > text && equals[1]) return DNK_OK;
    return dnk_cli_fail_call(err, "--input takes NAME=FILE.npy, not '%s'", text);
}

#define FIELD(name) offsetof(exec_settings, name)

static const dnk_cli_flag flags[] = {
    {.name = "GRAPH", .offset = FIELD(graph), .required = true, .help = "An ONNX file, or a folder with one"},
    {.name = "--input",
     .type = DNK_CLI_LIST,
     .offset = FIELD(inputs),
     .value = "NAME=FILE.npy",
     .max = DNK_CLI_MAX_REPEATS,
     .check = check_input,
     .help = "An input of the graph; give one for each"},
    {.name = "--output",
     .alias = "-o",
     .offset = FIELD(output),
     .required = true,
     .value = "DIR",
     .help = "Gets NAME.npy for each output; it is made if need be"},
    {.name = "--device",
     .offset = FIELD(device),
     .choices = "auto|cpu|gpu|npu|reference",
     .fallback = "auto",
     .help = "Where the graph runs"},
    {.name = "--soc",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(soc),
     .value = "N",
     .min = 1,
     .max = UINT16_MAX,
     .help = "QNN's number for the NPU's chip (default: this one; 69 if simulated)"},
    DNK_CLI_JSON_FLAG(exec_settings),
    {0},
};

static dnk_status read_input(const char *text, dnk_tool_array *out, dnk_error *err) {
    const size_t length = strcspn(text, "=");
    DNK_CLI_TRY(dnk_cli_npy_read(text + length + 1, out, err));
    out->name = strndup(text, length);
    return out->name ? DNK_OK : dnk_cli_fail_memory(err);
}

/* ---- Names of files ---- */

typedef struct file_name {
    char text[FILE_NAME_BYTES];
} file_name;

/* The name with _ for what some file system refuses or hides, cut between characters if it is long. */
static file_name safe_stem(const char *name) {
    file_name stem = {"_"};
    size_t size = strnlen(name, STEM_BYTES);
    while (size > 0 && (name[size] & 0xC0) == 0x80) size--;
    const bool is_text = dnk_tool_json_can_hold(name, size);
    for (size_t i = 0; i < size; i++) {
        const unsigned char c = (unsigned char)name[i];
        const bool unsafe =
            c < ' ' || c == 0x7F || strchr("/\\:*?\"<>|", c) || (c == '.' && i == 0) || (c > 0x7F && !is_text);
        stem.text[i] = (char)(unsafe ? '_' : c);
    }
    return stem;
}

/* Takes the name unless it has been, in any case of letters. The entry then holds the next suffix to try for it. */
static json_t *taken_entry(json_t *taken, file_name name, bool *out_fresh) {
    for (char *c = name.text; *c; c++) *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    *out_fresh = !json_object_get(taken, name.text);
    if (*out_fresh) json_object_set_new(taken, name.text, json_integer(2));
    return json_object_get(taken, name.text);
}

/* Outputs whose names are safe keep them, so they choose first. The others may get a suffix: _2, _3. */
static bool choose_names(const dnk_tool_results *results, json_t *taken, file_name *names) {
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < results->output_count; i++) {
            const file_name stem = safe_stem(results->outputs[i].name);
            if (names[i].text[0] || (round == 0 && strcmp(stem.text, results->outputs[i].name) != 0)) continue;
            bool fresh = false;
            json_t *suffix = taken_entry(taken, stem, &fresh);
            file_name name = stem;
            while (suffix && !fresh && round == 1) {
                const json_int_t number = json_integer_value(suffix);
                snprintf(name.text, sizeof name.text, "%.*s_%lld", STEM_BYTES, stem.text, (long long)number);
                json_integer_set(suffix, number + 1);
                if (!taken_entry(taken, name, &fresh)) return false;
            }
            if (!suffix) return false;
            if (fresh) names[i] = name;
        }
    }
    return true;
}

/* ---- Writing ---- */

static dnk_status make_folder(const char *path, dnk_error *err) {
    char *partial = NULL;
    if (asprintf(&partial, "%s/", path) < 0) return dnk_cli_fail_memory(err);
    dnk_status status = DNK_OK;
    for (char *slash = strchr(partial + 1, '/'); slash && status == DNK_OK; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0777) != 0 && errno != EEXIST) status = dnk_cli_fail_errno(err, "create", partial);
        *slash = '/';
    }
    free(partial);
    return status;
}

static dnk_status write_array(const char *folder, const char *stem, const dnk_tool_array *array, dnk_error *err) {
    char *path = NULL;
    if (asprintf(&path, "%s/%s.npy", folder, stem) < 0) return dnk_cli_fail_memory(err);
    dnk_cli_output output;
    dnk_status status = dnk_cli_output_open(path, &output, err);
    if (status == DNK_OK) status = dnk_cli_npy_write_header(&output, array, err);
    if (status == DNK_OK) status = dnk_cli_output_write(&output, array->data, array->bytes, err);
    if (status == DNK_OK) status = dnk_cli_output_commit(&output, err);
    dnk_cli_output_close(&output);
    if (status == DNK_OK && strcmp(stem, array->name) != 0) {
        dnk_cli_note("note: output '%s' is in %s", array->name, path);
    }
    free(path);
    return status;
}

static json_t *describe(const dnk_tool_array *array, const char *stem) {
    json_t *shape = json_array();
    for (size_t axis = 0; axis < array->rank; axis++) {
        if (json_array_append_new(shape, json_integer((json_int_t)array->shape[axis])) == 0) continue;
        json_decref(shape);
        return NULL;
    }
    const char *name = dnk_tool_json_can_hold(array->name, strlen(array->name)) ? array->name : stem;
    return json_pack("{ss ss+ ss so}", "name", name, "file", stem, ".npy", "type", array->type, "shape", shape);
}

static dnk_status write_results(const exec_settings *settings, const dnk_tool_results *results, dnk_error *err) {
    file_name *names = calloc(results->output_count + 1, sizeof *names);
    json_t *taken = json_object();
    json_t *written = json_array();
    dnk_status status =
        names && choose_names(results, taken, names) ? make_folder(settings->output, err) : dnk_cli_fail_memory(err);
    for (size_t i = 0; i < results->output_count && status == DNK_OK; i++) {
        status = write_array(settings->output, names[i].text, &results->outputs[i], err);
        if (json_array_append_new(written, describe(&results->outputs[i], names[i].text)) != 0) {
            status = dnk_cli_fail_memory(err);
        }
    }
    if (status == DNK_OK && settings->json) {
        status = dnk_cli_print_json(err, "{sO ss}", "outputs", written, "device", results->device);
    }
    json_decref(written);
    json_decref(taken);
    free(names);
    return status;
}

static dnk_status run(const void *data, dnk_error *err) {
    const exec_settings *settings = data;
    const size_t count = settings->inputs.count;
    dnk_tool_array *inputs = calloc(count + 1, sizeof *inputs);
    if (!inputs) return dnk_cli_fail_memory(err);
    dnk_status status = DNK_OK;
    for (size_t i = 0; i < count && status == DNK_OK; i++) {
        status = read_input(settings->inputs.items[i], &inputs[i], err);
    }
    const dnk_model_options options = {.struct_size = sizeof options, .device = settings->device, .soc = settings->soc};
    dnk_tool_results *results = NULL;
    if (status == DNK_OK) status = dnk_tool_exec(settings->graph, &options, inputs, count, &results, err);
    if (status == DNK_OK) {
        dnk_cli_print_notes(results->notes);
        status = write_results(settings, results, err);
    }
    dnk_tool_results_destroy(results);
    for (size_t i = 0; i < count; i++) {
        free((void *)inputs[i].name);
        free((void *)inputs[i].data);
    }
    free(inputs);
    return status;
}

const dnk_cli_command dnk_cli_command_exec = {
    .name = "exec",
    .summary = "Run any supported ONNX graph on NumPy files",
    .details =
        "Nothing is quantized. An output whose name cannot be a file's gets a safe one, and a note says which.\n",
    .flags = flags,
    .settings_size = sizeof(exec_settings),
    .run = run,
};
