/* The parts are the sections of a .dnk file, which get the right sizes and hashes. An input without parts is the file.
 */
#include "formats/dnk_file.h"
#include "fuzz/fuzz.h"

static dnk_path write_sections(const fuzz_parts *parts, const dnk_path *folder) {
    dnk_buffer contents[FUZZ_MAX_PARTS] = {0};
    dnk_section sections[FUZZ_MAX_PARTS];
    for (size_t i = 0; i < parts->count; i++) {
        fuzz_expand(&parts->items[i], &contents[i]);
        sections[i] = (dnk_section){parts->items[i].name, contents[i].size, dnk_buffer_str(&contents[i]).data};
    }
    dnk_sink sink = {0};
    const bool written = fuzz_passed(dnk_container_write(sections, parts->count, NULL, NULL, &sink, &test_error));
    const dnk_path path =
        folder_write(folder, "model.dnk", written ? sink.region.data : (const void *)"", sink.written);
    dnk_region_free(&sink.region);
    for (size_t i = 0; i < parts->count; i++) dnk_buffer_free(&contents[i]);
    return path;
}

bool fuzz_one(dnk_bytes input) {
    const fuzz_parts parts = fuzz_split(input);
    const dnk_path folder = folder_create();
    const dnk_path path =
        parts.count ? write_sections(&parts, &folder) : folder_write(&folder, "model.dnk", input.data, input.size);
    const bool used = fuzz_run_model(path.text, input);
    folder_remove(&folder);
    return used;
}
