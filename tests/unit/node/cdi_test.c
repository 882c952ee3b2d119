#include "node/keeper/cdi.h"

#include "base/file.h"
#include "unit.h"

#define HEAD "cdiVersion: 0.5.0\nkind: a.io/gpu\n"
#define NODES(...) "containerEdits: {deviceNodes: [" __VA_ARGS__ "]}"
#define CARD0 "{path: /dev/nvidia0}"
#define CARD1 "{path: /dev/nvidia1}"

struct host {
    char *dir;
    json_t *catalog, *warnings;
};

static void host_fini(struct host *host)
{
    unit_dir_drop(&host->dir);
    json_decref(host->catalog);
    json_decref(host->warnings);
}

/* Pairs of a path and a text, and then NULL. The folders "etc" and "run" are read, in that order.
 */
static struct host load(const char *const *files)
{
    struct host host = {unit_dir_new(), .warnings = json_array()};
    for (; *files; files += 2) {
        scoped(err_fini) struct err err = {0};
        scoped(free_drop) char *path = xasprintf("%s/%s", host.dir, files[0]);
        scoped(free_drop) char *folder = xmemdup(path, strrchr(path, '/') - path);
        assert_true(dir_make(AT_FDCWD, folder, 0700, &err) &&
                    file_write(AT_FDCWD, path, slice_of(files[1]), 0600, &err));
    }
    scoped(free_drop) char *etc = xasprintf("%s/etc", host.dir);
    scoped(free_drop) char *run = xasprintf("%s/run", host.dir);
    host.catalog = cdi_load((const char *[]){etc, run, NULL}, host.warnings);
    return host;
}

#define LOAD(...) load((const char *[]){__VA_ARGS__, NULL})

static void assert_counted(const struct host *host, const char *names)
{
    json_auto_t *inventory = cdi_inventory(host->catalog, host->dir);
    json_auto_t *got = json_array();
    obj_each(device, inventory)
        json_array_append(got, obj_get(device, "name"));
    unit_assert_json(got, names);
}

static void test_hardware_is_counted_once(void **state)
{
    /* clang-format off */
    static const struct {
        const char *devices, *names;
    } rows[] = {
        {"[{name: all, " NODES(CARD0 "," CARD1) "}, {name: GPU-b, " NODES(CARD1) "},"
         " {name: '1', " NODES(CARD1) "}, {name: GPU-a, " NODES(CARD0) "}, {name: 0, " NODES(CARD0) "}]",
         "[a.io/gpu=0, a.io/gpu=1]"},
        {"[{name: all, " NODES(CARD0) "}, {name: GPU-a, " NODES(CARD0) "}]", "[a.io/gpu=GPU-a]"},
        {"[{name: all, " NODES("{path: /dev/dxg}") "}]", "[a.io/gpu=all]"},
        {"[{name: a, " NODES(CARD0 "," CARD1) "}, {name: left, " NODES(CARD0) "}, {name: right, " NODES(CARD1) "}]",
         "[a.io/gpu=left, a.io/gpu=right]"},
        {"[{name: '0:0', " NODES(CARD0 ", {path: /dev/cap1}") "}, {name: '0:1', " NODES(CARD0 ", {path: /dev/cap2}") "},"
         " {name: MIG-x, " NODES("{path: /dev/cap2}, " CARD0) "}]", "['a.io/gpu=0:0', 'a.io/gpu=0:1']"},
        {"[{name: '10', containerEdits: {env: [N=10]}}, {name: '9', containerEdits: {env: [N=9]}},"
         " {name: nine, containerEdits: {env: [N=9]}}, {name: all, containerEdits: {env: [N=all]}}]",
         "[a.io/gpu=9, a.io/gpu=10]"},
    };
    /* clang-format on */
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(free_drop) char *spec = xasprintf(HEAD "devices: %s", rows[i].devices);
        scoped(host_fini) struct host host = LOAD("etc/a.yaml", spec);
        unit_assert_json(host.warnings, "[]");
        assert_counted(&host, rows[i].names);
    }
    scoped(host_fini) struct host two_kinds =
        LOAD("etc/a.yaml", HEAD "devices: [{name: a, " NODES(CARD0) "}]", "etc/b.yaml",
             "cdiVersion: 0.6.0\nkind: a.io/gpu.coherent\ndevices: [{name: a, " NODES(CARD0) "}]");
    assert_counted(&two_kinds, "[a.io/gpu=a]");
}

static void test_files_as_editors_save_them(void **state)
{
    static const char *const texts[] = {
        "{\n\t\"cdiVersion\": \"1.0.0\",\n\t\"kind\": \"a.io\\/gpu\",\n\t\"devices\": [\n"
        "\t\t{\"name\": \"a\", \"containerEdits\": {\"env\": null}}\n\t]\n}\n",
        "\xef\xbb\xbf---\r\ncdiVersion: 0.5.0\r\nkind: a.io/gpu\r\ndevices:\r\n- name: a\r\n",
    };
    for (size_t i = 0; i < countof(texts); i++) {
        scoped(host_fini) struct host host = LOAD("etc/a.json", texts[i], "etc/a.json.bak", "{");
        unit_assert_json(host.warnings, "[]");
        assert_counted(&host, "[a.io/gpu=a]");
    }
}

static void test_bad_spec_is_named_and_spoils_no_other(void **state)
{
#define EDITS(text) HEAD "devices: [{name: a, containerEdits: {" text "}}]"
    static const char good[] = HEAD "devices: [{name: good}]";
    static const struct {
        const char *spec, *warning;
    } rows[] = {
        {"", "must be a map"},
        {"a: [", "line"},
        {"kind: a.io/gpu\ndevices: [{name: a}]", "cdiVersion is required"},
        {"cdiVersion: 2.0.0\nkind: a.io/gpu", "cdiVersion must be a version"},
        {"cdiVersion: 0.5.0\nkind: cpu", "kind must be like vendor.com/class"},
        {HEAD "devices: []", "devices is required"},
        {HEAD "devices: [{name: a=b}]", "devices[0].name must be letters"},
        {EDITS("env: [NAME]"), "env[0] must have the form NAME=value"},
        {EDITS("env: A=b"), "env must be a list"},
        {EDITS("deviceNodes: [{path: dev}]"), "path must be an absolute path"},
        {EDITS("deviceNodes: [{path: /a, major: -1}]"), "major must be a whole number"},
        {EDITS("deviceNodes: [{path: /a, permissions: x}]"), "permissions must be letters"},
        {EDITS("mounts: [{hostPath: /a}]"), "containerPath is required"},
        {EDITS("hooks: [{hookName: later, path: /a}]"), "hookName must name a hook"},
        {EDITS("intelRdt: {closID: a}"), "intelRdt is not supported"},
        {EDITS("mount: []"), "containerEdits.mount is not a field of CDI"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(host_fini) struct host host =
            LOAD("etc/bad.yaml", rows[i].spec, "etc/good.yaml", good);
        const char *warning = json_string_value(json_array_get(host.warnings, 0));
        unit_assert_contains(warning, "etc/bad.yaml");
        unit_assert_contains(warning, rows[i].warning);
        assert_counted(&host, "[a.io/gpu=good]");
    }
}

static void test_later_folder_wins_and_a_tie_is_refused(void **state)
{
    scoped(host_fini) struct host host =
        LOAD("etc/a.yaml", HEAD "devices: [{name: a}, {name: b}]", "run/a.yaml",
             HEAD "devices: [{name: a}, {name: b}]", "run/b.yaml", HEAD "devices: [{name: b}]");
    assert_counted(&host, "[a.io/gpu=a]");
    unit_assert_contains(obj_str(json_object_get(host.catalog, "a.io/gpu=a"), "file"),
                         "run/a.yaml");
    unit_assert_contains(json_string_value(json_array_get(host.warnings, 0)), "a.io/gpu=b");
}

static void test_product_comes_from_the_driver(void **state)
{
    scoped(host_fini) struct host host = LOAD(
        "etc/a.yaml", HEAD "devices: [{name: a, " NODES(CARD0) "}, {name: b, " NODES(CARD1) "}]",
        "0000:06:00.0/information",
        "Model: \t\t NVIDIA H100 (80GB)\nIRQ:   \t\t 408\nDevice Minor: \t 1\n");
    json_auto_t *inventory = cdi_inventory(host.catalog, host.dir);
    unit_assert_json(inventory,
                     "[{resource: a.io/gpu, name: a.io/gpu=a},"
                     " {resource: a.io/gpu, name: a.io/gpu=b, product: NVIDIA-H100-80GB}]");
}

static void test_edits(void **state)
{
    scoped(host_fini) struct host host =
        LOAD("etc/a.yaml",
             HEAD "containerEdits:\n"
                  "  env: [A=common, AB=kept]\n"
                  "  additionalGids: [0, 44]\n"
                  "  hooks: [{hookName: createContainer, path: "
                  "/hook}]\n"
                  "  mounts: [{hostPath: /lib/a, containerPath: "
                  "/lib//a, options: [ro]}]\n"
                  "devices:\n"
                  "- {name: a, containerEdits: {env: [A=own], "
                  "deviceNodes: [{path: /a, hostPath: /dev/zero}]}}\n"
                  "- {name: b, " NODES(
                      "{path: /b, type: b, major: 7, permissions: r, "
                      "fileMode: 256, uid: 5},"
                      "{path: /c, type: c, major: 9, permissions: "
                      "none}") "}\n"
                               "- {name: gone, " NODES("{path: /dev/absent}") "}\n"
                                                                              "- {name: "
                                                                              "wrong,"
                                                                              " " NODES("{path: "
                                                                                        "/dev/"
                                                                                        "zero, "
                                                                                        "type: "
                                                                                        "b}") "}"
                                                                                              "\n");
    json_auto_t *config =
        unit_yaml("{process: {env: [A=image], user: {uid: 1, gid: 2}}, mounts: []}");
    scoped(buf_fini) struct buf rules = {0};
    scoped(err_fini) struct err err = {0};
    assert_true(cdi_apply(config, host.catalog, (const char *[]){"a.io/gpu=a", "a.io/gpu=b", NULL},
                          &rules, &err));
    unit_assert_json(
        config,
        "process: {env: [AB=kept, A=own], user: {uid: 1, gid: 2, additionalGids: [44]}}\n"
        "hooks: {createContainer: [{path: /hook, args: [/hook]}]}\n"
        "mounts: [{destination: /lib/a, source: /lib/a, type: bind, options: [ro, rbind]}]\n"
        "linux:\n"
        "  devices:\n"
        "  - {path: /a, type: c, major: 1, minor: 5, fileMode: 0666, uid: 1, gid: 2}\n"
        "  - {path: /b, type: b, major: 7, minor: 0, fileMode: 0400, uid: 5, gid: 2}\n"
        "  - {path: /c, type: c, major: 9, minor: 0, fileMode: 0666, uid: 1, gid: 2}\n");
    const struct device_rule *rule = (const void *)rules.data;
    assert_int_equal(rules.len, 2 * sizeof *rule);
    assert_true(rule[0].type == 'c' && rule[0].access == (DEVICE_READ | DEVICE_WRITE));
    assert_true(rule[1].type == 'b' && rule[1].major == 7 && rule[1].access == DEVICE_READ);

    static const char *const failures[][2] = {{"a.io/gpu=gone", "/dev/absent: No such file"},
                                              {"a.io/gpu=wrong", "not a device node of type b"},
                                              {"a.io/gpu=other", "no CDI spec describes"}};
    for (size_t i = 0; i < countof(failures); i++) {
        const char *names[] = {failures[i][0], NULL};
        assert_false(cdi_apply(config, host.catalog, names, &rules, &err));
        unit_assert_contains(err.message, failures[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hardware_is_counted_once),
        cmocka_unit_test(test_files_as_editors_save_them),
        cmocka_unit_test(test_bad_spec_is_named_and_spoils_no_other),
        cmocka_unit_test(test_later_folder_wins_and_a_tie_is_refused),
        cmocka_unit_test(test_product_comes_from_the_driver),
        cmocka_unit_test(test_edits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
