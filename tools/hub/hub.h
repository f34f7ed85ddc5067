/* Downloads models from the Hugging Face Hub into the cache that huggingface_hub uses. See docs/downloads.md. */
#ifndef DUNNOCK_TOOLS_HUB_H
#define DUNNOCK_TOOLS_HUB_H

#include <dunnock/dunnock.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

typedef enum dnk_hub_files {
    DNK_HUB_MODEL,    /* Configuration, weights, and whichever tokenizer files the model has. */
    DNK_HUB_TOKENIZER /* The tokenizer and the chat template, with no weights unless one file holds both. */
} dnk_hub_files;

typedef struct dnk_hub_options {
    dnk_hub_files files;
    FILE *progress;            /* Gets a bar if it is a terminal, else a line per file. NULL: silence. */
    const atomic_bool *cancel; /* Set it, even from a signal handler, for DNK_CANCELLED. May be NULL. */
} dnk_hub_options;

/* Whether `text` has the form `org/name`, with perhaps `@revision` and `:tag` in either order. A relative path can
 * have that form too, so look for a local file first. */
bool dnk_hub_is_id(const char *text);

/* Gives the folder that holds the files of `id`, or its GGUF or ONNX file, and downloads what the cache lacks. If it
 * lacks nothing, the network is not used. A cancelled or failed download resumes in the next call. Release *out_path
 * with free(). */
dnk_status dnk_hub_fetch(const char *id, const dnk_hub_options *options, char **out_path, dnk_error *err);

#endif
