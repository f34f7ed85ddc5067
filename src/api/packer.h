/* From a model's source files to its packed form, in a file or in memory. */
#ifndef DNK_API_PACKER_H
#define DNK_API_PACKER_H

#include "api/model_settings.h"
#include "api/tokenizer.h"
#include "export/dnk.h"
#include "import/import.h"

typedef struct dnk_packer {
    const dnk_model_settings *settings;
    dnk_source source;
    dnk_buffer versions; /* uint64_t: the dnk_file_info.version of each file that matters, or 0 if it is absent. */
    dnk_imported imported;
    dnk_text_sections text;
    uint64_t text_reading; /* See dnk_text_reading_bytes. 0 until the text has been read. */
    bool repack;           /* Set by the import: the weights cannot be used as they lie. */
} dnk_packer;

/* Finds the files of a model that is no pipeline. Free the packer after a failure too. */
dnk_status dnk_packer_init(dnk_packer *packer, const char *path, const dnk_model_settings *settings, dnk_error *err);
void dnk_packer_free(dnk_packer *packer);

/* Lets go of all that the import made. It can be repeated. */
void dnk_packer_forget(dnk_packer *packer);

/* Reads the graph and the tokenizer, and chooses each matrix's format. Does nothing the second time. */
dnk_status dnk_packer_import(dnk_packer *packer, dnk_error *err);

/* That last step alone, for a graph that is in `imported` already. */
dnk_status dnk_packer_choose_formats(dnk_packer *packer, dnk_error *err);

/* The tokenizer alone, for a source that is not packed. One that cannot be read does not stop the model: the reason is
 * kept in `imported.text` for whoever asks for it. */
dnk_status dnk_packer_read_text(dnk_packer *packer, dnk_error *err);

/* For whatever reads the imported weights. It has no `extras`. */
dnk_export_options dnk_packer_export_options(const dnk_packer *packer);

/* Both follow the import. The file appears whole or not at all. */
dnk_status dnk_packer_write_file(const dnk_packer *packer, const char *path, dnk_error *err);
dnk_status dnk_packer_write_memory(const dnk_packer *packer, dnk_imported *out, dnk_error *err);

#endif
