/* What the stages of a calibration share. While they run, the graph's matrices are q8 copies in the scratch file. */
#ifndef DNK_CALIBRATE_STUDY_H
#define DNK_CALIBRATE_STUDY_H

#include "calibrate/calibrate.h"
#include "calibrate/team.h"
#include "ops/model.h"

/* A matrix with its depths and channels scaled. Either list may be NULL. */
typedef struct dnk_rescaled {
    dnk_matrix source;
    const float *by_depth;
    const float *by_channel;
} dnk_rescaled;

/* One form that a matrix can take. */
typedef struct dnk_subject_form {
    dnk_packing packing;
    size_t bytes;
    uint8_t *data; /* In the scratch file. */
    double loss;   /* See feedback.h. Taken as 0 for q8. */
} dnk_subject_form;

enum { DNK_MAX_FORMS = 3 };

/* A matrix that a linear op multiplies by. */
typedef struct dnk_subject {
    dnk_value *value;
    const dnk_node *node; /* The first that does. */
    dnk_rescaled *scaling;
    dnk_matrix rescaled;                   /* Reads through `scaling`. */
    dnk_matrix running;                    /* In the last form. */
    dnk_subject_form forms[DNK_MAX_FORMS]; /* By rising bits. The last is q8. */
    size_t form_count;
    uint64_t plain_bytes; /* Without calibration. */
    bool follows;         /* It is an up matrix, whose kernel is faster if it has the form of the gate before it. */
    double sensitivity;   /* KL divergence for each unit of loss. */
    size_t chosen;
} dnk_subject;

/* A constant that scaling replaces once the model has run. */
typedef struct dnk_new_constant {
    dnk_value *value;
    const float *data;
} dnk_new_constant;

typedef struct dnk_study {
    dnk_graph *graph;
    const dnk_calibrating *options;
    dnk_team team;
    dnk_node *head; /* The Linear that makes the logits. */
    size_t vocabulary;
    bool batches; /* A step can take several sequences. */

    dnk_subject *subjects; /* In the order of the nodes. */
    size_t subject_count;
    dnk_subject **subject_of; /* By value id. */
    dnk_new_constant *constants;
    size_t constant_count, constant_capacity;

    int32_t *tokens; /* [sequences][length] */
    size_t sequences;
    size_t length;

    uint64_t stage_start, stage_share; /* Of the progress, in thousandths. */
} dnk_study;

/* Reports on the current stage; DNK_CANCELLED if the caller says so. */
dnk_status dnk_study_report(const dnk_study *study, size_t done, size_t total, dnk_error *err);

/* A program and its states. */
typedef struct dnk_runner {
    dnk_program *program;
    dnk_segment *segments; /* Each has a state of the study's length. */
    size_t count;
} dnk_runner;

/* `graph` is the study's, or part of it. Free the runner after a failure too. */
dnk_status dnk_runner_create(const dnk_study *study, const dnk_graph *graph, size_t sequences, size_t chunk,
                             dnk_runner *out, dnk_error *err);
void dnk_runner_free(dnk_runner *runner);

static inline bool dnk_is_linear(const dnk_node *node) {
    return node->op == &dnk_op_linear || node->op == &dnk_op_gated_linear || node->op == &dnk_op_split_linear;
}

/* ---- The stages, in order ---- */

/* Lists the subjects, and gives their forms room in a scratch file. */
dnk_status dnk_subjects_find(dnk_study *study, dnk_bytes *out_scratch, dnk_error *err);

/* Fills a subject's running form from `source`. */
dnk_status dnk_subject_load(const dnk_study *study, const dnk_subject *subject, const dnk_matrix *source,
                            dnk_error *err);

/* Sets the tokens. *out_sampled gets how many of them the model wrote. */
dnk_status dnk_corpus_make(dnk_study *study, size_t *out_sampled, dnk_error *err);

/* Runs all tokens through one node after another. At each linear op, it chooses scales and fills the forms under q8. */
dnk_status dnk_layers_quantize(dnk_study *study, dnk_error *err);

/* Sets each subject's sensitivity. */
dnk_status dnk_probes_run(dnk_study *study, dnk_error *err);

/* Chooses each subject's form, so that they take `budget` bytes at most, or else the least that they can. */
void dnk_budget_spend(dnk_subject *subjects, size_t count, uint64_t budget);

#endif
