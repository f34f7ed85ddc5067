#ifndef DNK_OPS_REGISTRY_H
#define DNK_OPS_REGISTRY_H

#include "graph/op.h"

/* NULL if no op has that name. */
const dnk_op *dnk_op_find(dnk_str name);

#endif
