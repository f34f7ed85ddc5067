/* A model's weights by name, from whatever files hold them. It remembers which ones a builder took. */
#ifndef DNK_ARCHITECTURES_CHECKPOINT_H
#define DNK_ARCHITECTURES_CHECKPOINT_H

#include "base/map.h"
#include "graph/graph.h"

typedef struct dnk_weight {
    const char *name;
    dnk_tensor tensor;
    bool used;
    struct dnk_weight *next;
} dnk_weight;

/* A zeroed checkpoint is empty. */
typedef struct dnk_checkpoint {
    dnk_arena arena;
    dnk_map by_name;
    dnk_weight *first;
    dnk_weight *last;
} dnk_checkpoint;

/* Copies the name. The data lies in a mapping made by dnk_file_map, which outlives any graph built from it. */
dnk_status dnk_checkpoint_add(dnk_checkpoint *checkpoint, const char *name, const dnk_tensor *tensor, dnk_error *err);
void dnk_checkpoint_free(dnk_checkpoint *checkpoint);

/* NULL if there is none. */
dnk_weight *dnk_checkpoint_find(const dnk_checkpoint *checkpoint, const char *name);

/* Whether both hold the same bytes. Leaves none of their pages resident. */
bool dnk_weight_is_copy(const dnk_weight *a, const dnk_weight *b);

/* Add a weight to the graph: a matrix that points into the file, or an F32 constant. One that is missing, or has
 * another shape, or is not made of floats, fails the graph. */
dnk_value *dnk_checkpoint_matrix(dnk_checkpoint *checkpoint, dnk_graph *graph, const char *name, size_t channels,
                                 size_t depth);
dnk_value *dnk_checkpoint_vector(dnk_checkpoint *checkpoint, dnk_graph *graph, const char *name, size_t size);

#endif
