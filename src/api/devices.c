/* The table of back ends, and the choice among them. */
#include "api/devices.h"

#include "api/sized.h"
#include "backend/cpu/cpu.h"
#include "backend/opencl/opencl.h"
#include "backend/reference/reference.h"
#include "backend/static/static.h"
#include "base/size.h"

/* "auto" is the first, unless dnk_device_preferred knows better. */
static const dnk_backend *const devices[] = {&dnk_backend_cpu, &dnk_backend_opencl, &dnk_backend_static,
                                             &dnk_backend_reference};

static dnk_device_info describe(size_t index) {
    dnk_device_info info = {.struct_size = sizeof info, .kind = devices[index]->kind};
    devices[index]->describe(&info);
    return info;
}

dnk_status dnk_device_describe(size_t index, dnk_device_info *info, dnk_error *err) {
    DNK_TRY(dnk_sized_check(info, "dnk_device_info", err));
    if (index >= DNK_COUNT_OF(devices)) return dnk_fail(err, DNK_NOT_FOUND, "there is no device number %zu", index);
    const dnk_device_info ours = describe(index);
    dnk_sized_write(info, &ours, sizeof ours);
    return DNK_OK;
}

static bool lists(const char *names, const char *wanted) {
    while (*(names += strspn(names, ", "))) {
        const dnk_str name = {names, strcspn(names, ", ")};
        if (dnk_str_is(name, wanted)) return true;
        names += name.size;
    }
    return false;
}

dnk_status dnk_device_choose(const char *name, const char *variant, const dnk_backend **out, dnk_error *err) {
    for (size_t index = 0; index < DNK_COUNT_OF(devices); index++) {
        if (name && strcmp(name, devices[index]->kind) != 0) continue;
        const dnk_device_info info = describe(index);
        if (!info.available) {
            return dnk_fail(err, DNK_UNSUPPORTED, "device '%s' is not available: %s", info.kind, info.description);
        }
        /* Checked here, so that a typing slip does not wait for the weights to be packed. */
        if (variant && !lists(info.variants, variant)) {
            return dnk_fail(err, DNK_INVALID_ARGUMENT, "device '%s' has no variant '%.80s' on this machine; it has: %s",
                            info.kind, variant, info.variants[0] ? info.variants : "none");
        }
        *out = devices[index];
        return DNK_OK;
    }
    return dnk_fail(err, DNK_INVALID_ARGUMENT,
                    "unknown device '%.80s'; the choices are: auto, cpu, gpu, npu, reference", name);
}

const dnk_backend *dnk_device_preferred(const dnk_model_options *options) {
    const bool open_choice = !options->device && !options->variant && options->threads == 0;
    return open_choice && dnk_opencl_has_gpu() ? &dnk_backend_opencl : NULL;
}

dnk_status dnk_device_note_unused(const dnk_model_options *options, dnk_buffer *notes, dnk_error *err) {
    const struct {
        const char *name;
        bool given;
        const char *devices;
    } uses[] = {{"priority", options->priority != NULL, "gpu, npu"},
                {"responsiveness", options->responsiveness > 0, "gpu"},
                {"soc", options->soc != 0, "npu"},
                {"npu_mode", options->npu_mode != NULL, "npu"}};
    for (size_t i = 0; options->device && i < DNK_COUNT_OF(uses); i++) {
        if (!uses[i].given || lists(uses[i].devices, options->device)) continue;
        dnk_buffer_printf(notes, "%s has no effect on device '%s'\n", uses[i].name, options->device);
    }
    return notes->failed ? dnk_fail_memory(err) : DNK_OK;
}
