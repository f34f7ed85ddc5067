/* A chain's insides, which chain_plan.c makes and chain.c runs. */
#ifndef DNK_BACKEND_STATIC_LINK_H
#define DNK_BACKEND_STATIC_LINK_H

#include "backend/static/program.h"

/* What a name stands for. */
typedef struct dnk_chain_wire {
    enum { DNK_FROM_HOST, DNK_FROM_STAGE, DNK_FROM_PAST, DNK_FROM_PRESENT } source;
    size_t index;  /* For the last two: in [layers][DNK_SIDES]. They use `wire` only for its type and shape. */
    dnk_wire wire; /* Unless its shape is `fixed`, it gets its memory in the first run. */
    dnk_graph_port port;
    bool from_head;
    struct dnk_chain_wire *next;
} dnk_chain_wire;

/* A stage's inputs, or its outputs. */
typedef struct dnk_link_side {
    dnk_ort_arguments arguments;
    dnk_chain_wire **wires;
} dnk_link_side;

typedef struct dnk_link {
    dnk_static_stage *stage;
    bool is_head; /* Or it reads what a head has made. */
    dnk_link_side inputs, outputs;
} dnk_link;

#endif
