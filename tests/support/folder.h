/* Temporary folders for tests. Any failure fails the test. */
#ifndef DNK_TESTS_FOLDER_H
#define DNK_TESTS_FOLDER_H

#include "platform/file.h"

dnk_path folder_create(void);
void folder_remove(const dnk_path *folder);

dnk_path folder_path(const dnk_path *folder, const char *name);
dnk_path folder_write(const dnk_path *folder, const char *name, const void *data, size_t size);
dnk_path folder_write_text(const dnk_path *folder, const char *name, const char *text);
size_t folder_count(const dnk_path *folder);

#endif
