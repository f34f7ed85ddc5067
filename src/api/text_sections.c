#include "api/text_sections.h"

#include "chat/settings.h"
#include "formats/dnk_file.h"
#include "formats/pipeline.h"
#include "tokenizer/vocabulary.h"

const char *const dnk_text_files[] = {"tokenizer.json",
                                      "tokenizer.model",
                                      "vocab.json",
                                      "merges.txt",
                                      "added_tokens.json",
                                      "tokenizer_config.json",
                                      "special_tokens_map.json",
                                      "chat_template.jinja",
                                      "chat_template.json",
                                      "additional_chat_templates/tool_use.jinja",
                                      "config.json",
                                      "generation_config.json",
                                      "genai_config.json",
                                      NULL};

const char *dnk_text_folder(const dnk_source *source) {
    return source->range || source->kind->packed || source->kind->holds_text ? NULL : source->path.text;
}

void dnk_text_sections_free(dnk_text_sections *sections) {
    dnk_buffer_free(&sections->vocabulary);
    dnk_buffer_free(&sections->chat);
}

/* ---- From a folder ---- */

uint64_t dnk_text_reading_bytes(const char *folder) {
    enum { PARSED_PER_BYTE = 20 };
    dnk_path path;
    dnk_file_info info;
    const bool found = dnk_path_join(folder, "tokenizer.json", &path, NULL) == DNK_OK &&
                       dnk_file_stat(path.text, &info, NULL) == DNK_OK;
    return found ? PARSED_PER_BYTE * info.size : 0;
}

static dnk_status copy_section(const dnk_container *container, const char *name, dnk_buffer *out, dnk_error *err) {
    dnk_bytes section;
    DNK_TRY(dnk_container_section(container, name, &section, err));
    return dnk_buffer_append(out, section.data, section.size) ? DNK_OK : dnk_fail_memory(err);
}

static dnk_status copy_sections(const char *path, dnk_text_sections *out, dnk_error *err) {
    dnk_bytes file;
    DNK_TRY(dnk_file_map(path, UINT64_MAX, &file, err));
    dnk_container container = {0};
    dnk_status status = dnk_container_open(file, &container, err);
    if (status == DNK_OK) status = copy_section(&container, DNK_SECTION_VOCABULARY, &out->vocabulary, err);
    if (status == DNK_OK) status = copy_section(&container, DNK_SECTION_CHAT, &out->chat, err);
    dnk_container_close(&container);
    dnk_file_unmap(file);
    return dnk_annotate(err, status, "%s", path);
}

static dnk_status compile_files(const char *folder, dnk_text_sections *out, dnk_error *err) {
    json_t *implied = json_object();
    dnk_status status = implied ? dnk_vocabulary_compile(folder, &out->vocabulary, implied, err) : dnk_fail_memory(err);
    if (status == DNK_OK) status = dnk_chat_settings_pack(folder, implied, &out->chat, err);
    json_decref(implied);
    return status;
}

static bool find_packed(const char *folder, dnk_path *out) {
    dnk_file_info info;
    return dnk_path_join(folder, DNK_TEXT_PACKED, out, NULL) == DNK_OK &&
           dnk_file_stat(out->text, &info, NULL) == DNK_OK;
}

dnk_status dnk_text_pack_pipeline(const char *folder, dnk_text_sections *out, dnk_error *err) {
    *out = (dnk_text_sections){0};
    dnk_path packed;
    return find_packed(folder, &packed) ? copy_sections(packed.text, out, err) : compile_files(folder, out, err);
}

dnk_status dnk_text_pack(const char *folder, dnk_text_sections *out, dnk_error *err) {
    *out = (dnk_text_sections){0};
    dnk_path packed;
    bool is_pipeline = false;
    if (find_packed(folder, &packed)) DNK_TRY(dnk_pipeline_claims(folder, &is_pipeline, err));
    return is_pipeline ? copy_sections(packed.text, out, err) : compile_files(folder, out, err);
}

/* ---- From a source ---- */

static dnk_status pack_gguf(const dnk_gguf *file, dnk_text_sections *out, dnk_error *err) {
    json_t *implied = json_object();
    dnk_status status =
        implied ? dnk_vocabulary_compile_gguf(file, &out->vocabulary, implied, err) : dnk_fail_memory(err);
    if (status == DNK_OK) status = dnk_chat_settings_pack(NULL, implied, &out->chat, err);
    json_decref(implied);
    return status;
}

dnk_status dnk_text_pack_source(const dnk_source *source, dnk_text_sections *out, dnk_error *err) {
    const char *folder = dnk_text_folder(source);
    if (folder) return dnk_text_pack(folder, out, err);
    *out = (dnk_text_sections){0};
    if (!source->kind->holds_text) return dnk_fail(err, DNK_NOT_FOUND, "the model has no tokenizer");
    dnk_bytes bytes;
    DNK_TRY(dnk_source_map(source, 0, &bytes, err));
    dnk_gguf file;
    dnk_status status = dnk_gguf_open(bytes, &file, err);
    if (status == DNK_OK) status = pack_gguf(&file, out, err);
    dnk_gguf_close(&file);
    dnk_file_unmap(bytes);
    return dnk_annotate(err, status, "%s", source->path.text);
}
