/* The jobs of the program, the downloader and the server. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "faults/inject.h"
#include "faults/jobs.h"
#include "hub/hub.h"
#include "server/server.h"
#include "support/check.h"

enum { MAX_WORDS = 32, TEXT_BYTES = 1 << 18 };

static char text[TEXT_BYTES];

static void read_all(int descriptor) {
    size_t size = 0;
    for (ssize_t more = 0; (more = read(descriptor, text + size, sizeof text - 1 - size)) > 0;) size += (size_t)more;
    text[size] = '\0';
    close(descriptor);
}

/* Leaves out the values that differ from run to run. */
static void note_steady_part(job_state *s) {
    static const char *const keys[] = {"\"id\":", "\"created\":",         "_second\":", "_s\":",          "_seconds\":",
                                       "_ms\":",  "\"available_bytes\":", "Date:",      "Content-Length:"};
    for (const char *at = text; *at; at += *at != '\0') {
        for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
            if (strncmp(at, keys[i], strlen(keys[i])) == 0) at += strcspn(at, strchr(keys[i], '"') ? ",}" : "\n");
        }
        job_note(s, at, 1);
    }
}

static dnk_status judge_refusal(job_state *s, bool blames_memory) {
    snprintf(s->error.message, sizeof s->error.message, "%.500s", text);
    return blames_memory ? DNK_OUT_OF_MEMORY : DNK_INVALID_ARGUMENT;
}

/* ---- The program ---- */

int program_main(int argc, char **argv);

/* Returns the descriptor that it was. */
static int divert(int descriptor) {
    const int saved = dup(descriptor);
    const int file = memfd_create("output", 0);
    require(saved >= 0 && file >= 0 && dup2(file, descriptor) >= 0);
    close(file);
    return saved;
}

/* `text` gets what was written. */
static void restore(int descriptor, int saved) {
    lseek(descriptor, 0, SEEK_SET);
    read_all(descriptor);
    require(dup2(saved, descriptor) >= 0);
    close(saved);
}

/* The words are a command and its flags, and OUTPUT among them stands for the job's. */
static dnk_status run_program(job_state *s) {
    char *words[MAX_WORDS] = {(char *)"dunnock", s->words[0], (char *)s->path};
    int count = 3;
    for (char *const *word = s->words + 1; *word; word++) {
        require(count + 1 < MAX_WORDS);
        words[count++] = strcmp(*word, "OUTPUT") == 0 ? s->output.text : *word;
    }
    const int output = divert(STDOUT_FILENO);
    const int notes = divert(STDERR_FILENO);
    const int status = program_main(count, words);
    inject_stop();
    fflush(stdout);
    restore(STDOUT_FILENO, output);
    note_steady_part(s);
    restore(STDERR_FILENO, notes);
    const bool blames_memory = strstr(text, "memory") || strstr(text, "cannot reserve");
    return status == 0 ? DNK_OK : judge_refusal(s, status == 1 && blames_memory);
}

/* ---- The downloader ---- */

static void note_name(const char *name, void *s) {
    job_note(s, name, strlen(name));
}

static dnk_status download(job_state *s) {
    char *path = NULL;
    require(setenv("HF_HUB_CACHE", s->output.text, 1) == 0);
    DNK_TRY(dnk_hub_fetch(s->path, NULL, &path, &s->error));
    inject_stop();
    note_name(path, s);
    dnk_folder_list(path, note_name, s, NULL);
    free(path);
    return DNK_OK;
}

/* ---- The server ---- */

static void ignore_note(const char *line) {
    (void)line;
}

/* HTTP 1.0 has no chunks, whose sizes would vary. `text` gets the response. */
static void post(const dnk_server *server, const char *route, const char *body) {
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtoul(strrchr(dnk_server_url(server), ':') + 1, NULL, 10)),
        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int connection = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(connection, (const struct sockaddr *)&address, sizeof address) == 0);
    const int size =
        snprintf(text, sizeof text, "POST %s HTTP/1.0\r\nContent-Length: %zu\r\n\r\n%s", route, strlen(body), body);
    send(connection, text, (size_t)size, MSG_NOSIGNAL);
    read_all(connection);
}

/* Without the memory for an error, the server can only hang up. */
static dnk_status judge_response(job_state *s) {
    const bool is_whole = strstr(text, "event-stream") ? strstr(text, "data: [DONE]") : strstr(text, " 200 OK");
    if (is_whole) {
        note_steady_part(s);
        return DNK_OK;
    }
    const bool hung_up = !strstr(text, "\"error\"");
    const bool blames_memory = strstr(text, "\"out_of_memory\"");
    if (hung_up) snprintf(text, sizeof text, "the server hung up");
    return judge_refusal(s, hung_up || blames_memory);
}

/* The words are a route and a body. */
static dnk_status serve(job_state *s) {
    const dnk_server_options options = {.host = "127.0.0.1", .model_name = "m", .slots = 1, .note = ignore_note};
    dnk_server *server = NULL;
    DNK_TRY(dnk_server_create(&options, &server, &s->error));
    dnk_model_info info = {.struct_size = sizeof info};
    dnk_status status = dnk_model_describe(s->model, &info, &s->error);
    if (status == DNK_OK) status = dnk_server_start(server, s->model, info.context, &s->error);
    if (status == DNK_OK) post(server, s->words[0], s->words[1]);
    dnk_server_destroy(server);
    return status == DNK_OK ? judge_response(s) : status;
}

const job jobs[] = {
    {.name = "program", .run = run_program, .replaces_output = true},
    {.name = "program-with-runtime", .run = run_program, .replaces_output = true, .spares_others = true},
    {.name = "download", .run = download, .fills_cache = true, .spares_others = true},
    {.name = "serve", .run = serve, .needs_model = true, .spares_others = true},
    {0},
};
