/* Measures how far each matrix's rounding errors move the model's predictions. A run for each would take time that
 * grows with the square of the layers, so a probe takes the matrices of one role in some neighbouring layers. */
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "calibrate/study.h"

/* Errors are exaggerated, since any change at all rounds the int8 activations anew, which would drown them. */
#define EXAGGERATION 3.0F

enum { SEQUENCES = 8, LENGTH = 64, DEPTH_BANDS = 4, LIKELIEST = 16, MOST_ROLES = 12 };

/* The likeliest tokens at one position, the best first. */
typedef struct prediction {
    size_t tokens[LIKELIEST];
    float logits[LIKELIEST];
} prediction;

typedef struct prober {
    dnk_study *study;
    dnk_runner runner;
    size_t sequences;
    size_t length;
    float *logits;           /* [length][vocabulary] */
    prediction *predictions; /* [sequences][length], with no matrix probed. */
    size_t *probe_of;        /* By subject. */
} prober;

/* ---- Divergence ---- */

static void predict(const float *logits, size_t vocabulary, prediction *out) {
    for (size_t i = 0; i < LIKELIEST; i++) out->logits[i] = -INFINITY;
    for (size_t token = 0; token < vocabulary; token++) {
        if (!(logits[token] > out->logits[LIKELIEST - 1])) continue;
        size_t place = LIKELIEST - 1;
        for (; place > 0 && logits[token] > out->logits[place - 1]; place--) {
            out->tokens[place] = out->tokens[place - 1];
            out->logits[place] = out->logits[place - 1];
        }
        out->tokens[place] = token;
        out->logits[place] = logits[token];
    }
}

/* The KL divergence among those tokens alone. */
static double divergence(const prediction *base, const float *logits) {
    double total = 0;
    double moved_total = 0;
    double mean_move = 0;
    for (size_t i = 0; i < LIKELIEST && isfinite(base->logits[i]); i++) {
        const double weight = exp((double)base->logits[i] - (double)base->logits[0]);
        const double move = fmin(fmax((double)logits[base->tokens[i]] - (double)base->logits[i], -100), 100);
        total += weight;
        moved_total += weight * exp(move);
        mean_move += weight * move;
    }
    return total > 0 ? log(moved_total / total) - mean_move / total : 0;
}

/* The mean divergence from the predictions or, with a NULL `out`, sets those. */
static dnk_status run(const prober *p, double *out, dnk_error *err) {
    const dnk_study *study = p->study;
    dnk_segment *segment = p->runner.segments;
    const dnk_step step = {.segments = segment, .segment_count = 1, .logits = p->logits};
    for (size_t i = 0; i < p->sequences; i++) {
        *segment = (dnk_segment){segment->state, study->tokens + i * study->length, p->length, 0, p->length};
        DNK_TRY(p->runner.program->backend->step(p->runner.program, &step, err));
        for (size_t row = 0; row < p->length; row++) {
            prediction *base = &p->predictions[i * p->length + row];
            const float *logits = p->logits + row * study->vocabulary;
            if (out) {
                *out += divergence(base, logits) / (double)(p->sequences * p->length);
            } else {
                predict(logits, study->vocabulary, base);
            }
        }
    }
    return DNK_OK;
}

/* ---- Probes ---- */

typedef struct exaggerated {
    const dnk_matrix *exact;
    dnk_matrix rounded;
    float by;
} exaggerated;

static void read_exaggerated(const dnk_matrix *matrix, size_t channel, size_t first, size_t count, float *out) {
    const exaggerated *e = matrix->detail;
    dnk_matrix_read(e->exact, channel, first, count, out);
    for (size_t done = 0; done < count; done += DNK_MAX_GROUP) {
        float rounded[DNK_MAX_GROUP];
        const size_t taken = dnk_min(DNK_MAX_GROUP, count - done);
        dnk_matrix_read(&e->rounded, channel, first + done, taken, rounded);
        for (size_t k = 0; k < taken; k++) out[done + k] += e->by * (rounded[k] - out[done + k]);
    }
}

static const dnk_layout layout_exaggerated = {.read = read_exaggerated};

static dnk_status load_errors(const dnk_study *study, const dnk_subject *subject, dnk_error *err) {
    const dnk_subject_form *form = subject->forms;
    const dnk_matrix *exact = &subject->rescaled;
    exaggerated e = {.exact = exact, .by = EXAGGERATION};
    DNK_TRY(dnk_panels_open(form->packing.format, form->packing.group, exact->channels, exact->depth,
                            (dnk_bytes){form->data, form->bytes}, &e.rounded, err));
    const dnk_matrix matrix = {&layout_exaggerated, exact->channels, exact->depth, .detail = &e};
    const dnk_status status = dnk_subject_load(study, subject, &matrix, err);
    dnk_file_evict(e.rounded.data);
    return status;
}

/* The probe's matrices get equal shares of its divergence. */
static dnk_status run_probe(const prober *p, size_t probe, dnk_error *err) {
    const dnk_study *study = p->study;
    size_t members = 0;
    for (size_t i = 0; i < study->subject_count; i++) {
        if (p->probe_of[i] != probe) continue;
        DNK_TRY(load_errors(study, &study->subjects[i], err));
        members++;
    }
    double measured = 0;
    if (members) DNK_TRY(run(p, &measured, err));
    for (size_t i = 0; i < study->subject_count; i++) {
        dnk_subject *subject = &study->subjects[i];
        if (p->probe_of[i] != probe) continue;
        subject->sensitivity =
            measured / (double)(EXAGGERATION * EXAGGERATION) / (double)members / (subject->forms[0].loss + 1e-30);
        DNK_TRY(dnk_subject_load(study, subject, &subject->rescaled, err));
    }
    return DNK_OK;
}

/* A role is a place in a layer; where layers differ, there is one role. The head is probed alone, and last. Returns
 * the number of probes. */
static size_t assign_probes(const prober *p) {
    const dnk_study *study = p->study;
    size_t units = 0;
    for (size_t i = 0; i < study->subject_count; i++) {
        units += !study->subjects[i].follows && study->subjects[i].node != study->head;
    }
    const size_t layers = dnk_max(study->graph->slot_count, 1);
    const size_t roles = units && units % layers == 0 && units / layers <= MOST_ROLES ? units / layers : 1;
    size_t unit = 0;
    for (size_t i = 0; i < study->subject_count; i++) {
        const dnk_subject *subject = &study->subjects[i];
        if (subject->follows) {
            p->probe_of[i] = p->probe_of[i - 1];
            continue;
        }
        const size_t band = unit / roles * DEPTH_BANDS / dnk_max(units / roles, 1);
        p->probe_of[i] = subject->node == study->head ? roles * DEPTH_BANDS : unit++ % roles * DEPTH_BANDS + band;
        if (subject->form_count == 1) p->probe_of[i] = SIZE_MAX;
    }
    return roles * DEPTH_BANDS + 1;
}

static dnk_status run_all(prober *p, dnk_error *err) {
    DNK_TRY(dnk_runner_create(p->study, p->study->graph, 1, p->length, &p->runner, err));
    DNK_TRY(run(p, NULL, err));
    const size_t count = assign_probes(p);
    for (size_t probe = 0; probe < count; probe++) {
        DNK_TRY(run_probe(p, probe, err));
        DNK_TRY(dnk_study_report(p->study, probe + 1, count, err));
    }
    return DNK_OK;
}

dnk_status dnk_probes_run(dnk_study *study, dnk_error *err) {
    prober p = {
        .study = study, .sequences = dnk_min(SEQUENCES, study->sequences), .length = dnk_min(LENGTH, study->length)};
    p.logits = calloc(p.length * study->vocabulary, sizeof *p.logits);
    p.predictions = calloc(p.sequences * p.length, sizeof *p.predictions);
    p.probe_of = calloc(study->subject_count, sizeof *p.probe_of);
    const dnk_status status = p.logits && p.predictions && p.probe_of ? run_all(&p, err) : dnk_fail_memory(err);
    dnk_runner_free(&p.runner);
    free(p.logits);
    free(p.predictions);
    free(p.probe_of);
    return status;
}
