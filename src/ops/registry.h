#ifndef DNK_OPS_REGISTRY_H
#define DNK_OPS_REGISTRY_H

#include "graph/op.h"

/* NULL if no op has that name. */
const dnk_op *dnk_op_find(dnk_str name);

/* Whether the op is of the second tier, which has only reference kernels. */
bool dnk_op_is_primitive(const dnk_op *op);

#endif
