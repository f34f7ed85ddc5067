/* Errors: the code is returned, and the message goes in the caller's buffer, so there is nothing to free. */
#ifndef DNK_BASE_STATUS_H
#define DNK_BASE_STATUS_H

#include <dunnock/dunnock.h>

#define DNK_PRINTF(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

/* A function that has acquired a resource ends in a `cleanup:` label instead of using this. */
#define DNK_TRY(call) \
    do { \
        const dnk_status status_ = (call); \
        if (status_ != DNK_OK) return status_; \
    } while (0)

/* Both accept a NULL `err`. The message is always valid UTF-8 without control characters other than line feeds. */
void dnk_error_set(dnk_error *err, const char *format, ...) DNK_PRINTF(2);
void dnk_error_prefix(dnk_error *err, const char *format, ...) DNK_PRINTF(2);

/* Macros, so that static analysis sees which status comes back. dnk_annotate adds "context: " before a failure's
 * message and passes DNK_OK through; it evaluates `status` twice, so give it a variable. */
#define dnk_fail(err, status, ...) (dnk_error_set((err), __VA_ARGS__), (status))
#define dnk_annotate(err, status, ...) ((status) == DNK_OK ? DNK_OK : (dnk_error_prefix((err), __VA_ARGS__), (status)))
#define dnk_fail_memory(err) dnk_fail((err), DNK_OUT_OF_MEMORY, "out of memory")

/* For a call whose other failures do not matter, or are reported later. */
static inline dnk_status dnk_fail_only_for_memory(dnk_status status, dnk_error *err) {
    return status == DNK_OUT_OF_MEMORY ? dnk_fail_memory(err) : DNK_OK;
}

#endif
