/* Loads a planned chain, and runs it. */
#include "backend/static/link.h"

#include "backend/static/static.h"
#include "platform/clock.h"

static size_t fresh_count(const dnk_chain *chain) {
    return chain->fresh ? chain->program->pipeline->layer_count * DNK_SIDES : 0;
}

/* A later export to the folder would put another model's graph behind this one's tables and cache. */
static dnk_status load_stage(const dnk_engine *engine, dnk_static_stage *stage, dnk_error *err) {
    const dnk_status status = dnk_engine_load(engine, &stage->file, stage->setup, &stage->session, err);
    if (dnk_graph_file_is_current(&stage->file)) return status;
    dnk_ort_session_close(stage->session);
    stage->session = NULL;
    return dnk_fail(err, DNK_IO_ERROR, "%s or its weights changed after the model was opened; open it again",
                    stage->file.path);
}

/* The sessions come first, since the shared allocator is theirs. */
static dnk_status load(dnk_chain *chain, dnk_error *err) {
    const dnk_engine *engine = &chain->program->engine;
    for (size_t i = 0; i < chain->link_count; i++) {
        dnk_static_stage *stage = chain->links[i].stage;
        if (!stage->session) DNK_TRY(load_stage(engine, stage, err));
    }
    for (dnk_chain_wire *wire = chain->wires; wire; wire = wire->next) {
        if (wire->source == DNK_FROM_PAST || wire->source == DNK_FROM_PRESENT || !wire->port.fixed) continue;
        DNK_TRY(dnk_ort_tensor_create(engine->ort, &wire->wire.tensor, err));
    }
    for (size_t i = 0; i < fresh_count(chain); i++) {
        DNK_TRY(dnk_ort_tensor_create(engine->ort, &chain->fresh[i].wire.tensor, err));
    }
    return DNK_OK;
}

dnk_status dnk_chain_ready(dnk_chain *chain, dnk_error *err) {
    if (chain->ready) return DNK_OK;
    const uint64_t start = dnk_clock_ns();
    const dnk_status status = load(chain, err);
    chain->program->load_ns += dnk_clock_ns() - start;
    if (status != DNK_OK) dnk_chain_release(chain);
    chain->ready = status == DNK_OK;
    return status;
}

void dnk_chain_release(dnk_chain *chain) {
    if (!chain->program) return;
    dnk_ort *ort = chain->program->engine.ort;
    for (dnk_chain_wire *wire = chain->wires; wire; wire = wire->next) dnk_ort_tensor_free(ort, &wire->wire.tensor);
    for (size_t i = 0; i < fresh_count(chain); i++) dnk_ort_tensor_free(ort, &chain->fresh[i].wire.tensor);
    chain->memo = 0;
    chain->ready = false;
}

/* Only points at tensors that are bound already: the cache's are the sequence's. */
static const dnk_ort_arguments *point(const dnk_link_side *side, const dnk_chain_call *call) {
    for (size_t i = 0; i < side->arguments.count; i++) {
        dnk_chain_wire *named = side->wires[i];
        dnk_wire *wire = &named->wire;
        if (named->source == DNK_FROM_PAST) wire = &call->past[named->index].wire;
        if (named->source == DNK_FROM_PRESENT) wire = &call->present[named->index].wire;
        side->arguments.tensors[i] = &wire->tensor;
    }
    return &side->arguments;
}

/* A head with open sizes shows them only by running. */
static dnk_status check_logits(const dnk_chain *chain, dnk_error *err) {
    const dnk_tensor *logits = &chain->roles[DNK_ROLE_LOGITS]->tensor.view;
    const size_t vocabulary = chain->program->pipeline->vocabulary;
    if (dnk_tensor_width(logits) == vocabulary && dnk_tensor_rows(logits) == chain->logit_rows) return DNK_OK;
    return dnk_fail(err, DNK_INVALID_MODEL, "the logits are %s, but the manifest needs %zu rows of %zu",
                    dnk_form_print(logits).text, chain->logit_rows, vocabulary);
}

dnk_status dnk_chain_run(dnk_chain *chain, const dnk_chain_call *call, dnk_error *err) {
    for (size_t i = 0; i < chain->link_count; i++) {
        const dnk_link *link = &chain->links[i];
        if (link->is_head && !call->with_head) continue;
        if (call->cancel && atomic_load(call->cancel)) return dnk_fail(err, DNK_CANCELLED, "cancelled");
        const dnk_ort_arguments *inputs = point(&link->inputs, call);
        const dnk_ort_arguments *outputs = point(&link->outputs, call);
        const uint64_t start = dnk_clock_ns();
        const dnk_status status = dnk_ort_session_run(link->stage->session, inputs, outputs, err);
        chain->program->run_ns += dnk_clock_ns() - start;
        DNK_TRY(dnk_annotate(err, status, "running %s", link->stage->file.path));
    }
    return call->with_head ? check_logits(chain, err) : DNK_OK;
}

void dnk_chain_logits(const dnk_chain *chain, size_t row, size_t count, float *out) {
    const size_t vocabulary = chain->program->pipeline->vocabulary;
    if (count == 0) return;
    dnk_wire_load(chain->roles[DNK_ROLE_LOGITS], chain->logit_rows == 1 ? 0 : row * vocabulary, count * vocabulary,
                  out);
}

const dnk_tensor *dnk_static_output(const dnk_program *program, const char *name) {
    const dnk_chain *chain = &((const dnk_static_program *)program)->rungs[0].chains[DNK_PHASE_PROMPT];
    for (const dnk_chain_wire *wire = chain->wires; wire && chain->ready; wire = wire->next) {
        if (wire->source == DNK_FROM_STAGE && strcmp(wire->port.name, name) == 0) return &wire->wire.tensor.view;
    }
    return NULL;
}
