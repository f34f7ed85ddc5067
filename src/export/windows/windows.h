/* Exports a decoder as static graphs: for each context, one that takes a window of tokens and one that takes a single
 * token, over one weights file. What varied in shape becomes data that the host supplies. */
#ifndef DNK_EXPORT_WINDOWS_WINDOWS_H
#define DNK_EXPORT_WINDOWS_WINDOWS_H

#include "export/dnk.h"
#include "export/windows/ranges.h"
#include "formats/pipeline.h"

typedef struct dnk_window_layout dnk_window_layout;

/* NULL is the native one. */
dnk_status dnk_window_layout_find(const char *name, const dnk_window_layout **out, dnk_error *err);
dnk_flavour dnk_window_layout_flavour(const dnk_window_layout *layout);

/* Runs text through a native pipeline in `folder`, a whole window at a time. Its window graph has a further output,
 * F32 [ranges->count][2], by which to widen the spans after each. */
typedef dnk_status dnk_calibrator(void *context, const dnk_pipeline *pipeline, const char *folder, const char *output,
                                  dnk_ranges *ranges, dnk_error *err);

typedef struct dnk_windows_options {
    const dnk_window_layout *layout;
    size_t window;
    size_t contexts[DNK_PIPELINE_MAX_CONTEXTS]; /* Rising, from the window to the graph's limit. */
    size_t context_count;
    dnk_dtype kv;             /* F16 or F32, under float activations. */
    const dnk_format *format; /* With `group`: what the user named, or NULL and 0. */
    size_t group;
    uint64_t stage_bytes; /* The most weights in one graph. 0: what the NPU's compiler takes. */

    dnk_calibrator *calibrate; /* If set, activations are uint16 and the cache is uint8. */
    void *calibrate_context;

    /* For genai_config.json. With a chip, it names QNN. */
    uint32_t soc;
    const int32_t *end_tokens;
    size_t end_token_count;
    dnk_export_options packing;
    dnk_buffer *notes; /* Gets lines for the user. */
} dnk_windows_options;

/* The graph is optimized, and each matrix has its `packing`. Writes the weights, the graphs and the manifest, and gives
 * the pipeline that it describes, which borrows from the graph and the options. Close that after a failure too. */
dnk_status dnk_export_windows(dnk_graph *graph, const dnk_windows_options *options, const char *folder,
                              dnk_pipeline *out, dnk_error *err);

/* Fails as that would, if the graph has a node that no static graph can hold, or if the layout refuses the graph or the
 * options, which may be NULL. Reads no weight. */
dnk_status dnk_export_windows_check(dnk_graph *graph, const dnk_windows_options *options, dnk_error *err);

#endif
