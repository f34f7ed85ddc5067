#include "calibrate/calibrate.h"

#include <stdlib.h>

#include "calibrate/study.h"
#include "graph/decoder.h"
#include "passes/passes.h"

enum { EXTRA_PERCENT = 7 }; /* Of the bytes that the same matrices take without calibration. */

/* Each stage's share of the progress, in thousandths. */
enum { LOADING = 20, SAMPLING = 280, QUANTIZING = 450, PROBING = 250 };

dnk_status dnk_study_report(const dnk_study *study, size_t done, size_t total, dnk_error *err) {
    const dnk_export_options *packing = &study->options->packing;
    const uint64_t reached = study->stage_start + study->stage_share * done / total;
    if (!packing->progress || packing->progress(packing->user_data, reached, 1000)) return DNK_OK;
    return dnk_fail(err, DNK_CANCELLED, "cancelled");
}

static void begin_stage(dnk_study *study, uint64_t share) {
    study->stage_start += study->stage_share;
    study->stage_share = share;
}

static dnk_status find_ends(dnk_study *study, dnk_error *err) {
    dnk_decoder decoder;
    DNK_TRY(dnk_decoder_find(study->graph, &decoder, err));
    study->vocabulary = decoder.vocabulary;
    study->batches = decoder.past_symbol == SIZE_MAX;
    study->head = dnk_graph_head(study->graph);
    if (study->head && study->head->op == &dnk_op_linear) return DNK_OK;
    return dnk_fail(err, DNK_UNSUPPORTED, "the logits do not come from a matrix that was raised; see `inspect`");
}

/* q8 is left to the writer, which knows best what an NPU wants of it. */
static dnk_status settle(dnk_study *study, const dnk_subject *subject, dnk_error *err) {
    const dnk_subject_form *form = &subject->forms[subject->chosen];
    dnk_matrix matrix = subject->rescaled;
    if (subject->chosen + 1 < subject->form_count) {
        DNK_TRY(dnk_panels_open(form->packing.format, form->packing.group, matrix.channels, matrix.depth,
                                (dnk_bytes){form->data, form->bytes}, &matrix, err));
    }
    subject->value->matrix = dnk_graph_copy(study->graph, &matrix, 1, sizeof matrix);
    if (subject->form_count > 1) subject->value->packing = form->packing;
    return dnk_graph_status(study->graph, err);
}

static dnk_status run_stages(dnk_study *study, dnk_calibrated *out, dnk_error *err) {
    DNK_TRY(find_ends(study, err));
    dnk_weights_summary plain;
    DNK_TRY(dnk_weights_summarize(study->graph, &plain, err));
    DNK_TRY(dnk_team_create(study->options->packing.threads, &study->team, err));
    DNK_TRY(dnk_subjects_find(study, &out->scratch, err));
    begin_stage(study, LOADING);
    uint64_t plain_bytes = 0;
    for (size_t i = 0; i < study->subject_count; i++) {
        DNK_TRY(dnk_subject_load(study, &study->subjects[i], &study->subjects[i].rescaled, err));
        DNK_TRY(dnk_study_report(study, i + 1, study->subject_count, err));
        plain_bytes += study->subjects[i].plain_bytes;
    }
    begin_stage(study, SAMPLING);
    DNK_TRY(dnk_corpus_make(study, &out->sampled, err));
    if (study->options->only_tokens) {
        for (size_t i = 0; i < study->subject_count; i++) {
            study->subjects[i].value->matrix = &study->subjects[i].scaling->source;
        }
        return DNK_OK;
    }
    begin_stage(study, QUANTIZING);
    DNK_TRY(dnk_layers_quantize(study, err));
    begin_stage(study, PROBING);
    DNK_TRY(dnk_probes_run(study, err));
    dnk_budget_spend(study->subjects, study->subject_count, plain_bytes * (100 + EXTRA_PERCENT) / 100);
    for (size_t i = 0; i < study->subject_count; i++) DNK_TRY(settle(study, &study->subjects[i], err));
    study->graph->calibrated_group = plain.group;
    dnk_file_evict(out->scratch);
    return DNK_OK;
}

dnk_status dnk_calibrate(dnk_graph *graph, const dnk_calibrating *options, dnk_calibrated *out, dnk_error *err) {
    dnk_study study = {.graph = graph, .options = options};
    const dnk_status status = run_stages(&study, out, err);
    out->tokens = study.tokens;
    out->token_count = study.sequences * study.length;
    dnk_team_free(&study.team);
    free(study.subjects);
    free(study.subject_of);
    free(study.constants);
    return status == DNK_CANCELLED ? status : dnk_annotate(err, status, "calibrating");
}
