/* The back end on devices that the layer pretends: the choice of one, its hints, its limits and its pacing. */
#include <stdio.h>
#include <stdlib.h>

#include "api/model.h"
#include "backend/opencl/program.h"
#include "base/size.h"
#include "opencl/steering.h"
#include "support/folder.h"
#include "support/judge.h"
#include "support/sketch.h"

static const dnk_model_options on_gpu = {.device = "gpu"};

static void assert_has(const char *text, const char *words) {
    if (!strstr(text, words)) fail_msg("'%s' lacks '%s'", text, words);
}

/* Opens the model, checks where it runs and what the user is told, and judges its logits. */
static void assert_runs(dnk_model_options options, const char *device, const char *notes) {
    dnk_model *model = NULL;
    assert_ok(steering_open(options, &model));
    const dnk_model_info info = steering_describe(model);
    assert_has(info.device, device);
    assert_has(info.notes, notes);
    if (!notes[0]) assert_string_equal(info.notes, "");
    assert_ok(steering_run(model));
    dnk_model_close(model);
}

/* ---- Choosing ---- */

TEST(variants_follow_the_extensions_and_the_facts) {
    static const struct {
        layer_device device;
        const char *variants;
    } cases[] = {
        {{PHONE, .extensions = "cl_khr_fp16 cl_khr_subgroups  cl_khr_integer_dot_product"},
         "image-dot,dot,image,half,basic"},
        {{PHONE, .extensions = "cl_khr_subgroups cl_khr_fp16"}, "image,half,basic"},
        {{PHONE, .extensions = "cl_khr_fp16 cl_khr_subgroups_extended cl_khr_integer_dot_product"}, "basic"},
        {{true, "Mali-G720-Immortalis MC12",
          .extensions = "cl_khr_fp16 cl_khr_subgroups cl_arm_integer_dot_product_int8"},
         "dot,half,image-dot,image,basic"},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        layer_use(cases[i].device);
        dnk_device_info info = {.struct_size = sizeof info};
        assert_ok(dnk_device_describe(1, &info, &test_error));
        assert_has(info.description, cases[i].device.name);
        assert_string_equal(info.variants, cases[i].variants);
    }
}

TEST(auto_takes_a_real_gpu_unless_the_options_are_the_cpus) {
    const opencl_layer *layer = layer_use((layer_device){PHONE});
    assert_runs((dnk_model_options){.threads = 1}, "cpu: ", "");
    assert_runs((dnk_model_options){.variant = "portable"}, "cpu: ", "");
    assert_int_equal(layer->record.calls[CALL_GetPlatformIDs], 0);
    assert_runs((dnk_model_options){0}, "gpu: QUALCOMM Adreno(TM) 750, basic", "");
}

TEST(only_a_named_gpu_takes_a_runtime_for_the_cpu) {
    const opencl_layer *layer = layer_use((layer_device){.name = "Some CPU"});
    assert_runs((dnk_model_options){0}, "cpu: ", "");
    assert_int_equal(layer->record.calls[CALL_CreateContext], 0);
    assert_runs((dnk_model_options){.device = "gpu", .variant = "basic"}, "gpu: Some CPU, OpenCL on the CPU, basic",
                "");
}

TEST(auto_says_why_it_took_the_cpu) {
    layer_use((layer_device){PHONE, .idle_kernel = "linear_decode"});
    assert_runs((dnk_model_options){0}, "cpu: ",
                "not the GPU: variant 'basic' cannot run on QUALCOMM Adreno(TM) 750: it "
                "failed the self-check: SplitLinear");
    layer_use((layer_device){PHONE, .max_allocation = 1000});
    assert_runs((dnk_model_options){0}, "cpu: ", "over the device's limit of 1000");
    /* The weights fit, and a whole context's keys do not. */
    layer_use((layer_device){PHONE, .max_allocation = 45000});
    assert_runs((dnk_model_options){.context = 512}, "cpu: ", "keys for 512 tokens");
}

TEST(auto_takes_the_cpu_if_memory_runs_out_at_the_first_step) {
    opencl_layer *layer = layer_use((layer_device){PHONE});
    dnk_model *model = NULL;
    assert_ok(steering_open(on_gpu, &model));
    dnk_model_close(model);
    const size_t checks = layer->record.calls[CALL_EnqueueNDRangeKernel];
    layer_fail(layer, CALL_EnqueueNDRangeKernel, checks + 1, CL_MEM_OBJECT_ALLOCATION_FAILURE);
    assert_runs((dnk_model_options){0}, "cpu: ", "CL_MEM_OBJECT_ALLOCATION_FAILURE");
    assert_int_equal(layer->objects, 0);
}

TEST(a_variant_that_does_not_build_is_switched_off) {
    layer_use((layer_device){PHONE, .extensions = "cl_khr_fp16 cl_khr_subgroups", .broken_option = "-DDNK_"});
    assert_runs(on_gpu, ", basic", "variant 'half' is switched off");
    dnk_model *model = NULL;
    assert_int_equal(steering_open((dnk_model_options){.device = "gpu", .variant = "half"}, &model), DNK_DEVICE_ERROR);
    assert_has(test_error.message, "variant 'half' cannot run");
    assert_has(test_error.message, "error: step.h:7:");
    assert_has(test_error.message, "error");
}

/* ---- Hints ---- */

static int64_t property(const int64_t *pairs, int64_t name) {
    while (pairs[0] && pairs[0] != name) pairs += 2;
    return pairs[1];
}

TEST(priorities_reach_the_hints_that_the_device_has) {
    static const char all[] = "cl_khr_priority_hints cl_khr_throttle_hints cl_qcom_priority_hint cl_qcom_perf_hint";
    static const struct {
        const char *extensions;
        const char *priority;
        int64_t khr_priority, khr_throttle, qcom_priority, qcom_performance;
    } cases[] = {
        {all, "auto", 4, 1, 0x40CC, 0x40C3},
        {all, "low", 4, 4, 0x40CC, 0x40C5},
        {all, "normal", 2, 2, 0x40CB, 0x40C4},
        {all, "high", 1, 1, 0x40CA, 0x40C3},
        {"cl_khr_priority_hints", "auto", 4, 0, 0, 0},
        {"cl_qcom_priority_hint", "auto", 0, 0, 0x40CC, 0},
        {"", "high", 0, 0, 0, 0},
    };
    for (size_t i = 0; i < DNK_COUNT_OF(cases); i++) {
        opencl_layer *layer = layer_use((layer_device){PHONE, .extensions = cases[i].extensions});
        layer_fail(layer, CALL_CreateBuffer, 1, CL_OUT_OF_HOST_MEMORY); /* The rest of the opening has no hints. */
        dnk_model *model = NULL;
        assert_fails(steering_open((dnk_model_options){.device = "gpu", .priority = cases[i].priority}, &model),
                     DNK_OUT_OF_MEMORY, "CL_OUT_OF_HOST_MEMORY");
        assert_int_equal(property(layer->record.queue_properties, 0x1096), cases[i].khr_priority);
        assert_int_equal(property(layer->record.queue_properties, 0x1097), cases[i].khr_throttle);
        assert_int_equal(property(layer->record.context_properties, 0x40C9), cases[i].qcom_priority);
        assert_int_equal(property(layer->record.context_properties, 0x40C2), cases[i].qcom_performance);
    }
}

/* ---- Limits ---- */

/* The embedding takes 76800 bytes, the prompt's logits 48000 and its activations more. */
TEST(allocations_split_at_the_limit_and_give_the_same_logits) {
    static const size_t limits[] = {60000, 42000};
    const opencl_layer *layer = layer_use((layer_device){PHONE});
    assert_runs(on_gpu, "gpu: ", "");
    const size_t buffers = layer->record.calls[CALL_CreateBuffer];
    for (size_t i = 0; i < DNK_COUNT_OF(limits); i++) {
        layer_use((layer_device){PHONE, .max_allocation = limits[i]});
        assert_runs(on_gpu, "gpu: ", "");
        assert_true(layer->record.calls[CALL_CreateBuffer] > buffers);
        assert_int_equal(layer->objects, 0);
    }
}

/* Of the process's mappings of .dnk files. */
static size_t resident_bytes(void) {
    FILE *maps = fopen("/proc/self/smaps", "re");
    require(maps);
    size_t bytes = 0;
    bool counts = false;
    for (char line[DNK_PATH_BYTES]; fgets(line, sizeof line, maps);) {
        if (strstr(line, ".dnk\n")) counts = true;
        if (strncmp(line, "Rss:", 4) != 0) continue;
        if (counts) bytes += 1024 * strtoul(line + 4, NULL, 10);
        counts = false;
    }
    fclose(maps);
    return bytes;
}

TEST(mapped_weights_are_let_go_once_the_device_has_them) {
    const dnk_path cache = folder_create();
    for (int gpu = 0; gpu < 2; gpu++) {
        layer_use((layer_device){PHONE});
        dnk_model *model = NULL;
        assert_ok(steering_open((dnk_model_options){.device = gpu ? "gpu" : "cpu", .cache_dir = cache.text}, &model));
        assert_ok(steering_run(model));
        assert_int_equal(resident_bytes() < steering_describe(model).weight_bytes / 2, gpu);
        dnk_model_close(model);
    }
    folder_remove(&cache);
}

TEST(a_step_may_have_more_segments_than_a_pass) {
    enum { SEGMENTS = 37, TOKENS = 3 };
    const opencl_layer *layer = layer_use((layer_device){PHONE});
    dnk_model *model = NULL;
    assert_ok(steering_open(on_gpu, &model));
    dnk_program *program = dnk_model_retain(model).program;
    static int32_t tokens[SEGMENTS][TOKENS];
    static float logits[SEGMENTS][TINY_VOCABULARY];
    dnk_segment segments[SEGMENTS];
    for (size_t i = 0; i < SEGMENTS; i++) {
        judge_make_tokens(i, tokens[i], TOKENS);
        segments[i] = (dnk_segment){.tokens = tokens[i], .count = i % 4 ? 1 : TOKENS, .wanted = 1};
        assert_ok(program->backend->create_state(program, TOKENS, &segments[i].state, &test_error));
    }
    const size_t reads = layer->record.calls[CALL_EnqueueReadBuffer];
    assert_ok(program->backend->step(program, &(dnk_step){segments, SEGMENTS, logits[0], NULL}, &test_error));
    assert_int_equal(layer->record.calls[CALL_EnqueueReadBuffer] - reads, 2);
    for (size_t i = 0; i < SEGMENTS; i++) {
        judge_logits(steering_judge(), tokens[i], segments[i].count, 1, logits[i]);
        program->backend->destroy_state(segments[i].state);
    }
    dnk_model_release(model);
    dnk_model_close(model);
}

typedef struct neighbour {
    const dnk_model *model;
    dnk_sequence *sequence;
} neighbour;

static void replace_neighbour(void *context) {
    neighbour *n = context;
    dnk_sequence_destroy(n->sequence);
    assert_ok(dnk_sequence_create(n->model, NULL, &n->sequence, &test_error));
}

/* As another thread might, between two launches. */
TEST(sequences_come_and_go_during_a_step) {
    opencl_layer *layer = layer_use((layer_device){PHONE});
    dnk_model *model = NULL;
    assert_ok(steering_open(on_gpu, &model));
    neighbour n = {model, NULL};
    for (size_t launch = 4; launch <= 8; launch += 2) {
        layer_hook(layer, CALL_EnqueueNDRangeKernel, launch, replace_neighbour, &n);
        assert_ok(steering_run(model));
        assert_ok(steering_continue(n.sequence));
    }
    dnk_sequence_destroy(n.sequence);
    dnk_model_close(model);
    assert_int_equal(layer->objects, 0);
}

/* ---- Pacing. Time is the layer's fiction: so much for each work-group. ---- */

enum { GROUP_NS = 200 };

/* What the second run does, when the first has timed the kernels. */
static layer_record paced_run(float responsiveness) {
    opencl_layer *layer = layer_use((layer_device){PHONE, .ns_per_group = GROUP_NS});
    dnk_model *model = NULL;
    assert_ok(steering_open((dnk_model_options){.device = "gpu", .responsiveness = responsiveness}, &model));
    assert_ok(steering_run(model));
    layer->record = (layer_record){0};
    assert_ok(steering_run(model));
    dnk_model_close(model);
    return layer->record;
}

TEST(submissions_keep_within_the_responsiveness) {
    const layer_record loose = paced_run(0);
    assert_int_equal(loose.submissions, 3);
    const layer_record tight = paced_run(0.015F);
    assert_true(loose.longest_submission_ns > 2 * 15000);
    assert_in_range(tight.longest_submission_ns, 1, 15000);
    assert_true(tight.calls[CALL_EnqueueNDRangeKernel] > loose.calls[CALL_EnqueueNDRangeKernel]);
    assert_int_equal(tight.groups, loose.groups);
}

TEST(submissions_shrink_when_the_device_slows_down) {
    opencl_layer *layer = layer_use((layer_device){PHONE, .ns_per_group = 1});
    dnk_model *model = NULL;
    assert_ok(steering_open(on_gpu, &model));
    for (size_t i = 0; i < 2; i++) assert_ok(steering_run(model));
    layer->device.ns_per_group = 20000;
    layer->record = (layer_record){0};
    for (size_t i = 0; i < 12; i++) assert_ok(steering_run(model));
    assert_true(layer->record.longest_submission_ns > 8000000);
    layer->record = (layer_record){0};
    assert_ok(steering_run(model));
    assert_in_range(layer->record.longest_submission_ns, 4000000, 8000000);
    dnk_model_close(model);
}

/* The matrix is just large enough to be tuned. Whole, it takes 8 work-groups or more. */
TEST(tuning_keeps_within_the_responsiveness) {
    sketch s = sketch_begin(NULL, 0);
    sketch_end(&s, sketch_linear(&s, sketch_embedding(&s, 512), 512, false));
    const opencl_layer *layer = layer_use((layer_device){PHONE, .ns_per_group = 3000});
    const dnk_program_options options = {.context = 1, .kv = DNK_F32, .responsiveness = 0.015F};
    dnk_cl_context *context = steering_context(&options);
    dnk_program *program = NULL;
    assert_ok(dnk_cl_compile(context, s.graph, &options, &program, &test_error));
    assert_in_range(layer->record.longest_submission_ns, 1, 15000);
    program->backend->destroy(program);
    dnk_cl_context_destroy(context);
    dnk_graph_destroy(s.graph);
}

typedef struct canceller {
    dnk_sequence *sequence;
    const opencl_layer *layer;
    size_t submissions; /* At the time. */
} canceller;

static void cancel(void *context) {
    canceller *c = context;
    c->submissions = c->layer->record.submissions;
    dnk_sequence_cancel(c->sequence);
}

TEST(cancel_returns_within_one_submission) {
    opencl_layer *layer = layer_use((layer_device){PHONE, .ns_per_group = GROUP_NS});
    dnk_model *model = NULL;
    assert_ok(steering_open((dnk_model_options){.device = "gpu", .responsiveness = 0.05F}, &model));
    for (size_t launch = 1; launch <= 13; launch += 4) {
        canceller c = {.layer = layer};
        assert_ok(dnk_sequence_create(model, NULL, &c.sequence, &test_error));
        layer_hook(layer, CALL_EnqueueNDRangeKernel, launch, cancel, &c);
        assert_fails(steering_continue(c.sequence), DNK_CANCELLED, "cancelled");
        assert_int_equal(layer->record.submissions, c.submissions + 1);
        assert_int_equal(layer->record.open_submission_ns, 0);
        assert_int_equal(dnk_sequence_length(c.sequence), 0);
        assert_ok(steering_continue(c.sequence));
        dnk_sequence_destroy(c.sequence);
    }
    dnk_model_close(model);
}

int main(void) {
    layer_use((layer_device){0});
    steering_require_runtime();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variants_follow_the_extensions_and_the_facts),
        cmocka_unit_test(auto_takes_a_real_gpu_unless_the_options_are_the_cpus),
        cmocka_unit_test(only_a_named_gpu_takes_a_runtime_for_the_cpu),
        cmocka_unit_test(auto_says_why_it_took_the_cpu),
        cmocka_unit_test(auto_takes_the_cpu_if_memory_runs_out_at_the_first_step),
        cmocka_unit_test(a_variant_that_does_not_build_is_switched_off),
        cmocka_unit_test(priorities_reach_the_hints_that_the_device_has),
        cmocka_unit_test(allocations_split_at_the_limit_and_give_the_same_logits),
        cmocka_unit_test(mapped_weights_are_let_go_once_the_device_has_them),
        cmocka_unit_test(a_step_may_have_more_segments_than_a_pass),
        cmocka_unit_test(sequences_come_and_go_during_a_step),
        cmocka_unit_test(submissions_keep_within_the_responsiveness),
        cmocka_unit_test(submissions_shrink_when_the_device_slows_down),
        cmocka_unit_test(tuning_keeps_within_the_responsiveness),
        cmocka_unit_test(cancel_returns_within_one_submission),
    };
    return cmocka_run_group_tests(tests, steering_setup, steering_teardown);
}
