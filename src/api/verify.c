/* Chooses a judge for a device, and how closely the two must agree. */
#include <stdio.h>

#include "api/model.h"
#include "api/model_static.h"
#include "api/sequence.h"
#include "api/sized.h"
#include "base/size.h"
#include "generate/comparison.h"

/* Tokens in a step where the reference back end takes part, which is slow: enough for the kernels of many rows. */
enum { REFERENCE_WINDOW = 8 };

/* The coarsest numbers that activations pass through. docs/cli.md gives the errors of sound devices in each. */
typedef enum precision { SINGLES, HALVES, INTEGERS } precision;
static const float tolerances[] = {[SINGLES] = 1e-3F, [HALVES] = 0.1F, [INTEGERS] = 0.35F};

typedef struct contender {
    dnk_model *model;
    dnk_model_info info;
    dnk_sequence *sequence;
} contender;

static dnk_status open_contender(const char *path, const dnk_model_options *options, contender *out, dnk_error *err) {
    out->info.struct_size = sizeof out->info;
    DNK_TRY(dnk_model_open(path, options, &out->model, err));
    return dnk_model_describe(out->model, &out->info, err);
}

static bool runs_on(const contender *side, const char *kind) {
    return strncmp(side->info.device, kind, strlen(kind)) == 0;
}

static precision precision_of(const contender *side) {
    const dnk_static_model *graphs = dnk_model_graphs(side->model);
    const bool is_quantized = side->info.group || strchr(side->info.weights, '+'); /* A mix may be mostly floats. */
    if (graphs ? strcmp(graphs->pipeline.activations, "float") != 0 : is_quantized && runs_on(side, "cpu")) {
        return INTEGERS;
    }
    if (strcmp(side->info.kv, "q8") == 0) return INTEGERS;
    const bool is_f32 = strcmp(side->info.weights, "f32") == 0 && strcmp(side->info.kv, "f32") == 0;
    return is_f32 && !runs_on(side, "npu") ? SINGLES : HALVES;
}

/* Static graphs are judged by themselves, on the CPU provider, since an export may have changed the weights. */
static dnk_status open_judge(const char *path, const dnk_model_options *options, const contender *device,
                             contender *out, dnk_error *err) {
    const dnk_static_model *graphs = dnk_model_graphs(device->model);
    dnk_model_options judging = *options;
    if (graphs) judging = (dnk_model_options){.struct_size = sizeof judging, .threads = options->threads};
    judging.device = runs_on(device, "cpu") && !graphs ? "reference" : "cpu";
    judging.variant = NULL;
    /* Never q8, which the CPU would choose: its rounding is to be judged, and not blamed on another device. */
    if (!graphs) judging.kv = strcmp(device->info.kv, "q8") == 0 ? "f32" : device->info.kv;
    judging.context = device->info.context;
    const dnk_status status = open_contender(graphs ? graphs->folder.text : path, &judging, out, err);
    return dnk_annotate(err, status, "opening the model on device '%s', to compare with", judging.device);
}

static dnk_status compare(contender *device, contender *judge, bool chunk_is_given, dnk_verification *result,
                          dnk_error *err) {
    const bool is_slow = runs_on(device, "reference") || runs_on(judge, "reference");
    const size_t window =
        is_slow && !chunk_is_given ? dnk_min(device->info.chunk, REFERENCE_WINDOW) : device->info.chunk;
    const size_t capacity = dnk_min(dnk_comparison_capacity(window), device->info.context);
    const dnk_sequence_options sized = {.struct_size = sizeof sized, .max_tokens = (uint32_t)capacity};
    DNK_TRY(dnk_sequence_create(device->model, &sized, &device->sequence, err));
    DNK_TRY(dnk_sequence_create(judge->model, &sized, &judge->sequence, err));
    snprintf(result->device, sizeof result->device, "%s", device->info.device);
    snprintf(result->judge, sizeof result->judge, "%s", judge->info.device);
    const dnk_comparison comparison = {&device->sequence->history, &judge->sequence->history, window,
                                       tolerances[dnk_max(precision_of(device), precision_of(judge))]};
    return dnk_comparison_run(&comparison, result, err);
}

dnk_status dnk_model_verify(const char *path, const dnk_model_options *options, dnk_verification *result,
                            dnk_error *err) {
    DNK_TRY(dnk_sized_check(result, "dnk_verification", err));
    dnk_verification ours = {.layer = -1};
    dnk_model_options given;
    contender sides[2] = {{0}, {0}};
    dnk_status status = dnk_sized_read(options, &given, sizeof given, "dnk_model_options", err);
    given.struct_size = sizeof given;
    if (status == DNK_OK) status = open_contender(path, &given, &sides[0], err);
    if (status == DNK_OK) status = open_judge(path, &given, &sides[0], &sides[1], err);
    if (status == DNK_OK) status = compare(&sides[0], &sides[1], given.chunk != 0, &ours, err);
    for (size_t i = 0; i < DNK_COUNT_OF(sides); i++) {
        dnk_sequence_destroy(sides[i].sequence);
        dnk_model_close(sides[i].model);
    }
    dnk_sized_write(result, &ours, sizeof ours);
    return status;
}
