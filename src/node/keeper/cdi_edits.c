/* Making a device's edits in a container's configuration. */
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "node/keeper/cdi.h"
#include "node/keeper/oci.h"

static void set_variable(json_t *config, json_t *variable)
{
    json_t *env = obj_ensure_array(config, "process.env");
    const char *text = json_string_value(variable);
    size_t prefix = strcspn(text, "=") + 1;
    for (size_t i = json_array_size(env); i--;)
        if (strncmp(json_string_value(json_array_get(env, i)), text, prefix) == 0)
            json_array_remove(env, i);
    json_array_append(env, variable);
}

static unsigned access_of(const char *permissions)
{
    if (text_empty(permissions))
        return DEVICE_READ | DEVICE_WRITE;
    return (strchr(permissions, 'r') ? DEVICE_READ : 0) |
           (strchr(permissions, 'w') ? DEVICE_WRITE : 0);
}

/* What the spec leaves out is taken from the host's node. */
static bool describe_node(const json_t *node, struct device_rule *rule, int64_t *mode,
                          struct err *err)
{
    const char *host_path = obj_str(node, "hostPath"), *type = obj_str(node, "type") ?: "";
    host_path = text_empty(host_path) ? obj_str(node, "path") : host_path;
    *rule =
        (struct device_rule){*type == 'u' ? 'c' : *type, obj_int(node, "major", 0),
                             obj_int(node, "minor", 0), access_of(obj_str(node, "permissions"))};
    bool complete = rule->type == 'p' || (rule->type && rule->major);
    struct stat st = {.st_mode = 0666};
    if (stat(host_path, &st) < 0 && !complete)
        return err_errno(err, "device node %s", host_path);
    *mode = obj_int(node, "fileMode", st.st_mode) & 0777;
    if (complete)
        return true;

    char found = S_ISCHR(st.st_mode)    ? 'c'
                 : S_ISBLK(st.st_mode)  ? 'b'
                 : S_ISFIFO(st.st_mode) ? 'p'
                                        : '\0';
    if (!found || (rule->type && rule->type != found))
        return err_set(err, ERR_INVALID, "%s is not a device node%s%s", host_path,
                       *type ? " of type " : "", type);
    rule->type = found;
    if (!rule->major) {
        rule->major = major(st.st_rdev);
        rule->minor = minor(st.st_rdev);
    }
    return true;
}

static bool add_node(json_t *config, const json_t *node, struct buf *rules, struct err *err)
{
    struct device_rule rule;
    int64_t mode = 0;
    if (!describe_node(node, &rule, &mode, err))
        return false;
    if (rule.type != 'p' && rule.access)
        buf_add(rules, &rule, sizeof rule);

    json_t *nodes = obj_ensure_array(config, "linux.devices");
    for (size_t i = json_array_size(nodes); i--;)
        if (text_eq(obj_str(json_array_get(nodes, i), "path"), obj_str(node, "path")))
            json_array_remove(nodes, i);
    /* clang-format off */
    json_array_append_new(nodes, json_pack("{s:s, s:s#, s:I, s:I, s:I, s:I, s:I}",
        "path", obj_str(node, "path"),
        "type", &rule.type, 1,
        "major", (json_int_t)rule.major,
        "minor", (json_int_t)rule.minor,
        "fileMode", (json_int_t)mode,
        "uid", (json_int_t)obj_int(node, "uid", obj_int(config, "process.user.uid", 0)),
        "gid", (json_int_t)obj_int(node, "gid", obj_int(config, "process.user.gid", 0))));
    /* clang-format on */
    return true;
}

/* crun needs a type or a bind option, and specs in the wild may give neither. */
static void add_mount(json_t *config, const json_t *mount)
{
    const char *type = obj_str(mount, "type");
    scoped(free_drop) char *place = path_clean(obj_str(mount, "containerPath"));
    json_t *options = json_deep_copy(obj_get(mount, "options")) ?: json_array();
    if ((text_empty(type) || text_eq(type, "bind")) && !obj_lists(mount, "options", "bind") &&
        !obj_lists(mount, "options", "rbind"))
        json_array_append_new(options, json_string("rbind"));
    oci_add_mount(config, json_pack("{s:s, s:s, s:s, s:o}", "destination", place, "type",
                                    text_empty(type) ? "bind" : type, "source",
                                    obj_str(mount, "hostPath"), "options", options));
}

static void add_hook(json_t *config, const json_t *hook)
{
    json_t *copy = json_pack("{s:O, s:O*, s:O*, s:O*}", "path", obj_get(hook, "path"), "args",
                             obj_get(hook, "args"), "env", obj_get(hook, "env"), "timeout",
                             obj_int(hook, "timeout", 0) ? obj_get(hook, "timeout") : NULL);
    if (!json_array_size(obj_get(copy, "args")))
        obj_set(copy, "args", json_pack("[O]", obj_get(hook, "path")));
    json_array_append_new(obj_ensure_array(obj_ensure(config, "hooks"), obj_str(hook, "hookName")),
                          copy);
}

static bool make_edits(json_t *config, const json_t *edits, struct buf *rules, struct err *err)
{
    obj_each(variable, obj_get(edits, "env"))
        set_variable(config, variable);
    obj_each(node, obj_get(edits, "deviceNodes"))
        if (!add_node(config, node, rules, err))
            return false;
    obj_each(mount, obj_get(edits, "mounts"))
        add_mount(config, mount);
    obj_each(hook, obj_get(edits, "hooks"))
        add_hook(config, hook);
    obj_each(group, obj_get(edits, "additionalGids"))
        if (json_integer_value(group))
            json_array_append(obj_ensure_array(config, "process.user.additionalGids"), group);
    return true;
}

bool cdi_apply(json_t *config, const json_t *catalog, const char *const *names, struct buf *rules,
               struct err *err)
{
    json_auto_t *files = json_object(); /* those whose common edits are made */
    for (; *names; names++) {
        const json_t *entry = json_object_get(catalog, *names);
        const char *file = obj_str(entry, "file");
        if (!entry)
            return err_set(err, ERR_NOT_FOUND,
                           "no CDI spec describes the device %s any more: restore its spec, or "
                           "restart knap",
                           *names);
        const json_t *common =
            json_object_get(files, file) ? NULL : obj_get(entry, "spec.containerEdits");
        json_object_set_new(files, file, json_true());
        if (!make_edits(config, common, rules, err) ||
            !make_edits(config, obj_get(entry, "device.containerEdits"), rules, err))
            return err_wrap(err, "device %s of %s", *names, file);
    }
    return true;
}
