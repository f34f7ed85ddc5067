#include "backend/static/ort/log.h"

#include "base/size.h"

enum { REFUSAL_BYTES = 200 }; /* No further node is named past this, so that the text fits in an error. */

/* What follows `before`, up to `after` or the end of its line. */
static dnk_str field(const char *message, const char *before, const char *after) {
    const char *start = strstr(message, before);
    if (!start) return dnk_str_of("");
    start += strlen(before);
    const char *end = strstr(start, after);
    const size_t line = strcspn(start, "\n");
    return (dnk_str){start, end ? dnk_min((size_t)(end - start), line) : line};
}

/* Validation FAILED for 1 nodes in NodeUnit (Slice) :
 *     Operator type: Slice Node name: cut Node index: 0
 *     REASON : QNN doesn't support dynamic slice. */
static void add_refusal(dnk_ort_log *log, const char *message) {
    const dnk_str op = field(message, "Operator type: ", " Node name");
    const dnk_str node = field(message, "Node name: ", " Node index");
    const dnk_str reason = field(message, "REASON : ", " by QNN EP."); /* What follows that repeats the names. */
    dnk_error entry;
    dnk_error_set(&entry, "%.*s '%.*s': %.*s", DNK_STR_ARG(op), DNK_STR_ARG(node), DNK_STR_ARG(reason));
    /* The provider may log one node twice. */
    if (node.size && strstr(dnk_buffer_str(&log->refusals).data, entry.message)) return;
    log->refused++;
    if (log->refusals.size > REFUSAL_BYTES) return;
    dnk_buffer_printf(&log->refusals, "%s%s", log->shown++ ? "; " : "", entry.message);
}

void ORT_API_CALL dnk_ort_log_write(void *param, OrtLoggingLevel severity, const char *category, const char *id,
                                    const char *location, const char *message) {
    (void)category, (void)id, (void)location;
    dnk_ort_log *log = param;
    pthread_mutex_lock(&log->lock);
    if (strstr(message, "Validation FAILED")) {
        add_refusal(log, message);
    } else if (severity >= ORT_LOGGING_LEVEL_ERROR && !log->first_error.message[0]) {
        dnk_error_set(&log->first_error, "%s", message);
    }
    pthread_mutex_unlock(&log->lock);
}
