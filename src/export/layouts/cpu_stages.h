/* What the two layouts for ONNX Runtime GenAI share. GenAI feeds only ids, positions and a 0/1 mask, and reads only
 * float logits, so the work that our own host does becomes stages on the CPU. Each serves steps of either size:
 *
 *     position-processor   the biases, and the rows of the tables of positions
 *     embedding            the rows of the tables of tokens, from the one weights file
 *     quantizer            under uint16 activations: the codes of all those
 *     ...                  the window's stages, then the token's
 *     dequantizer          under uint16 activations: the logits as floats */
#ifndef DNK_EXPORT_LAYOUTS_CPU_STAGES_H
#define DNK_EXPORT_LAYOUTS_CPU_STAGES_H

#include "export/windows/builder.h"

#define DNK_ANY_STEP DNK_ONNX_OPEN_DIM /* S, in such a stage. Reshape reads it as -1. */

/* The parts of a dnk_window_layout. */
dnk_status dnk_cpu_stages_check(const dnk_windows *windows, dnk_error *err);
dnk_status dnk_cpu_stages_lead(dnk_windows *windows, dnk_step_shape step, dnk_error *err);
const dnk_edge *dnk_cpu_stages_lookup(dnk_builder *builder, size_t index);
const dnk_edge *dnk_cpu_stages_bias(dnk_builder *builder, size_t index);
void dnk_cpu_stages_logits(dnk_builder *builder, const dnk_edge *logits);
dnk_status dnk_cpu_stages_finish(dnk_windows *windows, dnk_error *err);

/* Records a layer's keys or values in the pipeline, and gives the past, which is otherwise like `fresh`. */
const dnk_edge *dnk_cpu_stages_past(dnk_builder *builder, size_t slot, bool values, const char *input,
                                    const char *output, const dnk_edge *fresh, dnk_shape shape);

/* T for a layer with this span. Every cache has the whole context, and a local layer attends to its last rows. */
size_t dnk_cpu_stages_reach(const dnk_builder *builder, size_t span);

/* From I32 [1,S] to those rows of a stored matrix, as F32 [1,S,depth], in a plain canvas. */
const dnk_edge *dnk_layout_table_rows(dnk_builder *builder, const dnk_stored *stored, const dnk_edge *indices);

#endif
