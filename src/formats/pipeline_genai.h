/* genai_config.json of a decoder-pipeline, as ONNX Runtime GenAI reads it. Callers go through formats/pipeline.h. */
#ifndef DNK_FORMATS_PIPELINE_GENAI_H
#define DNK_FORMATS_PIPELINE_GENAI_H

#include "formats/json.h"
#include "formats/pipeline.h"

#define DNK_PIPELINE_GENAI_CONFIG "genai_config.json"
#define DNK_PIPELINE_GENAI_ORIGIN "dunnock_origin.json"

dnk_status dnk_pipeline_genai_claims(const char *folder, bool *out, dnk_error *err);

/* `out` starts zeroed. Both also read the stages' graphs, which must be in the folder. Errors name the file. */
dnk_status dnk_pipeline_genai_read(const char *folder, dnk_pipeline *out, dnk_error *err);
dnk_status dnk_pipeline_genai_write(const dnk_pipeline *pipeline, const char *folder, dnk_error *err);

/* ---- Between the parts of the reader and the writer ---- */

/* A key of `decoder.inputs` or `decoder.outputs`, and the tensor name that holds without it. */
typedef struct dnk_genai_name {
    const char *group, *key, *fallback;
} dnk_genai_name;

enum { DNK_GENAI_CACHE_NAMES = 4 };
extern const dnk_genai_name dnk_genai_roles[DNK_ROLE_COUNT];         /* With no key for a role that GenAI lacks. */
extern const dnk_genai_name dnk_genai_caches[DNK_GENAI_CACHE_NAMES]; /* Keys and values in, then out. */

/* Sets a stage's `on_npu` and provider options from its own session options, which may be NULL, and the decoder's.
 * Adds a line to `notes` for what it leaves out. */
dnk_status dnk_genai_read_providers(const json_t *decoder_session, const json_t *stage_session, bool inherits,
                                    dnk_pipeline *pipeline, dnk_stage *stage, dnk_buffer *notes, dnk_error *err);

/* Adds what only the graphs know: which stages are compiled, which roles are taken, and the scale of the logits. */
dnk_status dnk_genai_survey_graphs(const char *folder, dnk_pipeline *pipeline, dnk_buffer *notes, dnk_error *err);

/* The identity, the rotation and the layers' spans. Reading leaves them 0 if the folder has no such file. */
dnk_status dnk_genai_read_origin(const char *folder, dnk_pipeline *pipeline, dnk_error *err);
dnk_status dnk_genai_write_origin(const dnk_pipeline *pipeline, const char *folder, dnk_error *err);

#endif
