#include "platform/system_files.h"

#include <stdlib.h>
#include <string.h>

#include "platform/file.h"

FILE *dnk_system_open(const char *folder, const char *name) {
    dnk_path path;
    return snprintf(path.text, sizeof path.text, "%s/%s", folder, name) < DNK_PATH_BYTES ? fopen(path.text, "re")
                                                                                         : NULL;
}

uint64_t dnk_system_number(const char *folder, const char *name, const char *key, uint64_t fallback) {
    FILE *file = dnk_system_open(folder, name);
    if (!file) return fallback;
    uint64_t result = fallback;
    for (char line[1024]; fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        char *end = NULL;
        const uint64_t number = strtoull(line + strlen(key), &end, 10);
        if (end != line + strlen(key)) result = strstr(end, "kB") ? number * 1024 : number;
        break;
    }
    fclose(file);
    return result;
}
