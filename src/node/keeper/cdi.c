/* Reading and checking specs. */
#include "node/keeper/cdi.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>

#include "api/names.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "base/yaml.h"

enum {
    MAX_SPEC_BYTES = 8 << 20,
    MAX_WARNINGS = 32,
    MAX_WARNING_BYTES = 1024,
};

/* A table ends with a row without a name. A field with `members` is an object. */
struct member {
    const char *name;
    const char *(*fault)(const json_t *value); /* NULL for a good value */
    const struct member *members;
    bool list, required;
};

static const char *text_fault(const json_t *value)
{
    return json_is_string(value) ? NULL : "must be a string";
}

static const char *number_fault(const json_t *value)
{
    json_int_t number = json_integer_value(value);
    return json_is_integer(value) && number >= 0 && number <= UINT32_MAX
               ? NULL
               : "must be a whole number that fits 32 bits";
}

static const char *path_fault(const json_t *value)
{
    return text_has_prefix(json_string_value(value), "/") ? NULL : "must be an absolute path";
}

static const char *variable_fault(const json_t *value)
{
    const char *text = json_string_value(value) ?: "";
    return *text != '=' && strchr(text, '=') ? NULL : "must have the form NAME=value";
}

static const char *type_fault(const json_t *value)
{
    static const char *const types[] = {"", "b", "c", "u", "p", NULL};
    return !text_fault(value) && text_in(json_string_value(value), types) ? NULL
                                                                          : "must be b, c, u or p";
}

static const char *permissions_fault(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && (text_eq(text, "none") || !text[strspn(text, "rwm")])
               ? NULL
               : "must be letters of \"rwm\", or \"none\"";
}

static const char *hook_fault(const json_t *value)
{
    static const char *const names[] = {"prestart",  "createRuntime", "createContainer",
                                        "poststart", "poststop",      "startContainer",
                                        NULL};
    return text_in(json_string_value(value), names) ? NULL : "must name a hook of the OCI runtime";
}

static const char *version_fault(const json_t *value)
{
    const char *text = json_string_value(value) ?: "";
    text += *text == 'v';
    return text_has_prefix(text, "0.") || text_has_prefix(text, "1.")
               ? NULL
               : "must be a version from 0.3.0 to 1.x, such as \"0.6.0\"";
}

static const char *kind_fault(const json_t *value)
{
    const char *text = json_string_value(value) ?: "";
    return strchr(text, '/') && !name_fault_qualified(text) ? NULL
                                                            : "must be like vendor.com/class";
}

/* NVIDIA names a slice of a card "0:1". An index that is not quoted reads as a number. */
static const char *name_fault(const json_t *value)
{
    const char *text = json_string_value(value) ?: "";
    size_t length = strlen(text);
    bool ok = length && length <= DNS_NAME_MAX && isalnum((unsigned char)text[0]) &&
              isalnum((unsigned char)text[length - 1]);
    for (; ok && *text; text++)
        ok = isalnum((unsigned char)*text) || strchr("-_.:", *text);
    return ok || !number_fault(value) ? NULL : "must be letters and digits, with -_.: between";
}

static const char *map_fault(const json_t *value)
{
    return json_is_object(value) ? NULL : "must be a map";
}

static const char *unsupported(const json_t *value)
{
    (void)value;
    return "is not supported";
}

static const struct member node_members[] = {
    {"path", path_fault, .required = true},
    {"hostPath", .fault = text_fault},
    {"type", .fault = type_fault},
    {"major", .fault = number_fault},
    {"minor", .fault = number_fault},
    {"fileMode", .fault = number_fault},
    {"permissions", .fault = permissions_fault},
    {"uid", .fault = number_fault},
    {"gid", .fault = number_fault},
    {0},
};

static const struct member mount_members[] = {
    {"hostPath", text_fault, .required = true},
    {"containerPath", path_fault, .required = true},
    {"type", .fault = text_fault},
    {"options", text_fault, .list = true},
    {0},
};

static const struct member hook_members[] = {
    {"hookName", hook_fault, .required = true}, {"path", path_fault, .required = true},
    {"args", text_fault, .list = true},         {"env", variable_fault, .list = true},
    {"timeout", .fault = number_fault},         {0},
};

static const struct member edit_members[] = {
    {"env", variable_fault, .list = true},
    {"deviceNodes", .members = node_members, .list = true},
    {"mounts", .members = mount_members, .list = true},
    {"hooks", .members = hook_members, .list = true},
    {"additionalGids", number_fault, .list = true},
    {"intelRdt", .fault = unsupported},
    {"netDevices", .fault = unsupported},
    {0},
};

static const struct member device_members[] = {
    {"name", name_fault, .required = true},
    {"annotations", .fault = map_fault},
    {"containerEdits", .members = edit_members},
    {0},
};

static const struct member spec_members[] = {
    {"cdiVersion", version_fault, .required = true},
    {"kind", kind_fault, .required = true},
    {"annotations", .fault = map_fault},
    {"devices", .members = device_members, .list = true, .required = true},
    {"containerEdits", .members = edit_members},
    {0},
};

static bool check_object(const json_t *object, const struct member *members, struct err *err);

static bool check_value(const json_t *value, const struct member *member, struct err *err)
{
    if (member->members)
        return check_object(value, member->members, err);
    const char *fault = member->fault(value);
    return !fault || err_set(err, ERR_INVALID, "%s", fault);
}

static bool check_member(const json_t *value, const struct member *member, struct err *err)
{
    if (!value || (member->list && json_is_array(value) && !json_array_size(value)))
        return !member->required || err_set(err, ERR_INVALID, "is required") ||
               err_at(err, "%s", member->name);
    if (!member->list)
        return check_value(value, member, err) || err_at(err, "%s", member->name);
    if (!json_is_array(value))
        return err_set(err, ERR_INVALID, "must be a list") || err_at(err, "%s", member->name);
    obj_each(item, value)
        if (!check_value(item, member, err))
            return err_at(err, "%s[%zu]", member->name, item_index);
    return true;
}

/* An unknown field fails the spec, as the specification demands: it may be one that matters. */
static bool check_object(const json_t *object, const struct member *members, struct err *err)
{
    if (!json_is_object(object))
        return err_set(err, ERR_INVALID, "must be a map");
    obj_each_key(key, object) {
        const struct member *member = members;
        while (member->name && !text_eq(member->name, key))
            member++;
        if (!member->name)
            return err_set(err, ERR_INVALID, "is not a field of CDI") || err_at(err, "%s", key);
    }
    for (const struct member *member = members; member->name; member++)
        if (!check_member(obj_get(object, member->name), member, err))
            return false;
    return true;
}

static json_t *read_spec(const char *path, struct err *err)
{
    scoped(buf_fini) struct buf text = {0};
    if (!file_read(AT_FDCWD, path, MAX_SPEC_BYTES, &text, err))
        return NULL;
    json_auto_t *spec = yaml_parse_one(buf_slice(&text), err);
    return spec && check_object(spec, spec_members, err) ? take(spec) : NULL;
}

static printf_like(2, 3) void warn(json_t *warnings, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *text = xvasprintf(fmt, args);
    va_end(args);
    text[strnlen(text, MAX_WARNING_BYTES)] = '\0';
    if (json_array_size(warnings) < MAX_WARNINGS)
        json_array_append_new(warnings, obj_text(text));
}

/* A name that one folder gives twice is ambiguous, and becomes null. */
static void add_spec(json_t *folder, const char *path, json_t *warnings)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *spec = read_spec(path, &err);
    if (!spec)
        warn(warnings, "the CDI spec %s is ignored: %s%s%s", path, err.path ?: "",
             err.path ? " " : "", err.message);
    obj_each(device, obj_get(spec, "devices")) {
        if (!obj_str(device, "name"))
            obj_set(device, "name", json_sprintf("%lld", (long long)obj_int(device, "name", 0)));
        scoped(free_drop) char *name =
            xasprintf("%s=%s", obj_str(spec, "kind"), obj_str(device, "name"));
        const json_t *other = json_object_get(folder, name);
        if (json_is_object(other))
            warn(warnings, "the CDI device %s is ignored: both %s and %s describe it", name,
                 obj_str(other, "file"), path);
        json_object_set_new(folder, name,
                            other ? json_null()
                                  : json_pack("{s:O, s:O, s:o}", "spec", spec, "device", device,
                                              "file", obj_text(path)));
    }
}

static int is_spec(const struct dirent *entry)
{
    return text_has_suffix(entry->d_name, ".json") || text_has_suffix(entry->d_name, ".yaml") ||
           text_has_suffix(entry->d_name, ".yml");
}

json_t *cdi_load(const char *const *dirs, json_t *warnings)
{
    json_t *catalog = json_object();
    for (; *dirs; dirs++) {
        json_auto_t *folder = json_object();
        scoped(free_drop) struct dirent **entries = NULL;
        int count = scandir(*dirs, &entries, is_spec, alphasort);
        if (count < 0 && errno != ENOENT)
            warn(warnings, "cannot read CDI specs in %s: %s", *dirs, strerror(errno));
        for (int i = 0; i < count; i++) {
            scoped(free_drop) char *path = xasprintf("%s/%s", *dirs, entries[i]->d_name);
            add_spec(folder, path, warnings);
            free(entries[i]);
        }
        obj_each_key(name, folder)
            if (json_is_null(json_object_get(folder, name)))
                json_object_del(catalog, name);
            else
                json_object_set(catalog, name, json_object_get(folder, name));
    }
    return catalog;
}
