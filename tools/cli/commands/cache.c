/* dunnock cache: shows or removes the packed models and compiled programs. */
#include <dirent.h>
#include <fts.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "api/tooling.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/model.h"

/* NAME-FORMAT-HASH.dnk, the folder NAME-FORMAT-HASH.npu, KIND-HASH.opencl, or the draft of one that a kill left behind.
 * Any other file there is the user's. */
static const char our_names[] =
    "(-[a-z0-9]+-[0-9a-f]{16,}\\.(dnk|npu)|^[a-z]+-[0-9a-f]{16}\\.opencl)(\\.[0-9]+-[0-9]+\\.tmp)?$";

typedef struct cache_settings {
    const char *action;
    bool json;
} cache_settings;

static const dnk_cli_flag flags[] = {
    {.name = "ACTION",
     .offset = offsetof(cache_settings, action),
     .required = true,
     .choices = "list|clear",
     .help = "Show the files, or remove them"},
    DNK_CLI_JSON_FLAG(cache_settings),
    {0},
};

typedef struct survey {
    const char *folder;
    bool removes;
    bool prints;
    json_t *files;
    json_int_t bytes;
} survey;

/* Adds up the files under `path`, and removes them if asked. Follows no link. */
static dnk_status walk(char *path, bool removes, json_int_t *bytes, dnk_error *err) {
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!tree) return dnk_cli_fail_errno(err, "list", path);
    dnk_status status = DNK_OK;
    for (const FTSENT *entry = fts_read(tree); entry && status == DNK_OK; entry = fts_read(tree)) {
        if (entry->fts_info == FTS_F) *bytes += entry->fts_statp->st_size;
        if (removes && entry->fts_info != FTS_D && remove(entry->fts_path) != 0 && errno != ENOENT) {
            status = dnk_cli_fail_errno(err, "remove", entry->fts_path);
        }
    }
    fts_close(tree);
    return status;
}

static dnk_status visit_file(survey *state, const char *name, char *path, dnk_error *err) {
    struct stat file;
    const bool names_folder = strstr(name, ".npu") != NULL;
    if (lstat(path, &file) != 0 || !(S_ISREG(file.st_mode) || (names_folder && S_ISDIR(file.st_mode)))) return DNK_OK;
    json_int_t bytes = 0;
    DNK_CLI_TRY(walk(path, state->removes, &bytes, err));
    state->bytes += bytes;
    /* A name that is not UTF-8 has no JSON string, and is given as null. */
    json_t *entry =
        json_pack("{ss? sI}", "name", dnk_tool_json_can_hold(name, strlen(name)) ? name : NULL, "bytes", bytes);
    if (json_array_append_new(state->files, entry) != 0) return dnk_cli_fail_memory(err);
    return state->prints ? dnk_cli_print(err, "%9.1f MB  %s\n", (double)bytes / 1e6, name) : DNK_OK;
}

static dnk_status visit_name(survey *state, const char *name, dnk_error *err) {
    char *path = NULL;
    if (asprintf(&path, "%s/%s", state->folder, name) < 0) return dnk_cli_fail_memory(err);
    const dnk_status status = visit_file(state, name, path, err);
    free(path);
    return status;
}

static dnk_status visit_folder(survey *state, const regex_t *ours, dnk_error *err) {
    struct dirent **entries = NULL;
    const int count = scandir(state->folder, &entries, NULL, alphasort);
    if (count < 0) return errno == ENOENT ? DNK_OK : dnk_cli_fail_errno(err, "list", state->folder);
    dnk_status status = DNK_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == DNK_OK && regexec(ours, name, 0, NULL, 0) == 0) status = visit_name(state, name, err);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static dnk_status survey_folder(survey *state, bool json, dnk_error *err) {
    regex_t ours;
    if (!state->files || regcomp(&ours, our_names, REG_EXTENDED | REG_NOSUB) != 0) return dnk_cli_fail_memory(err);
    const dnk_status status = visit_folder(state, &ours, err);
    regfree(&ours);
    if (status != DNK_OK) return status;
    if (json) {
        return dnk_cli_print_json(err, "{ss sO sI}", "folder", state->folder, "files", state->files, "bytes",
                                  state->bytes);
    }
    const size_t count = json_array_size(state->files);
    dnk_cli_note("%zu file%s, %.1f MB, %s %s", count, count == 1 ? "" : "s", (double)state->bytes / 1e6,
                 state->removes ? "removed from" : "in", state->folder);
    return DNK_OK;
}

static dnk_status run(const void *data, dnk_error *err) {
    const cache_settings *settings = data;
    char *folder = NULL;
    DNK_CLI_TRY(dnk_cli_model_cache_folder(&folder, err));
    const bool removes = strcmp(settings->action, "clear") == 0;
    survey state = {.folder = folder, .removes = removes, .prints = !removes && !settings->json, .files = json_array()};
    const dnk_status status = survey_folder(&state, settings->json, err);
    json_decref(state.files);
    free(folder);
    return status;
}

const dnk_cli_command dnk_cli_command_cache = {
    .name = "cache",
    .summary = "List or remove the packed models and compiled programs",
    .details = "They are in $XDG_CACHE_HOME/dunnock, and are made again when needed. Downloads are in the\n"
               "Hugging Face cache, which this leaves alone.\n",
    .flags = flags,
    .settings_size = sizeof(cache_settings),
    .run = run,
};
