#include "platform/budget.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/size.h"
#include "platform/file.h"
#include "platform/system_files.h"

#define UNKNOWN UINT64_MAX

enum { LINE_BYTES = 1024 };

static uint64_t less(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

/* ---- Control groups ---- */

typedef struct hierarchy {
    const char *type;       /* Of its file system. */
    const char *controller; /* As the lists of a process and of a mount name it. Version 2 names none. */
    const char *limit, *usage;
    const char *active_files, *inactive_files; /* Keys of memory.stat. */
} hierarchy;

static const hierarchy hierarchies[] = {
    {"cgroup", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ",
     "total_inactive_file "},
    {"cgroup2", "", "memory.max", "memory.current", "active_file ", "inactive_file "},
};

static bool lists(char *names, const char *wanted) {
    for (const char *name = strsep(&names, ","); name; name = strsep(&names, ",")) {
        if (strcmp(name, wanted) == 0) return true;
    }
    return false;
}

/* A line is ID:CONTROLLERS:GROUP. */
static bool find_group(const char *root, const hierarchy *h, dnk_path *out) {
    FILE *file = dnk_system_open(root, "proc/self/cgroup");
    bool found = false;
    for (char line[LINE_BYTES]; file && !found && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        found =
            rest && lists(controllers, h->controller) && dnk_path_join("", strsep(&rest, "\n"), out, NULL) == DNK_OK;
    }
    if (file) fclose(file);
    return found;
}

/* A line is ID PARENT DEVICE TOP POINT ... - TYPE SOURCE OPTIONS. In a container, TOP is often the process's own group.
 * Gives the length of the mount point's part of `out`, or 0. */
static size_t find_folder(const char *root, const hierarchy *h, const char *group, dnk_path *out) {
    FILE *file = dnk_system_open(root, "proc/self/mountinfo");
    size_t length = 0;
    for (char line[LINE_BYTES]; file && length == 0 && fgets(line, sizeof line, file);) {
        char top[LINE_BYTES], point[LINE_BYTES], type[LINE_BYTES], options[LINE_BYTES];
        const char *tail = strstr(line, " - ");
        if (!tail || sscanf(tail, " - %1023s %*s %1023s", type, options) != 2 || strcmp(type, h->type) != 0) continue;
        if (h->controller[0] && !lists(options, h->controller)) continue;
        if (sscanf(line, "%*s %*s %*s %1023s %1023s", top, point) != 2) continue;
        const size_t shared = strcmp(top, "/") == 0 ? 0 : strlen(top);
        if (strncmp(group, top, shared) != 0 || (group[shared] != '\0' && group[shared] != '/')) continue;
        if (snprintf(out->text, sizeof out->text, "%s%s%s", root, point, group + shared) < DNK_PATH_BYTES) {
            length = strlen(root) + strlen(point);
        }
    }
    if (file) fclose(file);
    return length;
}

/* A group's usage includes page cache, which it gives up before it reaches its limit. */
static void apply_group(const hierarchy *h, const char *folder, dnk_budget *budget) {
    const char *const bound = "the cgroup's memory limit";
    const uint64_t limit = dnk_system_number(folder, h->limit, "", UNKNOWN);
    if (limit >= INT64_MAX / 2) return; /* Version 1 spells "none" as a huge number. */
    const uint64_t files = dnk_system_number(folder, "memory.stat", h->active_files, 0) +
                           dnk_system_number(folder, "memory.stat", h->inactive_files, 0);
    const dnk_room left = {less(limit, less(dnk_system_number(folder, h->usage, "", 0), files)), bound};
    budget->available = dnk_room_least(budget->available, left);
    budget->ceiling = dnk_room_least(budget->ceiling, (dnk_room){limit, bound});
}

/* The limit of each ancestor holds too. */
static void apply_hierarchy(const char *root, const hierarchy *h, dnk_budget *budget) {
    dnk_path group, folder;
    const size_t top = find_group(root, h, &group) ? find_folder(root, h, group.text, &folder) : 0;
    while (top > 0) {
        apply_group(h, folder.text, budget);
        char *slash = strrchr(folder.text + top, '/');
        if (!slash) break;
        *slash = '\0';
    }
}

/* ---- The whole ---- */

dnk_budget dnk_budget_read(const char *root) {
    dnk_budget budget = {
        .available = {dnk_system_number(root, "proc/meminfo", "MemAvailable:", UNKNOWN), "the system's free memory"},
        .ceiling = {dnk_system_number(root, "proc/meminfo", "MemTotal:", UNKNOWN), "the machine's memory"},
        .addresses = {UNKNOWN, "the limit on address space"}};
    for (size_t i = 0; i < DNK_COUNT_OF(hierarchies); i++) apply_hierarchy(root, &hierarchies[i], &budget);
    budget.obtainable = budget.available;
    if (budget.obtainable.bytes != UNKNOWN) {
        budget.obtainable.bytes += dnk_system_number(root, "proc/meminfo", "SwapFree:", 0);
    }
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        budget.addresses.bytes = less(limit.rlim_cur, dnk_system_number(root, "proc/self/status", "VmSize:", 0));
    }
    return budget;
}

dnk_amount dnk_amount_of(uint64_t bytes) {
    const uint64_t tenths = bytes / 100000 + (bytes % 100000 >= 50000); /* Of a megabyte. */
    dnk_amount out;
    if (tenths < 1000) {
        snprintf(out.text, sizeof out.text, "%" PRIu64 ".%" PRIu64 " MB", tenths / 10, tenths % 10);
    } else if (tenths < 10000) {
        snprintf(out.text, sizeof out.text, "%" PRIu64 " MB", (tenths + 5) / 10);
    } else {
        const uint64_t hundredths = (tenths + 50) / 100;
        snprintf(out.text, sizeof out.text, "%" PRIu64 ".%02" PRIu64 " GB", hundredths / 100, hundredths % 100);
    }
    return out;
}
