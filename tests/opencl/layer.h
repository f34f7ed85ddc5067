/* A library that stands between the back end and the real OpenCL runtime. It counts calls, reports the device as it is
 * told to, and makes calls fail. Tests steer it through one struct, from one thread. For a
 * program that does not, LAYER_IS_GPU in the environment makes the device a GPU. */
#ifndef DNK_TESTS_OPENCL_LAYER_H
#define DNK_TESTS_OPENCL_LAYER_H

#include "backend/opencl/api.h"

#define LAYER_CALL(name) CALL_##name,
typedef enum layer_call { DNK_CL_FUNCTIONS(LAYER_CALL) CALL_COUNT } layer_call;

enum { LAYER_PROPERTIES = 16 };

/* Where a field is 0, the runtime's own answer stands. */
typedef struct layer_device {
    bool is_gpu; /* Otherwise it is a CPU, whatever is really there. */
    const char *name;
    const char *platform;
    const char *driver;
    const char *extensions;
    size_t max_allocation;
    size_t kernel_limit;       /* Work-items in a group. */
    uint64_t ns_per_group;     /* Every launch is said to take this for each of its work-groups, and 1 at least. */
    const char *broken_option; /* A program whose options hold this text has a syntax error. */
    const char *idle_kernel;   /* A kernel whose name starts with this has no effect. */
    bool drops_offsets;        /* Every launch starts at work-item 0. */
} layer_device;

/* At call number `nth` of a kind, counted from 1 in `calls`: runs the hook, if any, and fails with `code`, if any. */
typedef struct layer_fault {
    layer_call call;
    size_t nth;
    cl_int code;
    void (*hook)(void *context);
    void *context;
} layer_fault;

typedef struct layer_record {
    size_t calls[CALL_COUNT]; /* Both ways to create a queue count as CreateCommandQueue. */
    size_t copied_bytes;      /* That new buffers took from the host. */
    size_t written_bytes;
    size_t groups;
    size_t submissions; /* Waits for the queue after at least one launch. */
    uint64_t longest_submission_ns;
    uint64_t open_submission_ns;
    int64_t context_properties[LAYER_PROPERTIES]; /* The latest, as pairs that end in 0. */
    int64_t queue_properties[LAYER_PROPERTIES];
} layer_record;

typedef struct opencl_layer {
    layer_device device;
    layer_fault fault;
    layer_record record;
    long objects; /* Created and not yet released. */
} opencl_layer;

#endif
