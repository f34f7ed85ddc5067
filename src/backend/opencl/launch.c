#include "backend/opencl/launch.h"

#include "base/size.h"

bool dnk_cl_launch_grid(const dnk_cl_launch *launch, size_t rows, size_t position, dnk_cl_grid *out) {
    if (rows == 0 || rows < launch->min_rows || (launch->max_rows && rows > launch->max_rows)) return false;
    *out = launch->grid;
    for (size_t axis = 0; axis < 3; axis++) out->groups[axis] = dnk_max(out->groups[axis], 1);
    if (launch->tile_rows) out->groups[launch->row_axis] *= dnk_divide_up(rows, launch->tile_rows);
    if (launch->resize) launch->resize(launch, rows, position, out);
    return out->groups[0] && out->groups[1] && out->groups[2];
}

static cl_int set(const dnk_cl_api *cl, cl_kernel kernel, cl_uint index, const dnk_cl_arg *arg) {
    switch (arg->kind) {
    case DNK_CL_ARG_MEMORY: return cl->SetKernelArg(kernel, index, sizeof(cl_mem), &arg->memory);
    case DNK_CL_ARG_WORD: return cl->SetKernelArg(kernel, index, sizeof arg->word, &arg->word);
    default: return CL_INVALID_ARG_VALUE;
    }
}

dnk_status dnk_cl_kernel_bind(const dnk_cl_context *context, cl_kernel kernel, const dnk_cl_arg *args, size_t count,
                              const struct dnk_cl_cache *cache, dnk_error *err) {
    for (size_t i = 0; i < count; i++) {
        const dnk_cl_arg arg = args[i].of_state && cache ? args[i].of_state(cache, args[i].word) : args[i];
        const dnk_status status = dnk_cl_status(set(context->cl, kernel, (cl_uint)i, &arg), "set it", err);
        if (status != DNK_OK) return dnk_annotate(err, status, "argument %zu", i);
    }
    return DNK_OK;
}
