/* The parts of dnk_tool_export. Each writes into a folder that is not yet in its place. */
#ifndef DNK_API_EXPORT_H
#define DNK_API_EXPORT_H

#include "api/packer.h"
#include "api/tooling.h"
#include "export/windows/windows.h"
#include "import/onnx/onnx.h"

typedef struct dnk_export_job {
    const dnk_tool_exporting *exporting;
    dnk_packer packer; /* Has the settings, and has found the source. Its imported.notes go to the user. */
    const char *folder;
    json_t *report; /* An object, to which each part adds its keys. */
} dnk_export_job;

/* Imports a language model, and writes its graphs, weights, manifest and tokenizer. */
dnk_status dnk_export_decoder(dnk_export_job *job, dnk_error *err);

/* Writes the imported model's tokenizer, and opens it. If it cannot be read, *out is NULL and a note says why. Close it
 * after a failure too. */
dnk_status dnk_export_text(dnk_export_job *job, dnk_tokenizer **out, dnk_error *err);

/* Compiles what the folder holds by now: a pipeline, or model.onnx. */
dnk_status dnk_export_compile(dnk_export_job *job, dnk_error *err);

/* ---- Plain graphs ---- */

/* Exports an ONNX file that is no language model, or that has sizes given. Otherwise it leaves *out_taken false. */
dnk_status dnk_export_if_plain(dnk_export_job *job, bool *out_taken, dnk_error *err);

/* The sizes, as the importer takes them. NULL when memory runs out. */
dnk_onnx_size *dnk_tool_sizes_copy(const dnk_tool_size *sizes, size_t count, dnk_arena *arena);

/* Exports a plain graph into `folder` or, if that is NULL, only finds out what doing so would do. Adds to `report`,
 * after a failure too:
 *
 *     dims       {name: value}, given and derived
 *     rewrites   [{node, op, text}]    what stands in for each node
 *     caveats    the same              where the NPU's result may differ
 *     refusals   the same              why a node cannot be exported; its dependants are left out
 *     padded     {output: the output that has its shape}
 *
 * `node` is the file's name for a node, or its first result's, and `op` its type there; or a port's name, and "input"
 * or "output". Any refusal is a failure. Missing or contradictory sizes are one with no refusal.
 * `notes` may be NULL. */
dnk_status dnk_export_plain_graph(const dnk_onnx_model *model, const dnk_tool_size *sizes, size_t size_count,
                                  const char *folder, json_t *report, dnk_buffer *notes, dnk_error *err);

/* ---- Calibration ---- */

/* It starts zeroed but for the options, of which it reads the threads and the progress. */
typedef struct dnk_calibration {
    const dnk_model_options *options;
    dnk_ids text;
    dnk_ids opening; /* What the tokenizer puts before a text. */
    size_t used;     /* Tokens that have been run. */
} dnk_calibration;

/* Adds to its tokens as much of `text` as a run in this context can use. Free the calibration after a failure too. */
dnk_status dnk_calibration_read(const dnk_tokenizer *tokenizer, dnk_str text, size_t window, size_t context,
                                dnk_calibration *out, dnk_error *err);
dnk_calibrator dnk_calibration_run;
void dnk_calibration_free(dnk_calibration *calibration);

#endif
