/* The stage runner. A chain is the stages of one context and one phase, wired to each other by tensor name. It owns
 * every tensor but the cache, which is a sequence's. */
#ifndef DNK_BACKEND_STATIC_CHAIN_H
#define DNK_BACKEND_STATIC_CHAIN_H

#include <stdatomic.h>

#include "backend/static/wire.h"

typedef enum dnk_phase { DNK_PHASE_PROMPT, DNK_PHASE_TOKEN, DNK_PHASES } dnk_phase;

typedef struct dnk_chain {
    size_t size;       /* S: the window, or 1. */
    size_t context;    /* C */
    size_t logit_rows; /* S, or 1 if the graph gives only the last token's. */

    /* NULL where no stage has the tensor. An input has as many elements as its dnk_role says, starts zeroed, and
     * keeps what was last written to it, for whichever sequence. */
    dnk_wire *roles[DNK_ROLE_COUNT];
    dnk_wire *biases[DNK_PIPELINE_MAX_BIASES]; /* One for each of the pipeline's. */
    dnk_wire **lookups;                        /* Likewise. */
    dnk_strip *fresh; /* [layers][DNK_SIDES]: the S new rows, in a flavour that `returns_rows`. */
    size_t memo;      /* The flavour's own, about what it left in those inputs. It starts at 0. */

    /* The runner's own. */
    struct dnk_static_program *program;
    struct dnk_link *links;
    size_t link_count;
    struct dnk_chain_wire *wires; /* A list. */
    bool ready;
} dnk_chain;

/* Wires the stages, and checks their types and shapes against each other and the manifest. Loads none. */
dnk_status dnk_chain_plan(struct dnk_static_program *program, size_t context, dnk_phase phase, dnk_chain *out,
                          dnk_error *err);

/* Loads the stages and gives the tensors their memory, unless that is done. */
dnk_status dnk_chain_ready(dnk_chain *chain, dnk_error *err);

/* Frees that memory. The chain can be made ready again. */
void dnk_chain_release(dnk_chain *chain);

typedef struct dnk_chain_call {
    dnk_strip *past;           /* [layers][DNK_SIDES] */
    dnk_strip *present;        /* Likewise: the chain's `fresh`, or else a whole cache, which may be `past`. */
    bool with_head;            /* Or else the head's stages are skipped, and there are no logits. */
    const atomic_bool *cancel; /* Read before each stage. May be NULL. */
} dnk_chain_call;

/* Runs a ready chain. After a failure, DNK_CANCELLED included, `present` may be partly written. */
dnk_status dnk_chain_run(dnk_chain *chain, const dnk_chain_call *call, dnk_error *err);

/* Copies the logits of rows [row, row + count) of the last run. If the graph gives one row, that is the one. */
void dnk_chain_logits(const dnk_chain *chain, size_t row, size_t count, float *out);

#endif
