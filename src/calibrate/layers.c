/* One step takes all the tokens, so each node is run once, and its inputs are all at hand when it has. */
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "calibrate/feedback.h"
#include "calibrate/study.h"
#include "export/matrix_source.h"

#define DAMPING 0.1F /* Of the mean diagonal. */
/* For a tied head. Feedback adds to the errors of the weights, which the embedding reads as they are. */
#define TABLE_DAMPING 1.0F
#define SCALING_POWER 0.2
#define MOST_SCALE 16.0

typedef struct pass {
    dnk_study *study;
    const float **scales; /* By value id: what a gated op's result will be divided by, or NULL. */
    bool *feeds_linear;   /* By value id: its one use is as the x of a linear op whose matrices can be scaled. */
    size_t done;
    bool finished;
} pass;

/* ---- Scaling: a large input is divided, where it is made, and its weights are multiplied ---- */

static float *choose_scales(dnk_graph *graph, const float *squares, size_t count) {
    float *scales = dnk_graph_alloc(graph, count, sizeof *scales);
    double mean = 0;
    for (size_t k = 0; k < count; k++) mean += (double)squares[k] / (double)count;
    const double floor = 1e-4 * mean + 1e-30;
    double centre = 0;
    for (size_t k = 0; k < count; k++) centre += log((double)squares[k] + floor) / (double)count;
    for (size_t k = 0; k < count && scales; k++) {
        const double scale = exp(SCALING_POWER * (log((double)squares[k] + floor) - centre));
        scales[k] = (float)fmin(fmax(scale, 1 / MOST_SCALE), MOST_SCALE);
    }
    return scales;
}

/* True of an absent one too. */
static bool is_own_vector(const dnk_value *value, size_t count) {
    size_t size = 0;
    return !value ||
           (value->data && value->uses == 1 && dnk_type_is_small(&value->type, count, &size) && size == count);
}

static dnk_status divide_vector(dnk_study *study, dnk_value *value, const float *scales, size_t count, dnk_error *err) {
    if (!value) return DNK_OK;
    float *data = dnk_graph_alloc(study->graph, count, sizeof *data);
    if (!data || !DNK_RESERVE(study->constants, study->constant_capacity, study->constant_count + 1)) {
        return dnk_fail_memory(err);
    }
    dnk_floats_load(DNK_F32, value->data, 0, count, data);
    for (size_t k = 0; k < count; k++) data[k] /= scales[k];
    study->constants[study->constant_count++] = (dnk_new_constant){value, data};
    return DNK_OK;
}

static bool owns_matrices(const dnk_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] && node->inputs[i]->matrix && node->inputs[i]->uses > 1) return false;
    }
    return true;
}

/* Scales a linear op's inputs in the norm that they come from, if only this op would notice. */
static dnk_status scale_norm(const pass *p, const dnk_node *node, const float *squares, size_t depth, const float **out,
                             dnk_error *err) {
    const dnk_value *x = node->inputs[DNK_LINEAR_X];
    const dnk_node *norm = p->feeds_linear[x->id] ? x->producer : NULL;
    dnk_value *gain = dnk_input(node, DNK_LINEAR_GAIN);
    dnk_value *shift = NULL;
    if (norm && (norm->op == &dnk_op_rms_norm || norm->op == &dnk_op_layer_norm)) {
        gain = dnk_input(norm, 1);
        shift = dnk_input(norm, 2);
    }
    if (!gain || !owns_matrices(node) || !is_own_vector(gain, depth) || !is_own_vector(shift, depth)) return DNK_OK;
    *out = choose_scales(p->study->graph, squares, depth);
    if (!*out) return dnk_fail_memory(err);
    DNK_TRY(divide_vector(p->study, gain, *out, depth, err));
    return divide_vector(p->study, shift, *out, depth, err);
}

/* Scales a gated op's result in the channels of its up matrix. */
static dnk_status scale_gated(const pass *p, const dnk_node *node, const dnk_tensor *result, dnk_error *err) {
    dnk_study *study = p->study;
    const dnk_inputs inputs = {.x = result->data, .rows = dnk_tensor_rows(result), .depth = dnk_tensor_width(result)};
    dnk_value *bias = dnk_input(node, DNK_GATED_BIAS);
    if (!p->feeds_linear[node->outputs[0]->id] || !owns_matrices(node) || !is_own_vector(bias, inputs.depth)) {
        return DNK_OK;
    }
    dnk_levels levels;
    const dnk_status status = dnk_levels_measure(&study->team, &inputs, &levels, err);
    const float *scales = status == DNK_OK ? choose_scales(study->graph, levels.squares, inputs.depth) : NULL;
    dnk_levels_free(&levels);
    DNK_TRY(status);
    float *inverses = dnk_graph_alloc(study->graph, inputs.depth, sizeof *inverses);
    if (!scales || !inverses) return dnk_fail_memory(err);
    for (size_t k = 0; k < inputs.depth; k++) inverses[k] = 1 / scales[k];
    study->subject_of[node->inputs[DNK_GATED_UP]->id]->scaling->by_channel = inverses;
    p->scales[node->outputs[0]->id] = scales;
    return divide_vector(study, bias, scales, inputs.depth, err);
}

/* ---- Quantizing ---- */

static dnk_status fill_forms(const dnk_study *study, dnk_subject *subject, const dnk_moments *moments, dnk_error *err) {
    /* The node has run, so its copy can take the scales. That also shows that the weights are still in range. */
    if (subject->scaling->by_depth || subject->scaling->by_channel) {
        DNK_TRY(dnk_subject_load(study, subject, &subject->rescaled, err));
    }
    for (dnk_subject_form *form = subject->forms; form + 1 < subject->forms + subject->form_count; form++) {
        DNK_TRY(
            dnk_feedback_pack(&study->team, &subject->rescaled, moments, &form->packing, form->data, &form->loss, err));
        dnk_file_evict((dnk_bytes){form->data, form->bytes});
    }
    dnk_evict_source(&study->options->packing, &subject->scaling->source);
    return DNK_OK;
}

static dnk_status quantize_node(pass *p, const dnk_node *node, const dnk_call *call, dnk_error *err) {
    dnk_study *study = p->study;
    const dnk_tensor *x = call->inputs[DNK_LINEAR_X];
    const dnk_tensor *gain = dnk_call_input(call, DNK_LINEAR_GAIN);
    const dnk_inputs inputs = {x->data, dnk_tensor_rows(x), dnk_tensor_width(x), gain ? gain->data : NULL,
                               ((const dnk_linear_attrs *)node->attrs)->epsilon};
    if (inputs.rows == 0) return dnk_fail(err, DNK_UNSUPPORTED, "no token reaches it");
    const float *scales = p->scales[node->inputs[DNK_LINEAR_X]->id];
    dnk_levels levels;
    dnk_moments moments = {0};
    dnk_status status = dnk_levels_measure(&study->team, &inputs, &levels, err);
    if (status == DNK_OK && !scales) status = scale_norm(p, node, levels.squares, inputs.depth, &scales, err);
    if (status == DNK_OK) status = dnk_moments_measure(&study->team, &inputs, &levels, scales, &moments, err);
    const float damping = owns_matrices(node) ? DAMPING : TABLE_DAMPING;
    if (status == DNK_OK) status = dnk_moments_factor(&study->team, damping, &moments, err);
    for (; status == DNK_OK && p->done < study->subject_count && study->subjects[p->done].node == node; p->done++) {
        study->subjects[p->done].scaling->by_depth = scales;
        status = fill_forms(study, &study->subjects[p->done], &moments, err);
        if (status == DNK_OK) status = dnk_study_report(study, p->done + 1, study->subject_count, err);
    }
    dnk_levels_free(&levels);
    dnk_moments_free(&moments);
    return status;
}

/* The head is never run: the logits of so many tokens would take gigabytes. */
static dnk_status observe(void *context, const dnk_node *node, const dnk_call *call, bool has_run, dnk_error *err) {
    pass *p = context;
    if (!dnk_is_linear(node) || (!has_run && node != p->study->head)) return DNK_OK;
    dnk_status status = DNK_OK;
    if (has_run && node->op == &dnk_op_gated_linear) status = scale_gated(p, node, call->outputs[0], err);
    if (status == DNK_OK) status = quantize_node(p, node, call, err);
    if (status != DNK_OK) return status == DNK_CANCELLED ? status : dnk_annotate(err, status, "node '%s'", node->name);
    p->finished = node == p->study->head;
    return p->finished ? DNK_CANCELLED : DNK_OK;
}

/* ---- Running ---- */

/* Each sequence passes a layer whole, after which that layer's cache is never read. So layers of one shape can use one
 * slot, and the others are never touched. Both ops that have state start their attributes with their slot. */
static dnk_status share_slots(dnk_graph *graph, const void **saved, dnk_error *err) {
    for (dnk_node *node = graph->first; node; node = node->next, saved++) {
        *saved = node->attrs;
        if (node->op != &dnk_op_attention && node->op != &dnk_op_cache_append) continue;
        int64_t *slot = dnk_graph_copy(graph, node->attrs, 1, node->op->attrs_size);
        if (!slot) return dnk_fail_memory(err);
        int64_t first = 0;
        while (memcmp(&graph->slots[first], &graph->slots[*slot], sizeof(dnk_slot)) != 0) first++;
        *slot = first;
        node->attrs = slot;
    }
    return DNK_OK;
}

/* Runs the graph as far as the head, whose result then needs no memory, being the output. */
static dnk_status run_to_head(pass *p, dnk_error *err) {
    const dnk_study *study = p->study;
    dnk_graph front = *study->graph;
    dnk_port output = {"logits", study->head->outputs[0]};
    dnk_node *rest = study->head->next;
    for (const dnk_node *node = rest; node; node = node->next) front.node_count--;
    front.last = study->head;
    front.outputs = &output;
    front.output_count = 1;
    study->head->next = NULL;
    dnk_runner runner;
    dnk_status status =
        dnk_runner_create(study, &front, study->sequences, study->sequences * study->length, &runner, err);
    if (status == DNK_OK) {
        for (size_t i = 0; i < runner.count; i++) {
            dnk_segment *segment = &runner.segments[i];
            *segment =
                (dnk_segment){segment->state, study->tokens + i * study->length, study->length, 0, study->length};
        }
        runner.program->observer = (dnk_observer){observe, p};
        const dnk_step step = {.segments = runner.segments, .segment_count = runner.count};
        status = runner.program->backend->step(runner.program, &step, err);
    }
    dnk_runner_free(&runner);
    study->head->next = rest;
    return p->finished ? DNK_OK : status;
}

dnk_status dnk_layers_quantize(dnk_study *study, dnk_error *err) {
    dnk_graph *graph = study->graph;
    pass p = {.study = study,
              .scales = calloc(graph->value_count, sizeof *p.scales),
              .feeds_linear = calloc(graph->value_count, sizeof *p.feeds_linear)};
    const void **attrs = calloc(graph->node_count, sizeof *attrs);
    dnk_status status = p.scales && p.feeds_linear && attrs ? share_slots(graph, attrs, err) : dnk_fail_memory(err);
    for (const dnk_node *node = graph->first; node && status == DNK_OK; node = node->next) {
        if (!dnk_is_linear(node) || dnk_input(node, DNK_LINEAR_GAIN) || !owns_matrices(node)) continue;
        p.feeds_linear[node->inputs[DNK_LINEAR_X]->id] = node->inputs[DNK_LINEAR_X]->uses == 1;
    }
    if (status == DNK_OK) status = run_to_head(&p, err);
    size_t index = 0;
    for (dnk_node *node = graph->first; node && status == DNK_OK; node = node->next) node->attrs = attrs[index++];
    for (size_t i = 0; i < study->constant_count; i++) study->constants[i].value->data = study->constants[i].data;
    free(p.scales);
    free(p.feeds_linear);
    free(attrs);
    return status;
}
