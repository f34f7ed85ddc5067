/* dunnock serve: the OpenAI API, until a signal ends it. */
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/slot_memory.h"
#include "server/server.h"

#define KEY_VARIABLE "DUNNOCK_API_KEY"

typedef struct serve_settings {
    dnk_cli_model_settings model;
    dnk_server_options server; /* Only what flags set. */
    dnk_cli_list hosts;
    dnk_cli_list origins;
    bool json;
} serve_settings;

static dnk_status check_host(const char *name, dnk_error *err) {
    if (!strpbrk(name, ":/*")) return DNK_OK;
    return dnk_cli_fail_call(err, "--allow-host takes one name with no scheme or port, not '%s'", name);
}

static dnk_status check_origin(const char *origin, dnk_error *err) {
    const char *mark = strstr(origin, "://");
    if (mark && mark[3] && !strpbrk(mark + 3, "/*")) return DNK_OK;
    return dnk_cli_fail_call(err, "--allow-origin takes one origin, such as http://localhost:3000, not '%s'", origin);
}

#define FIELD(name) offsetof(serve_settings, name)

static const dnk_cli_flag flags[] = {
    {.group = dnk_cli_model_operand, .offset = FIELD(model)},
    {.name = "--port",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(server.port),
     .value = "N",
     .max = UINT16_MAX,
     .fallback = "8080",
     .help = "0 picks a free one"},
    {.name = "--host",
     .offset = FIELD(server.host),
     .value = "ADDRESS",
     .fallback = "127.0.0.1",
     .help = "Where to listen; 0.0.0.0 is every network"},
    {.name = "--api-key",
     .offset = FIELD(server.api_key),
     .value = "KEY",
     .help = "Ask clients for this key (default: $" KEY_VARIABLE ", or none)"},
    {.name = "--parallel",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(server.slots),
     .value = "N",
     .min = 1,
     .max = 256,
     .fallback = "4",
     .help = "Requests that run at once, each with a cache of its own"},
    {.name = "--queue",
     .type = DNK_CLI_COUNT,
     .offset = FIELD(server.queue),
     .value = "N",
     .max = 4096,
     .fallback = "128",
     .help = "Requests that may wait; more get 429"},
    {.name = "--allow-host",
     .type = DNK_CLI_LIST,
     .max = 64,
     .offset = FIELD(hosts),
     .value = "NAME",
     .check = check_host,
     .help = "A name by which clients or a proxy reach the server; may repeat"},
    {.name = "--allow-origin",
     .type = DNK_CLI_LIST,
     .max = 64,
     .offset = FIELD(origins),
     .value = "ORIGIN",
     .check = check_origin,
     .help = "Let the web pages of this origin call the API; may repeat"},
    DNK_CLI_JSON_FLAG(serve_settings),
    {.group = dnk_cli_model_flags, .offset = FIELD(model)},
    {0},
};

static const char *api_key(const serve_settings *settings) {
    return settings->server.api_key ? settings->server.api_key : getenv(KEY_VARIABLE);
}

/* An empty variable is more likely a slip than a wish for no key. */
static dnk_status check(const void *data, dnk_error *err) {
    const serve_settings *settings = data;
    const char *key = api_key(settings);
    if (!key) return DNK_OK;
    const char *end = key;
    while (*end > ' ' && *end <= '~') end++;
    if (end > key && !*end) return DNK_OK;
    return dnk_cli_fail_call(err, "%s must be one word of printable ASCII",
                             settings->server.api_key ? "--api-key" : KEY_VARIABLE);
}

/* A Hugging Face id as it is; of a path, only the last part. Release it with free. */
static char *name_model(const char *source) {
    char *path = realpath(source, NULL);
    if (!path) return strdup(source);
    size_t end = strlen(source);
    while (end > 1 && source[end - 1] == '/') end--;
    size_t start = end;
    while (start > 0 && source[start - 1] != '/') start--;
    const bool only_dots = strspn(source + start, ".") == end - start;
    char *name = only_dots ? strdup(strrchr(path, '/') + 1) : strndup(source + start, end - start);
    free(path);
    return name;
}

static void note(const char *line) {
    dnk_cli_note("note: %s", line);
}

static sem_t interrupted; /* A handler can reach nothing else, and may run on any thread. */

static void on_signal(int number) {
    (void)number;
    sem_post(&interrupted);
}

/* A second signal ends the process at once. The reader of our output may leave, and the server goes on. */
static dnk_status serve_until_signal(const dnk_server *server, const char *name, bool json, dnk_error *err) {
    sem_init(&interrupted, 0, 0);
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    const char *url = dnk_server_url(server);
    const dnk_status status = json ? dnk_cli_print_json(err, "{ss ss}", "model", name, "url", url)
                                   : dnk_cli_print(err, "Serving %s at %s\n", name, url);
    if (status != DNK_OK && status != DNK_CANCELLED) return status;
    while (sem_wait(&interrupted) != 0) continue;
    return status;
}

static dnk_status run(const void *data, dnk_error *err) {
    const serve_settings *settings = data;
    char *name = name_model(settings->model.source);
    if (!name) return dnk_cli_fail_memory(err);
    dnk_server_options options = settings->server;
    options.model_name = name;
    options.api_key = api_key(settings);
    options.hosts = (dnk_server_names){settings->hosts.items, settings->hosts.count};
    options.origins = (dnk_server_names){settings->origins.items, settings->origins.count};
    options.shift = settings->model.shift;
    options.note = note;

    dnk_server *server = NULL;
    dnk_cli_model model = {0};
    uint32_t context = 0;
    dnk_status status = dnk_server_create(&options, &server, err);
    if (status == DNK_OK) status = dnk_cli_model_open_for_slots(&settings->model, options.slots, &model, &context, err);
    if (status == DNK_OK) status = dnk_server_start(server, model.handle, context, err);
    if (status == DNK_OK) {
        dnk_cli_note("[%s | %s weights | %u slots of %u tokens]", model.info.device, model.info.weights, options.slots,
                     context);
        status = serve_until_signal(server, name, settings->json, err);
    }
    dnk_server_destroy(server);
    dnk_cli_model_close(&model);
    free(name);
    return status;
}

const dnk_cli_command dnk_cli_command_serve = {
    .name = "serve",
    .summary = "Serve the OpenAI API and a chat page",
    .details = "Prints its address once it is ready, and runs until SIGINT or SIGTERM.\n"
               "The API is under /v1, and the chat page at /.\n",
    .flags = flags,
    .settings_size = sizeof(serve_settings),
    .check = check,
    .run = run,
};
