#include "support/folder.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/check.h"

dnk_path folder_create(void) {
    const char *root = getenv("TMPDIR");
    dnk_path folder;
    assert_ok(dnk_path_join(root ? root : "/tmp", "dunnock-test-XXXXXX", &folder, &test_error));
    require(mkdtemp(folder.text));
    return folder;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

void folder_remove(const dnk_path *folder) {
    assert_int_equal(nftw(folder->text, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

dnk_path folder_path(const dnk_path *folder, const char *name) {
    dnk_path path;
    assert_ok(dnk_path_join(folder->text, name, &path, &test_error));
    return path;
}

dnk_path folder_write(const dnk_path *folder, const char *name, const void *data, size_t size) {
    const dnk_path path = folder_path(folder, name);
    FILE *file = fopen(path.text, "wb");
    require(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

dnk_path folder_write_text(const dnk_path *folder, const char *name, const char *text) {
    return folder_write(folder, name, text, strlen(text));
}

size_t folder_count(const dnk_path *folder) {
    DIR *listing = opendir(folder->text);
    require(listing);
    size_t count = 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count - 2; /* Not "." and "..". */
}
