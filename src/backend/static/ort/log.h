/* Keeps what a session's log says about a failure. The runtime's own error for a refused graph names no node. */
#ifndef DNK_BACKEND_STATIC_ORT_LOG_H
#define DNK_BACKEND_STATIC_ORT_LOG_H

#include <pthread.h>

#include "backend/static/ort/runtime.h"
#include "base/buffer.h"

typedef struct dnk_ort_log {
    pthread_mutex_t lock; /* The runtime logs from any thread. */
    dnk_error first_error;
    dnk_buffer refusals; /* "Slice 'name': reason", joined by "; ". */
    size_t refused;      /* Nodes, those that did not fit in the text included. */
    size_t shown;
} dnk_ort_log;

/* An OrtLoggingFunction, whose `param` is a dnk_ort_log. Only a verbose log has refusals. */
void ORT_API_CALL dnk_ort_log_write(void *param, OrtLoggingLevel severity, const char *category, const char *id,
                                    const char *location, const char *message);

#endif
