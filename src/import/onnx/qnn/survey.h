/* What the walk over a file (survey.c) shares with the rules that judge a node (rules.c) and their table (ops.c). */
#ifndef DNK_IMPORT_ONNX_QNN_SURVEY_H
#define DNK_IMPORT_ONNX_QNN_SURVEY_H

#include "import/onnx/importer.h"
#include "import/onnx/qnn/blockers.h"

/* What the HTP takes of an op, outside a quantized (QDQ) group. */
typedef struct dnk_qnn_op {
    const char *op_type;
    uint32_t types;     /* Bit t: its data may be of dnk_dtype t. */
    uint32_t constants; /* Bit i: input i must be a constant. */
    const char *roles;  /* Their names, in order, between commas. */
    size_t max_rank;    /* 0: DNK_QNN_MAX_RANK. */
} dnk_qnn_op;

enum { DNK_QNN_MAX_RANK = 5 };

/* NULL if the provider has no such op. */
const dnk_qnn_op *dnk_qnn_op_find(const char *domain, const char *op_type);

/* The types to which Cast converts `from`, as bits. */
uint32_t dnk_qnn_casts(dnk_dtype from);

/* How far a value is along x * x, its mean, and the sum with epsilon. */
typedef enum dnk_norm_stage {
    DNK_NORM_NONE,
    DNK_NORM_MEAN,
    DNK_NORM_CENTRED,
    DNK_NORM_LARGEST, /* A maximum along axes. */
    DNK_NORM_SCALED,  /* Divided by that, so that its squares are small. */
    DNK_NORM_SQUARES,
    DNK_NORM_VARIANCE
} dnk_norm_stage;

/* What is known of a value besides its type. All zeros is a constant. */
typedef struct dnk_fact {
    const char *origin;   /* An input on whose elements it depends. NULL if the runtime folds it. */
    bool is_seen;         /* A node or an input has defined it. */
    bool is_opaque;       /* It could not be imported, so its type and shape mean nothing. */
    bool type_is_blamed;  /* A blocker already stands for its element type, */
    bool shape_is_blamed; /* or for its rank or emptiness. */
    bool is_centred;      /* With the stage: the squares are of differences from a mean, by Pow. */
    dnk_norm_stage stage;
    dnk_blocker *suspect; /* It is excused if the ops of `awaited`, between spaces, follow in turn. "*" is any op. */
    const char *awaited;
} dnk_fact;

/* One node that the runtime does not fold. */
typedef struct dnk_verdict {
    const dnk_onnx_call *call;
    const dnk_fact *inputs; /* One for each of the call's. */
    bool is_opaque;         /* Its outputs are. */
    bool is_output;         /* Its first result is one of the graph's, */
    bool size_is_declared;  /* and is declared with a fixed shape. */

    /* The rules fill these in. */
    dnk_fact result; /* Of its outputs. */
    dnk_buffer cause, remedy;
    size_t cause_count;
    const char *excuse; /* Ops that, by following, excuse the first cause. */
} dnk_verdict;

void dnk_qnn_judge(dnk_verdict *verdict);

#endif
