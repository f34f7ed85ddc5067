/* The ports through which a back end runs a graph as a language model. A step brings `new` tokens, of one sequence
 * or of several, and wants the logits of `wanted` of them.
 *
 *     tokens     I32 [new]
 *     positions  I32 [new]      each token's place in its sequence
 *     rows       I32 [wanted]   indices into the tokens, rising
 *     logits     F32 [wanted, vocabulary]
 *
 * A graph may also use the symbol `past`, the position of the step's first token. It then runs one sequence a step.
 */
#ifndef DNK_GRAPH_DECODER_H
#define DNK_GRAPH_DECODER_H

#include "graph/graph.h"

enum { DNK_MAX_CONTEXT = 1 << 24 };

typedef struct dnk_decoder {
    dnk_value *tokens;
    dnk_value *positions;
    dnk_value *rows;
    dnk_value *logits;
    size_t new_symbol;
    size_t wanted_symbol;
    size_t past_symbol; /* From dnk_decoder_find: SIZE_MAX unless a node depends on `past`. */
    size_t vocabulary;
} dnk_decoder;

/* Adds the symbols and the three inputs to a graph. */
dnk_decoder dnk_decoder_begin(dnk_graph *graph);

/* The symbol `past`, which the first call adds. */
const dnk_dim *dnk_decoder_past(dnk_graph *graph);

/* Whether `dim` is past + new. */
bool dnk_decoder_is_total(dnk_graph *graph, const dnk_dim *dim);

/* Lowers the graph's context to the rows of a table of positions. */
void dnk_limit_context(dnk_graph *graph, size_t rows);

/* Adds the output. */
void dnk_decoder_end(dnk_graph *graph, dnk_value *logits);

/* Finds the ports of a finished graph, and checks their types. */
dnk_status dnk_decoder_find(const dnk_graph *graph, dnk_decoder *out, dnk_error *err);

/* Fills a range for each symbol, for steps of up to `chunk` tokens within `context` positions. */
void dnk_decoder_bounds(const dnk_graph *graph, const dnk_decoder *decoder, size_t chunk, size_t context,
                        dnk_range *out);

#endif
