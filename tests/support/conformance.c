#include "support/conformance.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/opencl/opencl.h"
#include "backend/reference/reference.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/numbers.h"

enum { MOST_THREADS = 3 };

static const dnk_backend *backend = &dnk_backend_cpu;
static dnk_program_options chosen = {.threads = MOST_THREADS};
static size_t fewest_threads = 1;

#ifdef HAVE_OPENCL
#include "backend/opencl/program.h"

static dnk_cl_context *context;

static dnk_status compile_in_context(const dnk_graph *graph, const dnk_program_options *options, dnk_program **out,
                                     dnk_error *err) {
    return dnk_cl_compile(context, graph, options, out, err);
}

/* All graphs share one context, so each program is built once, and no self-check comes between a fault and its test. */
static const dnk_backend *open_gpu(void) {
    static dnk_backend gpu;
    dnk_cl_device device;
    if (dnk_cl_device_find(false, &device, &test_error) != DNK_OK) return NULL;
    const dnk_cl_variant *variant = dnk_cl_variant_find(&device, chosen.variant);
    if (!variant || dnk_cl_context_create(&device, variant, &chosen, &context, &test_error) != DNK_OK) return NULL;
    printf("[  DEVICE  ] %s\n", device.runtime);
    gpu = dnk_backend_opencl;
    gpu.compile = compile_in_context;
    return &gpu;
}
#else
static const dnk_backend *open_gpu(void) {
    return NULL;
}
#endif

void conformance_begin(int argc, char **argv) {
    if (argc == 1) return;
    if (argc == 3 && strcmp(argv[1], "cpu") == 0) {
        chosen.variant = argv[2];
        fewest_threads = chosen.threads;
        return;
    }
    if (argc < 4 || argc > 5 || strcmp(argv[1], "gpu") != 0) {
        fprintf(stderr, "usage: %s [cpu VARIANT | gpu VARIANT CACHE_DIR [TEST_PATTERN]]\n", argv[0]);
        exit(2);
    }
    chosen = (dnk_program_options){.threads = 1, .variant = argv[2], .cache_dir = argv[3]};
    backend = open_gpu();
    if (!backend) {
        fprintf(stderr, "no OpenCL device opens with variant '%s'. %s\n", chosen.variant, test_error.message);
        exit(2);
    }
    if (argc == 5) cmocka_set_test_filter(argv[4]);
}

const dnk_backend *conformance_backend(dnk_program_options *options) {
    options->threads = chosen.threads;
    options->variant = chosen.variant;
    return backend;
}

/* What a GPU variant's products of quantized weights lose: in F32 nothing, and more in int16 and in half. */
static double product_error(const dnk_graph *graph) {
    if (backend == &dnk_backend_cpu || strcmp(chosen.variant, "basic") == 0) return 0;
    const double error = strcmp(chosen.variant, "simd") == 0 ? 2e-4 : 4e-3;
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            const dnk_matrix *matrix = node->inputs[i] ? node->inputs[i]->matrix : NULL;
            if (matrix && matrix->format && matrix->format->bits) return error;
        }
    }
    return 0;
}

void conform(const char *what, const dnk_graph *graph, const cue *cues, dnk_dtype kv, double tolerance) {
    const dnk_dtype judged_kv = kv == DNK_I8 ? DNK_F32 : kv;
    const recording expected = play(&dnk_backend_reference, (dnk_program_options){.kv = judged_kv}, graph, cues);
    require(isfinite(expected.values[expected.rows * expected.width - 1]));
    tolerance = fmax(tolerance, product_error(graph));
    dnk_device_info info = {0};
    if (chosen.variant) {
        snprintf(info.variants, sizeof info.variants, "%s", chosen.variant);
    } else {
        backend->describe(&info);
    }
    require(info.variants[0]);
    char *rest = NULL;
    for (char *variant = strtok_r(info.variants, ",", &rest); variant; variant = strtok_r(NULL, ",", &rest)) {
        for (size_t threads = fewest_threads; threads <= chosen.threads; threads++) {
            name_case("%s on %s, %s, %zu threads, %s cache", what, backend->kind, variant, threads, dnk_dtype_name(kv));
            const dnk_program_options options = {.threads = threads, .kv = kv, .variant = variant};
            assert_plays_alike(play(backend, options, graph, cues), &expected, tolerance);
        }
    }
    free(expected.values);
}

void conform_fused(const char *what, sketch *s, const dnk_op *op, const cue *cues) {
    assert_ok(dnk_pass_fuse(s->graph, &test_error));
    const dnk_node *node = s->graph->first;
    while (node && node->op != op) node = node->next;
    require(node);
    conform(what, s->graph, cues, DNK_F32, EXACT);
    dnk_graph_destroy(s->graph);
}

void conform_linear(const char *what, const dnk_packing *packings, size_t count, size_t depth, size_t channels,
                    const cue *cues) {
    sketch s = sketch_begin(packings, count);
    dnk_value *product = sketch_linear(&s, sketch_norm(&s, sketch_embedding(&s, depth), depth), channels, true);
    sketch_end(&s, sketch_residual(&s, sketch_embedding(&s, channels), product));
    conform_fused(what, &s, &dnk_op_linear, cues);
}

void conform_attention(attention_shape shape, const cue *cues) {
    conform_local_attention(shape, 0, 0, cues);
}

void conform_local_attention(attention_shape shape, size_t window, float soft_cap, const cue *cues) {
    sketch s = sketch_begin(NULL, 0);
    s.window = window;
    s.soft_cap = soft_cap;
    dnk_value *q = sketch_embedding(&s, shape.kv_heads * shape.group * shape.head_size);
    dnk_value *k = sketch_embedding(&s, shape.kv_heads * shape.head_size);
    dnk_value *v = sketch_embedding(&s, shape.kv_heads * shape.head_size);
    if (shape.pairs) {
        const dnk_node *angles = sketch_angles(&s, shape.pairs);
        q = sketch_rope(&s, q, angles, shape.head_size, shape.interleaved);
        k = sketch_rope(&s, k, angles, shape.head_size, shape.interleaved);
    }
    sketch_end(&s, sketch_attention(&s, q, k, v, shape.head_size));
    assert_ok(dnk_pass_fuse(s.graph, &test_error));
    char what[96];
    snprintf(what, sizeof what, "%zu x %zu heads of %zu, window %zu, cap %g", shape.kv_heads, shape.group,
             shape.head_size, window, soft_cap);
    conform(what, s.graph, cues, DNK_F32, EXACT);
    conform(what, s.graph, cues, DNK_F16, shape.pairs ? HALF_CACHE : EXACT);
    if (backend->q8_kv) conform(what, s.graph, cues, DNK_I8, Q8_CACHE);
    dnk_graph_destroy(s.graph);
}
