/* Raises the primitives that work on one row at a time into model-level ops. Each new op reads and writes rank-2
 * [rows, width] views, with Reshapes on the way in and out. Both calls leave a tidy graph. */
#ifndef DNK_PASSES_RAISE_ROWS_H
#define DNK_PASSES_RAISE_ROWS_H

#include "graph/graph.h"

/* Linear, Embedding, RMSNorm, LayerNorm and Activation. Only a table that the result of a Gather shows to be weights
 * becomes an Embedding: one whose rows are summed into what a norm or a Linear reads. So RoPE's tables stay Gathers.
 * A norm of each head is an RMSNorm with a short gain on [rows, heads * head_size], if its input was that before. */
dnk_status dnk_raise_rows(dnk_graph *graph, dnk_error *err);

/* Gate and Residual, for each Mul and Add of two computed F32 tensors of one shape. It comes last, as RoPE and
 * attention are made of such ops too. */
dnk_status dnk_raise_pairwise(dnk_graph *graph, dnk_error *err);

#endif
