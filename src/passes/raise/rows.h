/* Raises the primitives that work on one row at a time into model-level ops. Each new op reads and writes rank-2
 * [rows, width] views, with Reshapes on the way in and out. Both calls leave a tidy graph. */
#ifndef DNK_PASSES_RAISE_ROWS_H
#define DNK_PASSES_RAISE_ROWS_H

#include "graph/graph.h"

/* Linear, Embedding, RMSNorm, LayerNorm and Activation. A packed QKV product becomes three Linears.
 * A table that is gathered by position becomes an Embedding only if its rows are added, so RoPE's stay Gathers.
 * A norm of each head is an RMSNorm with a short gain on [rows, heads * head_size], if its input was that before. */
dnk_status dnk_raise_rows(dnk_graph *graph, dnk_error *err);

/* Gate and Residual, for each Mul and Add of two computed F32 tensors of one shape, two Linears for a packed gate
 * and up, SoftCap and Scale. It comes last, as RoPE and attention are made of such products, sums and halves too. */
dnk_status dnk_raise_pairwise(dnk_graph *graph, dnk_error *err);

#endif
