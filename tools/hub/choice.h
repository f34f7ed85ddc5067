/* Picks one model among the GGUF or ONNX files of a repository, by the tag in its name. */
#ifndef DUNNOCK_TOOLS_HUB_CHOICE_H
#define DUNNOCK_TOOLS_HUB_CHOICE_H

#include "names.h"
#include "report.h"

#include <jansson.h>

typedef struct dnk_hub_choice {
    char name[DNK_HUB_MAX_NAME + 1]; /* Of the file, or of its first part. */
    size_t stem;                     /* Bytes of the name before ".gguf", "-00001-of-00003.gguf" or ".onnx". */
    unsigned parts;                  /* 0 unless it is split. */
    bool is_onnx;
} dnk_hub_choice;

/* Whether the listing has anything to choose from. */
bool dnk_hub_has_choices(const json_t *listing);

/* An empty `tag` asks for the default. `holder` is what messages say the listing is of: "repository" or "cache". */
dnk_status dnk_hub_choose(const json_t *listing, const char *tag, const char *holder, dnk_hub_choice *out,
                          dnk_error *err);

/* The tags on offer, with commas between them, cut to fit. */
void dnk_hub_list_tags(const json_t *listing, char *out, size_t capacity);

/* The name of part number `index`, counted from 0, of a split file. */
void dnk_hub_choice_part(const dnk_hub_choice *choice, unsigned index, char out[DNK_HUB_MAX_NAME + 1]);

#endif
