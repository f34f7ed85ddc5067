#include <stdatomic.h>
#include <stdlib.h>

#include "base/size.h"
#include "calibrate/study.h"
#include "export/matrix_source.h"

enum { MAX_DEPTH = 1 << 16 }; /* The moments of a deeper matrix would take over 16 GiB. */

/* ---- Listing ---- */

static void read_rescaled(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    const dnk_rescaled *scaling = matrix->detail;
    dnk_matrix_read(&scaling->source, channel, first, count, out);
    for (size_t k = 0; scaling->by_depth && k < count; k++) out[k] *= scaling->by_depth[first + k];
    for (size_t k = 0; scaling->by_channel && k < count; k++) out[k] *= scaling->by_channel[channel];
}

static const dnk_layout layout_rescaled = {.read = read_rescaled};

static size_t packed_bytes(const dnk_packing *packing, const dnk_matrix *matrix) {
    const dnk_panels panels = dnk_panels_measure(packing->format, packing->group, matrix->channels, matrix->depth);
    return panels.count * panels.panel_bytes;
}

static void add_form(dnk_subject *subject, const dnk_format *format, size_t group) {
    const dnk_packing packing = {.format = format, .group = group};
    subject->forms[subject->form_count++] =
        (dnk_subject_form){packing, packed_bytes(&packing, &subject->rescaled), NULL, 0};
}

static void list_forms(const dnk_study *study, dnk_subject *subject) {
    const dnk_packing *plain = &subject->value->packing;
    const size_t depth = subject->rescaled.depth;
    const bool in_layer = plain->format == &dnk_format_q4;
    if (study->options->only_tokens) {
        add_form(subject, &dnk_format_q8, dnk_format_q8.default_group);
        return;
    }
    if (study->options->for_npu) {
        size_t group = plain->group;
        while (group >= DNK_MIN_GROUP && depth % group != 0) group /= 2;
        if (in_layer && group >= DNK_MIN_GROUP) add_form(subject, &dnk_format_q4, group);
    } else {
        if (in_layer) add_form(subject, &dnk_format_q4, plain->group);
        add_form(subject, &dnk_format_q5_0, dnk_format_q5_0.default_group);
        if (!in_layer) add_form(subject, &dnk_format_q6_k, dnk_format_q6_k.default_group);
    }
    add_form(subject, &dnk_format_q8, plain->group);
}

static dnk_status add_subject(dnk_study *study, const dnk_node *node, size_t input, dnk_error *err) {
    dnk_value *value = node->inputs[input];
    const dnk_matrix *source = value->matrix;
    if (source->depth > MAX_DEPTH) {
        return dnk_fail(err, DNK_LIMIT_EXCEEDED, "tensor '%s' has %zu inputs, over the limit of %d", value->name,
                        source->depth, MAX_DEPTH);
    }
    dnk_subject *subject = study->subject_of[value->id] = &study->subjects[study->subject_count++];
    *subject = (dnk_subject){.value = value, .node = node, .plain_bytes = packed_bytes(&value->packing, source)};
    subject->scaling = dnk_graph_copy(study->graph, &(dnk_rescaled){.source = *source}, 1, sizeof(dnk_rescaled));
    /* It names the source's bytes, so that whoever packs it can evict them. */
    subject->rescaled = (dnk_matrix){.layout = &layout_rescaled,
                                     .channels = source->channels,
                                     .depth = source->depth,
                                     .data = source->data,
                                     .scales = source->scales,
                                     .detail = subject->scaling};
    list_forms(study, subject);
    subject->follows = node->op == &dnk_op_gated_linear && input == DNK_GATED_UP && subject > study->subjects &&
                       subject[-1].node == node && subject[-1].form_count == subject->form_count;
    return dnk_graph_status(study->graph, err);
}

/* Moves through the file from `offset` on, and gives each form its place if there is a file by now. */
static uint64_t place_forms(dnk_subject *subject, uint8_t *file, uint64_t offset) {
    for (dnk_subject_form *form = subject->forms; form < subject->forms + subject->form_count; form++) {
        if (file) form->data = file + offset;
        offset += dnk_round_up(form->bytes, DNK_PANELS_ALIGNMENT);
    }
    return offset;
}

dnk_status dnk_subjects_find(dnk_study *study, dnk_bytes *out_scratch, dnk_error *err) {
    const dnk_graph *graph = study->graph;
    size_t most = 1;
    for (const dnk_node *node = graph->first; node; node = node->next) most += dnk_is_linear(node) ? 3 : 0;
    study->subjects = calloc(most, sizeof *study->subjects);
    study->subject_of = calloc(graph->value_count, sizeof *study->subject_of);
    if (!study->subjects || !study->subject_of) return dnk_fail_memory(err);
    for (const dnk_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count && dnk_is_linear(node); i++) {
            const dnk_value *value = node->inputs[i];
            if (value && value->matrix && !study->subject_of[value->id]) DNK_TRY(add_subject(study, node, i, err));
        }
    }
    if (study->subject_count == 0) return dnk_fail(err, DNK_UNSUPPORTED, "the model has no matrix to quantize");
    uint64_t size = 0;
    for (size_t i = 0; i < study->subject_count; i++) size = place_forms(&study->subjects[i], NULL, size);
    uint8_t *file = NULL;
    DNK_TRY(dnk_file_map_scratch(study->options->folder, size, &file, err));
    *out_scratch = (dnk_bytes){file, (size_t)size};
    size = 0;
    for (dnk_subject *subject = study->subjects; subject < study->subjects + study->subject_count; subject++) {
        size = place_forms(subject, file, size);
        const dnk_subject_form *q8 = &subject->forms[subject->form_count - 1];
        DNK_TRY(dnk_panels_open(q8->packing.format, q8->packing.group, subject->rescaled.channels,
                                subject->rescaled.depth, (dnk_bytes){q8->data, q8->bytes}, &subject->running, err));
        subject->value->matrix = &subject->running;
    }
    return DNK_OK;
}

/* ---- Loading ---- */

typedef struct loader {
    const dnk_matrix *source;
    const dnk_subject_form *form;
    size_t panel_bytes;
    atomic_bool failed;
} loader;

static void load_panel(void *context, size_t panel, size_t worker) {
    (void)worker;
    loader *l = context;
    if (!dnk_panels_pack(l->source, &l->form->packing, panel, l->form->data + panel * l->panel_bytes)) {
        atomic_store(&l->failed, true);
    }
}

dnk_status dnk_subject_load(const dnk_study *study, const dnk_subject *subject, const dnk_matrix *source,
                            dnk_error *err) {
    const dnk_subject_form *form = &subject->forms[subject->form_count - 1];
    const size_t panels = dnk_divide_up(source->channels, DNK_PANEL);
    loader l = {source, form, form->bytes / panels, false};
    dnk_team_each(&study->team, panels, load_panel, &l);
    if (atomic_load(&l.failed)) {
        return dnk_explain_weights(source, subject->value->name, 0, panels, &dnk_format_q4, err);
    }
    dnk_evict_source(&study->options->packing, &subject->scaling->source);
    return DNK_OK;
}
