#include "api/model_program.h"

#include <stdlib.h>

#include "api/devices.h"
#include "api/model_fit.h"
#include "ops/model.h"
#include "passes/identity.h"
#include "passes/passes.h"

static dnk_status compile(dnk_imported *packed, const dnk_model_settings *settings, dnk_fit *fit, dnk_program **out,
                          dnk_error *err) {
    const dnk_demand demand = dnk_demand_of(packed, settings, !packed->region.data);
    DNK_TRY(dnk_fit_find(&demand, fit, err));
    DNK_TRY(dnk_fit_accept(fit, NULL, err));
    dnk_program_options *options = &fit->needs.program;
    options->notes = &packed->notes;
    if (packed->mapping_count == 1) options->mapping = packed->mappings[0];
    return settings->backend->compile(packed->graph, options, out, err);
}

/* Many drivers grant any buffer, and look for its memory only when a kernel first uses it. */
static dnk_status run_one_token(dnk_program *program, size_t capacity, dnk_error *err) {
    const dnk_backend *backend = program->backend;
    dnk_segment segment = {.tokens = &(int32_t){0}, .count = 1, .wanted = 1};
    DNK_TRY(backend->create_state(program, capacity, &segment.state, err));
    const dnk_step step = {&segment, 1, malloc(program->vocabulary * sizeof(float)), NULL};
    const dnk_status status = step.logits ? backend->step(program, &step, err) : dnk_fail_memory(err);
    free(step.logits);
    backend->destroy_state(segment.state);
    return status;
}

/* A device that nobody asked for must also hold the weights and a whole context, since the CPU would. */
static dnk_status try_device(dnk_imported *packed, const dnk_model_settings *settings, dnk_fit *fit, dnk_program **out,
                             dnk_error *err) {
    DNK_TRY(compile(packed, settings, fit, out, err));
    const dnk_status status = run_one_token(*out, fit->needs.program.context, err);
    if (status != DNK_OK) {
        settings->backend->destroy(*out);
        *out = NULL;
    }
    return status;
}

/* So that weights are held once. Tables that Embedding alone reads stay, as a shift may need them. */
static void release_weights(const dnk_imported *packed) {
    for (size_t i = 0; i < packed->mapping_count; i++) dnk_file_evict(packed->mappings[i]);
    for (const dnk_node *node = packed->graph->first; node; node = node->next) {
        for (size_t i = 0; i < node->input_count && node->op != &dnk_op_embedding; i++) {
            const dnk_value *input = dnk_input(node, i);
            if (input && input->matrix) dnk_region_discard(&packed->region, input->matrix->data);
        }
    }
}

dnk_status dnk_model_program_create(dnk_imported *packed, const dnk_model_settings *settings,
                                    dnk_program_options *out_options, dnk_program **out, dnk_error *err) {
    *out = NULL;
    DNK_TRY(dnk_model_settings_check_context(settings, packed->graph->context_limit, err));
    dnk_graph_identify(packed->graph, packed->mappings, packed->mapping_count); /* A copied file may have none. */
    DNK_TRY(dnk_pass_fix_rope(packed->graph, settings->options.context, &packed->notes, err));
    dnk_model_settings preferred = *settings;
    preferred.backend = dnk_device_preferred(&settings->options);
    dnk_fit fit;
    dnk_error cause;
    if (preferred.backend && try_device(packed, &preferred, &fit, out, &cause) != DNK_OK &&
        !dnk_buffer_printf(&packed->notes, "the model runs on the CPU, not the GPU: %s\n", cause.message)) {
        return dnk_fail_memory(err);
    }
    if (!*out) DNK_TRY(compile(packed, settings, &fit, out, err));
    if ((*out)->copied_weights) release_weights(packed);
    *out_options = fit.needs.program;
    return dnk_fit_accept(&fit, &packed->notes, err);
}
