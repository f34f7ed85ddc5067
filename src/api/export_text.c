/* The tokenizer of an exported folder. */
#include "api/export.h"
#include "formats/dnk_file.h"
#include "formats/json.h"
#include "formats/pipeline_genai.h"

#define GENERATION_CONFIG "generation_config.json"

static dnk_status copy_file(const char *from, const char *to, const char *name, dnk_error *err) {
    dnk_path path;
    dnk_path parent;
    dnk_bytes file;
    DNK_TRY(dnk_path_join(from, name, &path, err));
    dnk_status status = dnk_file_map(path.text, UINT64_MAX, &file, err);
    if (status != DNK_OK) return status == DNK_NOT_FOUND ? DNK_OK : status;
    status = dnk_path_join(to, name, &path, err);
    if (status == DNK_OK) status = dnk_path_folder(path.text, &parent, err);
    if (status == DNK_OK) status = dnk_folder_create(parent.text, err);
    if (status == DNK_OK) status = dnk_file_save(path.text, file, err);
    dnk_file_unmap(file);
    return status;
}

/* A source's genai_config.json describes its own graph, so only its end-of-turn ids carry over. */
static dnk_status carry_end_ids(const char *folder, const dnk_tokenizer *tokenizer, dnk_error *err) {
    dnk_path path;
    json_t *config = NULL;
    DNK_TRY(dnk_path_join(folder, GENERATION_CONFIG, &path, err));
    const dnk_status loaded = dnk_json_load(folder, GENERATION_CONFIG, DNK_JSON_CONFIG_BYTES, 0, &config, err);
    if (loaded != DNK_OK && loaded != DNK_NOT_FOUND) return loaded;
    if (!config) config = json_object();
    size_t count = 0;
    const int32_t *ids = dnk_text_end_ids(tokenizer, &count);
    json_t *list = json_array();
    bool fits = json_object_set_new(config, "eos_token_id", list) == 0;
    for (size_t i = 0; i < count && fits; i++) fits = json_array_append_new(list, json_integer(ids[i])) == 0;
    dnk_buffer text = {0};
    const dnk_status status = fits && dnk_json_write(config, &text)
                                  ? dnk_file_save(path.text, dnk_buffer_bytes(&text), err)
                                  : dnk_fail_memory(err);
    dnk_buffer_free(&text);
    json_decref(config);
    return status;
}

static dnk_status copy_files(const char *from, const char *to, const dnk_tokenizer *tokenizer, dnk_error *err) {
    for (const char *const *name = dnk_text_files; *name; name++) {
        if (strcmp(*name, DNK_PIPELINE_GENAI_CONFIG) != 0) DNK_TRY(copy_file(from, to, *name, err));
    }
    dnk_path path;
    dnk_file_info info;
    DNK_TRY(dnk_path_join(from, DNK_PIPELINE_GENAI_CONFIG, &path, err));
    return tokenizer && dnk_file_stat(path.text, &info, NULL) == DNK_OK ? carry_end_ids(to, tokenizer, err) : DNK_OK;
}

static dnk_status save_sections(const dnk_stored_text *text, const char *folder, dnk_error *err) {
    const dnk_section sections[] = {{DNK_SECTION_VOCABULARY, text->vocabulary.size, text->vocabulary.data},
                                    {DNK_SECTION_CHAT, text->chat.size, text->chat.data}};
    dnk_path path;
    dnk_sink sink = {0};
    DNK_TRY(dnk_path_join(folder, DNK_TEXT_PACKED, &path, err));
    DNK_TRY(dnk_file_writer_create(path.text, &sink.file, err));
    dnk_status status = dnk_container_write(sections, 2, NULL, NULL, &sink, err);
    if (status == DNK_OK) status = dnk_file_writer_commit(sink.file, err);
    dnk_file_writer_destroy(sink.file);
    return status;
}

dnk_status dnk_export_text(dnk_export_job *job, dnk_tokenizer **out, dnk_error *err) {
    dnk_packer *packer = &job->packer;
    dnk_stored_text *text = &packer->imported.text;
    const bool packed = packer->source.kind->packed;
    *out = NULL;
    if (!packed) DNK_TRY(dnk_packer_read_text(packer, err));
    if (text->status == DNK_OK) text->status = dnk_text_open(text->vocabulary, text->chat, out, &text->error);
    if (text->status == DNK_OUT_OF_MEMORY) return dnk_fail_memory(err);
    if (text->status != DNK_OK) {
        dnk_buffer_printf(&packer->imported.notes, "the export takes only token ids: %s\n", text->error.message);
    }
    const char *folder = dnk_text_folder(&packer->source);
    if (folder) return copy_files(folder, job->folder, *out, err);
    return *out ? save_sections(text, job->folder, err) : DNK_OK;
}
