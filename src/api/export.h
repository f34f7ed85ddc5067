/* The parts of dnk_tool_export. Each writes into a folder that is not yet in its place. */
#ifndef DNK_API_EXPORT_H
#define DNK_API_EXPORT_H

#include "api/packer.h"
#include "api/tooling.h"

typedef struct dnk_export_job {
    const dnk_tool_exporting *exporting;
    dnk_packer packer; /* Has the settings, and has found the source. Its imported.notes go to the user. */
    const char *folder;
    json_t *report; /* An object, to which each part adds its keys. */
} dnk_export_job;

/* Imports a language model, and writes its graphs, weights, manifest and tokenizer. */
dnk_status dnk_export_decoder(dnk_export_job *job, dnk_error *err);

#endif
