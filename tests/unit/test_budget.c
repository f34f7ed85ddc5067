/* What the system says of memory, from made-up files, and what a load makes of it. */
#include "api/model_cache.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/tiny_model.h"

#define MB UINT64_C(1000000)

static void put(const dnk_path *root, const char *name, const char *text) {
    dnk_path parent;
    assert_ok(dnk_path_folder(folder_path(root, name).text, &parent, &test_error));
    assert_ok(dnk_folder_create(parent.text, &test_error));
    folder_write_text(root, name, text);
}

static dnk_path machine(void) {
    const dnk_path root = folder_create();
    put(&root, "proc/meminfo", "MemTotal:  8000 kB\nMemFree:  10 kB\nMemAvailable:  3000 kB\nSwapFree:  500 kB\n");
    return root;
}

TEST(what_cannot_be_read_bounds_nothing) {
    const dnk_path root = folder_create();
    const dnk_budget budget = dnk_budget_read(root.text);
    assert_true(budget.available.bytes == UINT64_MAX && budget.obtainable.bytes == UINT64_MAX);
    assert_true(budget.ceiling.bytes == UINT64_MAX);
    folder_remove(&root);
}

TEST(the_system_counts_page_cache_and_swap) {
    const dnk_path root = machine();
    const dnk_budget budget = dnk_budget_read(root.text);
    assert_int_equal(budget.available.bytes, 3000 * 1024);
    assert_int_equal(budget.obtainable.bytes, 3500 * 1024);
    assert_int_equal(budget.ceiling.bytes, 8000 * 1024);
    folder_remove(&root);
}

TEST(a_version_2_group_is_bounded_by_its_ancestors) {
    const dnk_path root = machine();
    put(&root, "proc/self/cgroup", "0::/apps/ours\n");
    put(&root, "proc/self/mountinfo", "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /cg rw shared:4 - cgroup2 none rw\n");
    put(&root, "cg/apps/ours/memory.max", "max\n");
    put(&root, "cg/apps/memory.max", "2000000\n");
    put(&root, "cg/apps/memory.current", "1900000\n");
    put(&root, "cg/apps/memory.stat", "anon 400000\nfile 1500000\ninactive_file 1000000\nactive_file 300000\n");
    const dnk_budget budget = dnk_budget_read(root.text);
    assert_int_equal(budget.available.bytes, 1400000);
    assert_int_equal(budget.ceiling.bytes, 2000000);
    assert_non_null(strstr(budget.available.bound, "cgroup"));
    folder_remove(&root);
}

TEST(a_container_sees_its_version_1_group_at_the_mount_point) {
    const dnk_path root = machine();
    put(&root, "proc/self/cgroup", "5:cpu,cpuacct:/other\n4:blkio,memory:/docker/a1\n0::/\n");
    put(&root, "proc/self/mountinfo",
        "2 1 0:2 / /cg/cpu rw - cgroup cgroup rw,cpu\n3 1 0:3 /docker/a1 /cg/memory rw - cgroup cgroup rw,memory\n");
    put(&root, "cg/memory/memory.limit_in_bytes", "1000000\n");
    put(&root, "cg/memory/memory.usage_in_bytes", "700000\n");
    put(&root, "cg/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 150000\ntotal_active_file 50000\n");
    assert_int_equal(dnk_budget_read(root.text).available.bytes, 500000);
    put(&root, "cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(dnk_budget_read(root.text).available.bytes, 3000 * 1024);
    folder_remove(&root);
}

TEST(amounts_read_as_people_write_them) {
    assert_string_equal(dnk_amount_of(12460000).text, "12.5 MB");
    assert_string_equal(dnk_amount_of(829600000).text, "830 MB");
    assert_string_equal(dnk_amount_of(7046000000).text, "7.05 GB");
}

/* ---- Fitting a model of 5 MB, whose cache takes 16 KiB a token ---- */

static int create_model(void **state) {
    static dnk_path folder;
    folder = tiny_model_create(
        (tiny_model){.layers = 8, .heads = 4, .kv_heads = 4, .head_size = 64, .intermediate = 512, .context = 131072});
    *state = &folder;
    return 0;
}

static int remove_model(void **state) {
    folder_remove(*state);
    return 0;
}

static dnk_fit fit_into(const dnk_path *model, uint64_t available, uint64_t ceiling, uint32_t context, bool cached) {
    const dnk_model_options options = {.struct_size = sizeof options,
                                       .device = "cpu",
                                       .weights = "f32",
                                       .context = context,
                                       .cache_dir = cached ? model->text : NULL};
    dnk_model_settings settings;
    assert_ok(dnk_model_settings_read(&options, &settings, &test_error));
    settings.budget = (dnk_budget){{available, "free"}, {available, "free"}, {ceiling, "all"}, {UINT64_MAX, ""}};
    dnk_fit fit;
    assert_ok(dnk_model_fit_source(model->text, &settings, &fit, &test_error));
    return fit;
}

static void the_default_context_is_the_largest_that_leaves_a_tenth(void **state) {
    dnk_fit fit = fit_into(*state, 1000 * MB, 1000 * MB, 0, true);
    assert_int_equal(fit.needs.program.context, 8192);
    assert_int_equal(fit.needs.cache, 8192 * 16384);
    assert_string_equal(fit.remark.message, "");

    fit = fit_into(*state, 100 * MB, 1000 * MB, 0, true);
    const dnk_fit next = fit_into(*state, 1000 * MB, 1000 * MB, (uint32_t)fit.needs.program.context + 64, true);
    assert_true(fit.fits && dnk_needs_peak(&fit.needs) <= 90 * MB && dnk_needs_peak(&next.needs) > 90 * MB);
    assert_non_null(strstr(fit.remark.message, "100 MB are available"));
}

static void a_large_explicit_context_loads_with_a_note(void **state) {
    const dnk_fit fit = fit_into(*state, 100 * MB, 100 * MB, 131072, true);
    assert_true(fit.fits && fit.needs.program.context == 131072);
    assert_non_null(strstr(fit.remark.message, "a full context of 131072 tokens needs 2.1"));
}

static void a_passing_shortage_refuses_only_weights_that_cannot_be_evicted(void **state) {
    const dnk_needs needs = fit_into(*state, 1000 * MB, 1000 * MB, 512, true).needs;
    const uint64_t room = needs.working + needs.first_cache + needs.weights / 2;
    const dnk_fit mapped = fit_into(*state, room, 1000 * MB, 0, true);
    assert_true(mapped.fits && mapped.needs.program.context == 512);
    assert_non_null(strstr(mapped.remark.message, "slowly"));
    assert_false(fit_into(*state, room, 1000 * MB, 0, false).fits);
    assert_false(fit_into(*state, needs.working, needs.working, 0, true).fits);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_cannot_be_read_bounds_nothing),
        cmocka_unit_test(the_system_counts_page_cache_and_swap),
        cmocka_unit_test(a_version_2_group_is_bounded_by_its_ancestors),
        cmocka_unit_test(a_container_sees_its_version_1_group_at_the_mount_point),
        cmocka_unit_test(amounts_read_as_people_write_them),
        cmocka_unit_test(the_default_context_is_the_largest_that_leaves_a_tenth),
        cmocka_unit_test(a_large_explicit_context_loads_with_a_note),
        cmocka_unit_test(a_passing_shortage_refuses_only_weights_that_cannot_be_evicted),
    };
    return cmocka_run_group_tests(tests, create_model, remove_model);
}
