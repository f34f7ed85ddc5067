/* export_split MODEL FOLDER STAGE_BYTES [CALIBRATION_TEXT [LAYOUT [compile]]]: exports with a window of 8 and a
 * context of 32, and with a low limit on each graph's weights. They are F32, or q8 under the uint16 activations that a
 * text, unless it is empty, asks for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/tooling.h"

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    const char *text = argc > 4 && argv[4][0] ? argv[4] : NULL;
    const dnk_model_options options = {.struct_size = sizeof options, .weights = text ? "q8" : "f32"};
    const dnk_tool_exporting exporting = {.compile = argc > 6,
                                          .window = 8,
                                          .contexts = (const size_t[]){32},
                                          .context_count = 1,
                                          .activations = text ? "uint16" : NULL,
                                          .layout = argc > 5 ? argv[5] : NULL,
                                          .calibration = text,
                                          .calibration_size = text ? strlen(text) : 0,
                                          .stage_bytes = strtoull(argv[3], NULL, 10)};
    dnk_error err;
    json_t *report = NULL;
    const dnk_status status = dnk_tool_export(argv[1], &options, &exporting, argv[2], &report, &err);
    if (status != DNK_OK) fprintf(stderr, "%s\n", err.message);
    json_decref(report);
    return status != DNK_OK;
}
