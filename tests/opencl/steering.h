/* Loads the layer, and runs a tiny model through it. */
#ifndef DNK_TESTS_OPENCL_STEERING_H
#define DNK_TESTS_OPENCL_STEERING_H

#include "backend/opencl/context.h"
#include "opencl/layer.h"
#include "support/check.h"
#include "support/tiny_model.h"

/* A phone's GPU, with no feature that the runtime might lack. */
#define PHONE .is_gpu = true, .name = "QUALCOMM Adreno(TM) 750"

/* Makes the back end load the layer from now on, with this device, no fault and an empty record. The device has no
 * extension unless it lists some. */
opencl_layer *layer_use(layer_device device);

/* Call number `nth` of that kind, counted from now, is to fail. */
void layer_fail(opencl_layer *layer, layer_call call, size_t nth, cl_int code);

/* Or it is to call the hook first. */
void layer_hook(opencl_layer *layer, layer_call call, size_t nth, void (*hook)(void *), void *context);

/* A new context on the layer's device, in its best variant. */
dnk_cl_context *steering_context(const dnk_program_options *options);

enum { PROMPT_TOKENS = 40, ALL_TOKENS = PROMPT_TOKENS + 2 };

/* Without a runtime, exits as skipped or, under DUNNOCK_REQUIRE_OPENCL, as failed. */
void steering_require_runtime(void);

/* cmocka's group fixtures: they make and remove the model of the functions below. */
int steering_setup(void **state);
int steering_teardown(void **state);

const dnk_model *steering_judge(void);

/* With float32 weights unless the options say otherwise. The message goes to test_error. */
dnk_status steering_open(dnk_model_options options, dnk_model **out);
dnk_model_info steering_describe(const dnk_model *model);

/* Scores whichever of ALL_TOKENS the sequence lacks: the prompt at once, the rest singly. Fails the test if any logits
 * that come back are wrong. */
dnk_status steering_continue(dnk_sequence *sequence);

/* The same on a new sequence. */
dnk_status steering_run(const dnk_model *model);

#endif
