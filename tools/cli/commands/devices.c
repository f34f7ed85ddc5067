/* dunnock devices: what can run here, and why the rest cannot. */
#include "cli/command.h"
#include "cli/console.h"

typedef struct devices_settings {
    bool json;
} devices_settings;

static const dnk_cli_flag flags[] = {
    DNK_CLI_JSON_FLAG(devices_settings),
    {0},
};

static dnk_status print_device(const dnk_device_info *device, dnk_error *err) {
    DNK_CLI_TRY(dnk_cli_print(err, "%-11s%s%s\n", device->kind,
                              device->available ? "" : "not available: ", device->description));
    return device->variants[0] ? dnk_cli_print(err, "%11svariants: %s\n", "", device->variants) : DNK_OK;
}

static dnk_status append_device(json_t *list, dnk_device_info *device, dnk_error *err) {
    json_t *variants = json_array();
    bool complete = true;
    char *rest = NULL;
    for (const char *name = strtok_r(device->variants, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        complete = complete && json_array_append_new(variants, json_string(name)) == 0;
    }
    json_t *entry = json_pack("{ss sb ss so}", "kind", device->kind, "available", device->available, "description",
                              device->description, "variants", variants);
    return json_array_append_new(list, entry) == 0 && complete ? DNK_OK : dnk_cli_fail_memory(err);
}

/* Appends each device to `list` or, if that is NULL, prints it. */
static dnk_status visit_devices(json_t *list, dnk_error *err) {
    for (size_t index = 0;; index++) {
        dnk_device_info device = {.struct_size = sizeof device};
        const dnk_status status = dnk_device_describe(index, &device, err);
        if (status != DNK_OK) return status == DNK_NOT_FOUND ? DNK_OK : status;
        DNK_CLI_TRY(list ? append_device(list, &device, err) : print_device(&device, err));
    }
}

static dnk_status run(const void *data, dnk_error *err) {
    const devices_settings *settings = data;
    if (!settings->json) return visit_devices(NULL, err);
    json_t *list = json_array();
    dnk_status status = list ? visit_devices(list, err) : dnk_cli_fail_memory(err);
    if (status == DNK_OK) status = dnk_cli_print_json(err, "{sO}", "devices", list);
    json_decref(list);
    return status;
}

const dnk_cli_command dnk_cli_command_devices = {
    .name = "devices",
    .summary = "Show what can run here, and why the rest cannot",
    .flags = flags,
    .settings_size = sizeof(devices_settings),
    .run = run,
};
