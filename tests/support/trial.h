/* Builds and runs graphs of primitives. Tensors are written as text, in the form "I16[2, 2] 1 2 3 4". */
#ifndef DNK_TESTS_TRIAL_H
#define DNK_TESTS_TRIAL_H

#include "backend/frame.h"

typedef struct trial {
    dnk_graph *graph;
    dnk_frame frame; /* Of the last run. */
} trial;

/* The graph has the symbols n, from 1, and m, from 0. Neither has an upper bound. */
trial trial_begin(void);
void trial_end(trial *t);

const dnk_dim *trial_dim(trial *t, const char *expression);

/* `type` is such as "F32[n, 2*m]". A small integer input gets symbols for its elements. */
dnk_value *trial_input(trial *t, const char *name, const char *type);

/* If the text lists no elements, they are 0, 1, 2 and so on. */
dnk_value *trial_constant(trial *t, const char *text);

/* Runs the graph with a tensor for each input, then NULL. Symbols take their values from those. */
dnk_status trial_run(trial *t, const char *const *inputs);
#define TRIAL_RUN(t, ...) trial_run((t), (const char *const[]){__VA_ARGS__, NULL})

/* Makes `value` the next output, and returns it. */
dnk_value *trial_output(trial *t, dnk_value *value);

/* As text, which lives as long as the graph: a constant, or a port after a run. Before a run, the type and the
 * `elements` of any value. */
const char *trial_show(trial *t, const dnk_value *value);

/* The ops of the tidied graph, in order, with spaces between. */
const char *trial_ops(trial *t);

#endif
