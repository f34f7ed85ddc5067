/* From a MODEL operand and the flags that go with it to an open model: downloads, the cache, progress and notes. */
#ifndef DNK_CLI_MODEL_H
#define DNK_CLI_MODEL_H

#include "cli/model_flags.h"
#include "hub/hub.h"

/* A model, with one sequence as long as its context. */
typedef struct dnk_cli_model {
    dnk_model *handle;
    dnk_sequence *sequence;
    dnk_model_info info;
    bool shifts;
    double load_seconds; /* Packing counts; downloading does not. */
} dnk_cli_model;

/* On failure there is nothing to close. */
dnk_status dnk_cli_model_open(const dnk_cli_model_settings *settings, dnk_cli_model *out, dnk_error *err);
void dnk_cli_model_close(dnk_cli_model *model);

/* Replaces the sequence with an empty one whose shifts keep `keep` tokens. */
dnk_status dnk_cli_model_keep(dnk_cli_model *model, size_t keep, dnk_error *err);

/* Fails if `count` tokens are too many for a sequence that does not shift. `what` names them. */
dnk_status dnk_cli_model_check_room(const dnk_cli_model *model, const char *what, size_t count, dnk_error *err);

/* How many tokens to score in one call, so that their logits take little memory. */
size_t dnk_cli_model_score_rows(const dnk_cli_model *model);

dnk_status dnk_cli_model_convert(const dnk_cli_model_settings *settings, const char *output, dnk_error *err);
dnk_status dnk_cli_model_verify(const dnk_cli_model_settings *settings, dnk_verification *result, dnk_error *err);

/* The local path of `source`, which is downloaded if it names nothing here and has the form of a Hugging Face id.
 * Release *out_path with free. */
dnk_status dnk_cli_model_locate(const char *source, dnk_hub_files files, char **out_path, dnk_error *err);

/* The folder of packed models, which may not exist yet. Release *out_path with free. */
dnk_status dnk_cli_model_cache_folder(char **out_path, dnk_error *err);

#endif
