/* What each input and output of a decoder's file is for, told by its name. */
#ifndef DNK_IMPORT_ONNX_ROLES_H
#define DNK_IMPORT_ONNX_ROLES_H

#include "formats/onnx.h"
#include "import/onnx/settings.h"

typedef enum dnk_onnx_role {
    DNK_INPUT_DEFAULT, /* It has an initializer. */
    DNK_INPUT_TOKENS,
    DNK_INPUT_MASK,
    DNK_INPUT_POSITIONS,
    DNK_INPUT_USE_CACHE,
    DNK_INPUT_LOGITS_TO_KEEP,
    DNK_INPUT_PAST,
} dnk_onnx_role;

/* Indices of inputs and of outputs: the keys', then the values'. If one tensor holds both, they are the same. */
typedef struct dnk_onnx_layer {
    size_t past[2];
    size_t present[2];
} dnk_onnx_layer;

typedef struct dnk_onnx_roles {
    dnk_onnx_role *inputs;
    dnk_onnx_layer *layers; /* In the order of their numbers. */
    size_t layer_count;
    size_t logits;
} dnk_onnx_roles;

/* Fails, with the reason, if the graph is not a decoder that we can feed. */
dnk_status dnk_onnx_roles_find(const dnk_onnx_graph *body, const dnk_onnx_settings *settings, dnk_arena *arena,
                               dnk_onnx_roles *out, dnk_error *err);

#endif
