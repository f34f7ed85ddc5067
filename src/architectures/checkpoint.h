/* A model's weights by name, from whatever files hold them. It remembers which ones a builder took. */
#ifndef DNK_ARCHITECTURES_CHECKPOINT_H
#define DNK_ARCHITECTURES_CHECKPOINT_H

#include "base/map.h"
#include "graph/graph.h"

typedef struct dnk_weight {
    const char *name;
    dnk_tensor tensor; /* Of a ready matrix, only the shape. */
    dnk_matrix matrix; /* Ready, if it has a layout. */
    bool used;
    struct dnk_weight *next;
} dnk_weight;

/* A zeroed checkpoint is empty. */
typedef struct dnk_checkpoint {
    dnk_arena arena;
    dnk_map by_name;
    dnk_weight *first;
    dnk_weight *last;
    const dnk_bytes *mappings; /* The files that the weights lie in. What is read of them is evicted again. */
    size_t mapping_count;
} dnk_checkpoint;

/* Copies the name. The data outlives any graph built from it. */
dnk_status dnk_checkpoint_add(dnk_checkpoint *checkpoint, const char *name, const dnk_tensor *tensor, dnk_error *err);

/* The same for a matrix in any layout that has `narrow`, such as a quantized one. */
dnk_status dnk_checkpoint_add_matrix(dnk_checkpoint *checkpoint, const char *name, const dnk_matrix *matrix,
                                     dnk_error *err);

void dnk_checkpoint_free(dnk_checkpoint *checkpoint);

/* NULL if there is none. */
dnk_weight *dnk_checkpoint_find(const dnk_checkpoint *checkpoint, const char *name);

/* Whether both hold the same bytes. Leaves none of their pages resident. */
bool dnk_weight_is_copy(const dnk_checkpoint *checkpoint, const dnk_weight *a, const dnk_weight *b);

/* Take a weight: a matrix that points into the file, or floats in the graph's arena. One that is missing, or has
 * another shape, or is not made of floats, fails the graph and gives false or NULL. A matrix that is `transposed` is
 * stored as [depth][channels]; a ready one never is. */
bool dnk_checkpoint_matrix(dnk_checkpoint *checkpoint, dnk_graph *graph, const char *name, size_t channels,
                           size_t depth, bool transposed, dnk_matrix *out);
float *dnk_checkpoint_vector(dnk_checkpoint *checkpoint, dnk_graph *graph, const char *name, size_t size);

#endif
