/* seeded_model FOLDER OUTPUT.dnk: writes the model that the folder's config.json describes, with seeded 4-bit weights
 * and the folder's tokenizer, if it has one. The architecture's builder, the passes and the packer are the library's.
 */
#include <stdio.h>

#include "api/packer.h"
#include "architectures/architecture.h"
#include "passes/passes.h"
#include "seeded_model/weights.h"
#include "support/measure.h"

static void build(const char *folder, dnk_imported *imported) {
    json_t *config = NULL;
    dnk_transformer model;
    dnk_checkpoint checkpoint = {0};
    CHECK(dnk_graph_create(&imported->graph, &bench_error));
    CHECK(dnk_json_load(folder, "config.json", DNK_JSON_CONFIG_BYTES, 0, &config, &bench_error));
    CHECK(dnk_architecture_configure((dnk_config){.json = config, .graph = imported->graph}, &model, &bench_error));
    add_seeded_weights(&model, &imported->graph->arena, &checkpoint);
    CHECK(dnk_transformer_build(&model, &checkpoint, imported->graph, &imported->notes, &bench_error));
    CHECK(dnk_pass_optimize(imported->graph, &bench_error));
    dnk_checkpoint_free(&checkpoint);
    json_decref(config);
}

/* An offset that wrapped at 32 bits would give other weights, which no logit of such a model would show. */
static void check_last_weights(const dnk_value *made, const dnk_value *stored) {
    enum { COUNT = 64 };
    float expected[COUNT], actual[COUNT];
    const dnk_matrix *matrix = made->matrix;
    dnk_matrix_read(matrix, matrix->channels - 1, matrix->depth - COUNT, COUNT, expected);
    dnk_matrix_read(stored->matrix, matrix->channels - 1, matrix->depth - COUNT, COUNT, actual);
    for (size_t i = 0; i < COUNT; i++) {
        if (actual[i] != expected[i]) {
            CHECK(dnk_fail(&bench_error, DNK_INVALID_MODEL, "'%s' reads back wrong", made->name));
        }
    }
}

static void check_file(const dnk_graph *graph, const char *path) {
    dnk_imported stored = {0};
    CHECK(dnk_import_dnk(path, &stored, &bench_error));
    const dnk_node *twin = stored.graph->first;
    for (const dnk_node *node = graph->first; node; node = node->next, twin = twin->next) {
        for (size_t i = 0; i < node->input_count; i++) {
            if (node->inputs[i] && node->inputs[i]->matrix) check_last_weights(node->inputs[i], twin->inputs[i]);
        }
    }
    dnk_imported_free(&stored);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: seeded_model FOLDER OUTPUT.dnk\n");
        return 2;
    }
    dnk_model_settings settings;
    CHECK(dnk_model_settings_read(NULL, &settings, &bench_error));
    dnk_packer packer = {.settings = &settings, .source.kind = &dnk_source_safetensors};
    CHECK(dnk_path_join(argv[1], "", &packer.source.path, &bench_error));
    build(argv[1], &packer.imported);
    CHECK(dnk_packer_choose_formats(&packer, &bench_error));
    CHECK(dnk_packer_read_text(&packer, &bench_error));
    CHECK(dnk_packer_write_file(&packer, argv[2], &bench_error));
    check_file(packer.imported.graph, argv[2]);
    dnk_packer_free(&packer);
    return 0;
}
