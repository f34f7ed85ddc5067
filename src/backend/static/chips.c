#include "backend/static/chips.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/size.h"

static const struct {
    uint32_t soc;
    const char *name;
} chips[] = {{30, "SM8350"},   {36, "SM8450"}, {43, "SM8550"}, {57, "SM8650"},
             {60, "SC8380XP"}, {69, "SM8750"}, {87, "SM8850"}, {88, "SC8480XP"}};

static const char *const modes[] = {
    "burst",   "sustained_high_performance", "high_performance", "balanced",        "low_balanced",
    "default", "high_power_saver",           "power_saver",      "low_power_saver", "extreme_power_saver"};

dnk_chip_name dnk_chip_name_of(uint32_t soc) {
    dnk_chip_name name;
    snprintf(name.text, sizeof name.text, "soc%" PRIu32, soc);
    for (size_t i = 0; i < DNK_COUNT_OF(chips); i++) {
        if (chips[i].soc == soc) snprintf(name.text, sizeof name.text, "%s", chips[i].name);
    }
    return name;
}

dnk_status dnk_npu_mode_find(const char *name, const char **out, dnk_error *err) {
    *out = NULL;
    if (!name) return DNK_OK;
    for (size_t i = 0; i < DNK_COUNT_OF(modes); i++) {
        if (strcmp(modes[i], name) == 0) *out = modes[i];
    }
    if (*out) return DNK_OK;
    dnk_buffer names = {0};
    for (size_t i = 0; i < DNK_COUNT_OF(modes); i++) dnk_buffer_printf(&names, ", %s", modes[i]);
    dnk_error_set(err, "unknown NPU mode '%.80s'; the choices are: auto%s", name, dnk_buffer_str(&names).data);
    dnk_buffer_free(&names);
    return DNK_INVALID_ARGUMENT;
}
