#include <sys/stat.h>
#include <unistd.h>

#include "platform/folder_writer.h"
#include "support/check.h"
#include "support/folder.h"

static void assert_holds(const dnk_path *path, const char *text) {
    dnk_bytes file;
    assert_ok(dnk_file_map(path->text, 100, &file, &test_error));
    assert_true(dnk_str_is(dnk_text_of(file), text));
    dnk_file_unmap(file);
}

TEST(a_file_is_replaced_only_by_the_commit) {
    const dnk_path folder = folder_create();
    const dnk_path path = folder_write_text(&folder, "model", "old");
    for (int commit = 0; commit < 2; commit++) {
        dnk_file_writer *writer = NULL;
        assert_ok(dnk_file_writer_create(path.text, &writer, &test_error));
        assert_ok(dnk_file_writer_append(writer, "new", 3, &test_error));
        assert_holds(&path, "old");
        if (commit) assert_ok(dnk_file_writer_commit(writer, &test_error));
        dnk_file_writer_destroy(writer);
        assert_holds(&path, commit ? "new" : "old");
        assert_int_equal(folder_count(&folder), 1);
    }
    folder_remove(&folder);
}

TEST(of_two_writers_of_a_cached_folder_the_first_to_commit_stays) {
    const dnk_path root = folder_create();
    const dnk_path entry = folder_path(&root, "entry");
    dnk_folder_writer writers[2];
    for (size_t i = 0; i < 2; i++) {
        assert_ok(dnk_folder_writer_begin(entry.text, &writers[i], &test_error));
        writers[i].yields = true;
        folder_write_text(&writers[i].draft, "file", i ? "second" : "first");
    }
    for (size_t i = 0; i < 2; i++) {
        assert_ok(dnk_folder_writer_commit(&writers[i], &test_error));
        dnk_folder_writer_end(&writers[i]);
    }
    const dnk_path file = folder_path(&entry, "file");
    assert_holds(&file, "first");
    assert_int_equal(folder_count(&root), 1);
    folder_remove(&root);
}

TEST(mapping_refuses_what_is_absent_large_or_not_a_file) {
    const dnk_path folder = folder_create();
    dnk_bytes file;
    dnk_path path = folder_path(&folder, "absent");
    assert_fails(dnk_file_map(path.text, 9, &file, &test_error), DNK_NOT_FOUND, "absent");
    assert_int_equal(mkfifo(path.text, 0600), 0);
    assert_fails(dnk_file_map(path.text, 9, &file, &test_error), DNK_IO_ERROR, "not a regular file");
    path = folder_write_text(&folder, "ten", "0123456789");
    assert_fails(dnk_file_map(path.text, 9, &file, &test_error), DNK_LIMIT_EXCEEDED, "limit of 9");
    folder_remove(&folder);
}

TEST(names_from_a_model_stay_in_its_folder_or_its_blobs) {
    const dnk_path root = folder_create();
    const dnk_path snapshot = folder_path(&root, "snapshots/abc");
    const dnk_path blobs = folder_path(&root, "blobs");
    assert_ok(dnk_folder_create(snapshot.text, &test_error));
    assert_ok(dnk_folder_create(blobs.text, &test_error));
    folder_write_text(&blobs, "hash", "weights");
    folder_write_text(&root, "other", "secret");
    dnk_path path = folder_path(&snapshot, "good..bin");
    assert_int_equal(symlink("../../blobs/hash", path.text), 0);
    path = folder_path(&snapshot, "bad");
    assert_int_equal(symlink("../../other", path.text), 0);

    assert_ok(dnk_path_resolve_inside(snapshot.text, "good..bin", &path, &test_error));
    assert_holds(&path, "weights");
    assert_fails(dnk_path_resolve_inside(snapshot.text, "bad", &path, &test_error), DNK_INVALID_MODEL, "leads out");
    assert_fails(dnk_path_resolve_inside(snapshot.text, "../../other", &path, &test_error), DNK_INVALID_MODEL,
                 "inside");
    assert_fails(dnk_path_resolve_inside(snapshot.text, root.text, &path, &test_error), DNK_INVALID_MODEL, "inside");
    folder_remove(&root);
}

static dnk_status resolve_through_shared_blob(const char *repository_name) {
    const dnk_path cache = folder_create();
    const dnk_path repository = folder_path(&cache, repository_name);
    const dnk_path snapshot = folder_path(&repository, "snapshots/abc");
    const dnk_path blobs = folder_path(&repository, "blobs");
    const dnk_path store = folder_path(&cache, "blobs/12");
    assert_ok(dnk_folder_create(snapshot.text, &test_error));
    assert_ok(dnk_folder_create(blobs.text, &test_error));
    assert_ok(dnk_folder_create(store.text, &test_error));
    folder_write_text(&store, "1234", "weights");
    dnk_path path = folder_path(&blobs, "hash");
    assert_int_equal(symlink("../../blobs/12/1234", path.text), 0);
    path = folder_path(&snapshot, "weights");
    assert_int_equal(symlink("../../blobs/hash", path.text), 0);
    const dnk_status status = dnk_path_resolve_inside(snapshot.text, "weights", &path, &test_error);
    folder_remove(&cache);
    return status;
}

TEST(a_hub_snapshot_may_link_to_the_blobs_that_its_cache_shares) {
    assert_ok(resolve_through_shared_blob("models--org--name"));
    assert_fails(resolve_through_shared_blob("other"), DNK_INVALID_MODEL, "leads out");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_replaced_only_by_the_commit),
        cmocka_unit_test(of_two_writers_of_a_cached_folder_the_first_to_commit_stays),
        cmocka_unit_test(mapping_refuses_what_is_absent_large_or_not_a_file),
        cmocka_unit_test(names_from_a_model_stay_in_its_folder_or_its_blobs),
        cmocka_unit_test(a_hub_snapshot_may_link_to_the_blobs_that_its_cache_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
