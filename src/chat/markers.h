/* Finding a marker, such as </think>, in a text that may be unfinished. */
#ifndef DNK_CHAT_MARKERS_H
#define DNK_CHAT_MARKERS_H

#include "chat/json_scan.h"

/* Whether `marker` starts at `at`. DNK_SCAN_MORE if the text ends within it, unless that end is the `last`. */
static inline dnk_scan dnk_marker_at(dnk_str text, size_t at, dnk_str marker, bool last) {
    const size_t left = text.size - at;
    if (memcmp(text.data + at, marker.data, left < marker.size ? left : marker.size) != 0) return DNK_SCAN_FAILED;
    if (left >= marker.size) return DNK_SCAN_DONE;
    return last ? DNK_SCAN_FAILED : DNK_SCAN_MORE;
}

/* Moves *at to where the marker next starts or may start, or else to the end. */
static inline dnk_scan dnk_marker_find(dnk_str text, size_t *at, dnk_str marker, bool last) {
    for (;; ++*at) {
        const dnk_scan found = dnk_marker_at(text, *at, marker, last);
        if (found != DNK_SCAN_FAILED || *at == text.size) return found;
    }
}

static inline bool dnk_marker_occurs(dnk_str text, const char *marker) {
    size_t at = 0;
    return dnk_marker_find(text, &at, dnk_str_of(marker), true) == DNK_SCAN_DONE;
}

#endif
