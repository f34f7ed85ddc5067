#include <fcntl.h>
#include <stdalign.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/folder_writer.h"

enum { MAX_REMOVED_DEPTH = 16 };

/* As the kernel gives them. */
typedef struct folder_entry {
    uint64_t inode;
    int64_t next;
    uint16_t size;
    uint8_t kind;
    char name[];
} folder_entry;

/* It runs when memory is short too, and opendir and nftw allocate. */
static void remove_tree(int parent, const char *name, dev_t device, int depth) {
    if (unlinkat(parent, name, 0) == 0 || depth == MAX_REMOVED_DEPTH) return;
    const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) return;
    struct stat facts;
    const bool within = fstat(folder, &facts) == 0 && facts.st_dev == device;
    alignas(folder_entry) char entries[1024];
    for (long size = 0; within && (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const folder_entry *entry = (const folder_entry *)(entries + at);
            at += entry->size;
            if (strcmp(entry->name, ".") == 0 || strcmp(entry->name, "..") == 0) continue;
            remove_tree(folder, entry->name, device, depth + 1);
        }
    }
    close(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void dnk_folder_remove(const char *path) {
    struct stat facts;
    if (lstat(path, &facts) == 0) remove_tree(AT_FDCWD, path, facts.st_dev, 0);
}
