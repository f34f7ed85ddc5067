#include "platform/cores.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "platform/system_files.h"

/* ---- Speeds ---- */

typedef struct measure {
    const char *file;
    uint64_t little; /* A core is little under this percentage of the fastest. */
} measure;

/* The scheduler's estimate of a core's speed. In-order cores get a fifth to a half of the best. */
static const measure capacity = {"cpu_capacity", 60};

/* The clock understates the gap, since little cores also do less in a cycle. */
static const measure top_clock = {"cpufreq/cpuinfo_max_freq", 80};

/* 0 unless every allowed core has the file. */
static size_t count_by(const measure *by, const char *root, const cpu_set_t *allowed) {
    uint64_t slowest = UINT64_MAX;
    uint64_t fastest = 0;
    size_t slow = 0;
    const size_t count = (size_t)CPU_COUNT(allowed);
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, allowed)) continue;
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%zu/%s", core, by->file);
        const uint64_t speed = dnk_system_number(root, name, "", 0);
        if (speed == 0 || speed > UINT32_MAX) return 0;
        slow = speed < slowest ? 1 : slow + (speed == slowest);
        slowest = speed < slowest ? speed : slowest;
        fastest = speed > fastest ? speed : fastest;
    }
    return count - slow >= 2 && slowest * 100 < fastest * by->little ? count - slow : count;
}

size_t dnk_cores_count_fast(const char *root, const cpu_set_t *allowed) {
    size_t count = count_by(&capacity, root, allowed);
    /* No phone has several threads to a core. On a PC that does, the cores with a lower clock are still strong. */
    if (count == 0 && dnk_system_number(root, "sys/devices/system/cpu/smt/active", "", 0) == 0) {
        count = count_by(&top_clock, root, allowed);
    }
    return count ? count : (size_t)CPU_COUNT(allowed);
}

/* ---- Names ---- */

/* By the implementer and part fields of a core's ID register. */
static const struct {
    uint32_t id;
    const char *name;
} designs[] = {
    {0x41D03, "Cortex-A53"},    {0x41D04, "Cortex-A35"},      {0x41D05, "Cortex-A55"},    {0x41D07, "Cortex-A57"},
    {0x41D08, "Cortex-A72"},    {0x41D09, "Cortex-A73"},      {0x41D0A, "Cortex-A75"},    {0x41D0B, "Cortex-A76"},
    {0x41D0C, "Neoverse-N1"},   {0x41D0D, "Cortex-A77"},      {0x41D40, "Neoverse-V1"},   {0x41D41, "Cortex-A78"},
    {0x41D44, "Cortex-X1"},     {0x41D46, "Cortex-A510"},     {0x41D47, "Cortex-A710"},   {0x41D48, "Cortex-X2"},
    {0x41D49, "Neoverse-N2"},   {0x41D4D, "Cortex-A715"},     {0x41D4E, "Cortex-X3"},     {0x41D4F, "Neoverse-V2"},
    {0x41D80, "Cortex-A520"},   {0x41D81, "Cortex-A720"},     {0x41D82, "Cortex-X4"},     {0x41D85, "Cortex-X925"},
    {0x41D87, "Cortex-A725"},   {0x51001, "Oryon"},           {0x51800, "Kryo 2xx Gold"}, {0x51801, "Kryo 2xx Silver"},
    {0x51802, "Kryo 3xx Gold"}, {0x51803, "Kryo 3xx Silver"}, {0x51804, "Kryo 4xx Gold"}, {0x51805, "Kryo 4xx Silver"},
};

enum { MOST_DESIGNS = 4 };

/* In the order of their first cores. */
static size_t list_designs(FILE *file, uint32_t ids[MOST_DESIGNS]) {
    size_t count = 0;
    uint32_t implementer = 0;
    for (char line[256]; count < MOST_DESIGNS && fgets(line, sizeof line, file);) {
        const char *colon = strchr(line, ':');
        const uint32_t number = colon ? (uint32_t)strtoul(colon + 1, NULL, 16) & 0xFFFU : 0;
        if (strncmp(line, "CPU implementer", strlen("CPU implementer")) == 0) implementer = number;
        if (strncmp(line, "CPU part", strlen("CPU part")) != 0) continue;
        ids[count] = implementer << 12 | number;
        size_t first = 0;
        while (ids[first] != ids[count]) first++;
        count += first == count;
    }
    return count;
}

void dnk_cores_name_arm(const char *root, char *name, size_t size) {
    FILE *file = dnk_system_open(root, "proc/cpuinfo");
    if (!file) return;
    uint32_t ids[MOST_DESIGNS];
    size_t count = list_designs(file, ids);
    fclose(file);
    for (size_t used = 0; count > 0; used = strlen(name)) {
        const uint32_t id = ids[--count]; /* Phones number their fastest cores last. */
        const char *joint = used ? " + " : "";
        snprintf(name + used, size - used, "%spart %02x/%03x", joint, id >> 12, id & 0xFFFU);
        for (size_t i = 0; i < DNK_COUNT_OF(designs); i++) {
            if (designs[i].id == id) snprintf(name + used, size - used, "%s%s", joint, designs[i].name);
        }
    }
}
