#include "support/spy.h"

#include "api/model.h"

static spy *spy_of(const dnk_program *program) {
    return (spy *)program->backend;
}

static dnk_status count_call(spy *self, dnk_error *err) {
    if (++self->calls != self->fault_call) return DNK_OK;
    if (!self->cancels) return dnk_fail(err, self->fault, "the device is gone");
    dnk_sequence_cancel(self->cancels);
    return DNK_OK;
}

static dnk_status watch_step(dnk_program *program, const dnk_step *step, dnk_error *err) {
    spy *self = spy_of(program);
    self->steps++;
    self->tokens += step->segments->count;
    DNK_TRY(self->inner->step(program, step, err));
    return count_call(self, err);
}

static dnk_status watch_read(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    DNK_TRY(spy_of(program)->inner->read_cache(program, rows, err));
    return count_call(spy_of(program), err);
}

static dnk_status watch_write(dnk_program *program, const dnk_cache_rows *rows, dnk_error *err) {
    DNK_TRY(spy_of(program)->inner->write_cache(program, rows, err));
    return count_call(spy_of(program), err);
}

void spy_attach(spy *self, const dnk_model *model) {
    dnk_program *program = dnk_model_retain(model).program;
    *self =
        (spy){.backend = *program->backend, .inner = program->backend, .program = program, .fault = DNK_DEVICE_ERROR};
    self->backend.step = watch_step;
    self->backend.read_cache = watch_read;
    self->backend.write_cache = watch_write;
    program->backend = &self->backend;
    dnk_model_release(model);
}

void spy_reset(spy *self, size_t fault_call) {
    self->steps = self->tokens = self->calls = 0;
    self->fault_call = fault_call;
}
