/* From a MODEL operand and the flags that go with it to an open model: downloads, the cache, progress and notes. */
#ifndef DNK_CLI_MODEL_H
#define DNK_CLI_MODEL_H

#include "cli/flags.h"
#include "hub/hub.h"

enum { DNK_CLI_MAX_CONTEXT = 1 << 24 };

typedef struct dnk_cli_model_settings {
    const char *source;
    dnk_model_options options; /* Only what flags set. */
    bool no_cache;
    bool shift;
} dnk_cli_model_settings;

/* Groups of flags that fill a dnk_cli_model_settings: the MODEL operand, and how to load it. */
extern const dnk_cli_flag dnk_cli_model_operand[];
extern const dnk_cli_flag dnk_cli_model_flags[];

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

/* Refuses --calibration, which may be NULL, with weights that it does not make. */
dnk_status dnk_cli_model_check_calibration(const dnk_cli_model_settings *settings, const char *calibration,
                                           dnk_error *err);

#endif
