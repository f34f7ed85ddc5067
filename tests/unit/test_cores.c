/* The default count of threads and the CPU's name, from trees of files shaped like those of phones and laptops. */
#include <stdio.h>

#include "base/size.h"
#include "platform/cores.h"
#include "support/check.h"
#include "support/folder.h"
#include "support/numbers.h"

typedef struct cluster {
    size_t cores;
    unsigned capacity; /* 0: there is no such file. */
    unsigned megahertz;
} cluster;

typedef struct machine {
    const char *name;
    cluster clusters[4];
    size_t threads;
    uint64_t barred; /* A bit for each core outside the affinity mask. */
    bool smt;
} machine;

/* Capacities differ from kernel to kernel; these are typical. */
static const machine machines[] = {
    {"Snapdragon 8 Gen 1", {{4, 261, 1785}, {3, 861, 2496}, {1, 1024, 2995}}, .threads = 4},
    {"Snapdragon 8 Gen 2", {{3, 280, 2016}, {4, 855, 2803}, {1, 1024, 3187}}, .threads = 5},
    {"Snapdragon 8 Gen 3", {{2, 379, 2265}, {3, 923, 3148}, {2, 867, 2956}, {1, 1024, 3302}}, .threads = 6},
    {"Snapdragon 8 Elite, with no little cores", {{6, 792, 3532}, {2, 1024, 4320}}, .threads = 8},
    {"Tensor G3", {{4, 182, 1704}, {4, 725, 2367}, {1, 1024, 2914}}, .threads = 5},
    {"Helio G99, whose clocks are close", {{6, 367, 2000}, {2, 1024, 2200}}, .threads = 2},
    {"Helio P22, all of one design", {{4, 1024, 2001}, {4, 768, 1500}}, .threads = 8},
    {"Snapdragon 855, by clocks", {{4, 0, 1785}, {3, 0, 2419}, {1, 0, 2841}}, .threads = 4},
    {"Snapdragon 765G, by clocks", {{6, 0, 1804}, {1, 0, 2208}, {1, 0, 2400}}, .threads = 2},
    {"Snapdragon 8 Elite, by clocks", {{6, 0, 3532}, {2, 0, 4320}}, .threads = 8},
    {"a core with no capacity", {{4, 261, 1785}, {3, 861, 2496}, {1, 0, 2995}}, .threads = 4},
    {"kept off the prime core", {{4, 261, 1785}, {3, 861, 2496}, {1, 1024, 2995}}, 3, .barred = 0x80},
    {"kept on the little cores", {{4, 261, 1785}, {3, 861, 2496}, {1, 1024, 2995}}, 4, .barred = 0xF0},
    {"kept on the fast cores", {{4, 261, 1785}, {3, 861, 2496}, {1, 1024, 2995}}, 4, .barred = 0x0F},
    {"the prime core is not left alone", {{4, 261, 1785}, {3, 861, 2496}, {1, 1024, 2995}}, 5, .barred = 0x70},
    {"one core", {{4, 261, 1785}, {4, 1024, 2995}}, 1, .barred = 0xFE},
    {"a laptop with SMT and compact cores", {{8, 0, 5100}, {16, 0, 3300}}, 24, .smt = true},
    {"a hybrid laptop with low-power cores", {{6, 1024, 5100}, {8, 730, 4400}, {2, 410, 2500}}, .threads = 14},
    {"a virtual machine that tells nothing", {{2, 0, 0}}, .threads = 2},
};

static void write_number(const dnk_path *root, const char *folder, const char *name, unsigned number) {
    char text[128];
    snprintf(text, sizeof text, "sys/devices/system/cpu/%s", folder);
    const dnk_path path = folder_path(root, text);
    assert_ok(dnk_folder_create(path.text, &test_error));
    snprintf(text, sizeof text, "%u\n", number);
    folder_write_text(&path, name, text);
}

TEST(threads_follow_the_fast_cores) {
    for (const machine *m = machines; m < machines + DNK_COUNT_OF(machines); m++) {
        name_case("%s", m->name);
        const dnk_path root = folder_create();
        cpu_set_t allowed;
        CPU_ZERO(&allowed);
        size_t core = 0;
        for (const cluster *c = m->clusters; c < m->clusters + DNK_COUNT_OF(m->clusters); c++) {
            for (size_t i = 0; i < c->cores; i++, core++) {
                char folder[64];
                snprintf(folder, sizeof folder, "cpu%zu", core);
                if (c->capacity) write_number(&root, folder, "cpu_capacity", c->capacity);
                snprintf(folder, sizeof folder, "cpu%zu/cpufreq", core);
                if (c->megahertz) write_number(&root, folder, "cpuinfo_max_freq", c->megahertz * 1000);
                if (!(m->barred >> core & 1)) CPU_SET(core, &allowed);
            }
        }
        write_number(&root, "smt", "active", m->smt);
        assert_near((double)dnk_cores_count_fast(root.text, &allowed), (double)m->threads, 0);
        folder_remove(&root);
    }
}

/* Each of `ids` is an implementer and a part, and 0 ends them. */
static void expect_name(const unsigned *ids, size_t size, const char *expected) {
    const dnk_path root = folder_create();
    assert_ok(dnk_folder_create(folder_path(&root, "proc").text, &test_error));
    char text[4096] = "";
    for (size_t i = 0; ids[i]; i++) {
        snprintf(text + strlen(text), sizeof text - strlen(text),
                 "processor\t: %zu\nFeatures\t: fp asimd\nCPU implementer\t: 0x%02x\nCPU architecture: 8\n"
                 "CPU variant\t: 0x1\nCPU part\t: 0x%03x\nCPU revision\t: 0\n\n",
                 i, ids[i] >> 12, ids[i] & 0xFFFU);
    }
    folder_write_text(&root, "proc/cpuinfo", text);
    char name[64] = "aarch64";
    dnk_cores_name_arm(root.text, name, size);
    assert_string_equal(name, expected);
    folder_remove(&root);
}

TEST(an_arm_cpu_is_named_after_its_cores) {
    static const unsigned phone[] = {0x41D46, 0x41D46, 0x41D46, 0x41D4D, 0x41D4D, 0x41D47, 0x41D47, 0x41D4E, 0};
    expect_name(phone, 64, "Cortex-X3 + Cortex-A710 + Cortex-A715 + Cortex-A510");
    expect_name(phone, 15, "Cortex-X3 + Co");
    expect_name((const unsigned[]){0x51001, 0x51001, 0}, 64, "Oryon");
    expect_name((const unsigned[]){0x41D05, 0x53004, 0}, 64, "part 53/004 + Cortex-A55");
    expect_name((const unsigned[]){0}, 64, "aarch64");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_follow_the_fast_cores),
                                       cmocka_unit_test(an_arm_cpu_is_named_after_its_cores)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
