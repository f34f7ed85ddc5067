/* ONNX Runtime set up for one device: QNN's options, and the cache of what it compiles. */
#ifndef DNK_BACKEND_STATIC_ENGINE_H
#define DNK_BACKEND_STATIC_ENGINE_H

#include "backend/backend.h"
#include "backend/static/graph_file.h"
#include "backend/static/ort/ort.h"
#include "platform/file.h"

typedef struct dnk_engine {
    dnk_ort *ort;
    dnk_ort_info info;
    bool on_npu;
    size_t threads;
    uint32_t soc;         /* 0: the chip of this machine. */
    const char *mode;     /* NULL: what the stage asks for, or QNN's default. */
    const char *priority; /* Likewise. */
    dnk_path cache_dir;   /* Empty: keep nothing. */
    char device[160];
} dnk_engine;

/* Close it after a failure too. */
dnk_status dnk_engine_open(bool on_npu, const dnk_program_options *options, dnk_engine *out, dnk_error *err);
void dnk_engine_close(dnk_engine *engine);

/* Opens a session as `setup` says, with the engine's threads and its options over those given. A graph that has to be
 * compiled goes through the cache, unless the setup saves it elsewhere. Errors name the file. */
dnk_status dnk_engine_load(const dnk_engine *engine, const dnk_graph_file *file, dnk_ort_setup setup,
                           dnk_ort_session **out, dnk_error *err);

#endif
