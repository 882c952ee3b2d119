#include "apiserver/rules.h"

#include "base/text.h"

enum {
    RIGHTS_MAX = 20000, /* a rule is the product of its lists, so a short one can mean millions */
    MISSING_SHOWN = 10,
};

static bool has_word(const json_t *rule, const char *list, const char *word)
{
    return obj_lists(rule, list, "*") || obj_lists(rule, list, word);
}

/* A star before the slash stands for any resource. One after it is no wildcard. */
static bool has_resource(const json_t *rule, const char *resource)
{
    const char *subresource = strchr(resource, '/');
    const json_t *patterns = subresource ? obj_get(rule, "resources") : NULL;
    obj_each(item, patterns) {
        const char *pattern = json_string_value(item);
        if (text_has_prefix(pattern, "*") && text_eq(pattern + 1, subresource))
            return true;
    }
    return has_word(rule, "resources", resource);
}

static bool has_name(const json_t *rule, const char *name)
{
    return json_array_size(obj_get(rule, "resourceNames")) == 0 ||
           (!text_empty(name) && obj_lists(rule, "resourceNames", name));
}

static bool has_path(const json_t *rule, const char *path)
{
    const json_t *patterns = obj_get(rule, "nonResourceURLs");
    obj_each(item, patterns) {
        struct slice pattern = slice_of(json_string_value(item)), stem = pattern;
        while (stem.len && stem.data[stem.len - 1] == '*')
            stem.len--;
        if (stem.len < pattern.len ? slice_has_prefix(slice_of(path), stem)
                                   : slice_eq(slice_of(path), pattern))
            return true;
    }
    return false;
}

static bool rule_allows(const json_t *rule, const struct access *access)
{
    if (!has_word(rule, "verbs", access->verb))
        return false;
    if (!access->resource)
        return has_path(rule, access->path);
    return has_word(rule, "apiGroups", access->group) && has_resource(rule, access->resource) &&
           has_name(rule, access->name);
}

bool rules_allow(const json_t *rules, const struct access *access)
{
    obj_each(rule, rules)
        if (rule_allows(rule, access))
            return true;
    return false;
}

/* Rules are taken apart into single rights. A wildcard in one is asked for literally, so only a
 * wildcard covers it. */
struct audit {
    const json_t *held;
    size_t rights, missing;
    struct buf shown;
};

static void audit_fini(struct audit *audit)
{
    buf_fini(&audit->shown);
}

static void show_right(struct buf *out, const struct access *right)
{
    if (right->resource)
        buf_printf(out, "\n{APIGroups:[\"%s\"], Resources:[\"%s\"], ", right->group,
                   right->resource);
    else
        buf_printf(out, "\n{NonResourceURLs:[\"%s\"], ", right->path);
    if (right->name)
        buf_printf(out, "ResourceNames:[\"%s\"], ", right->name);
    buf_printf(out, "Verbs:[\"%s\"]}", right->verb);
}

/* These are false once there are too many rights. */
static bool audit_verbs(struct audit *audit, const json_t *rule, struct access right)
{
    const json_t *verbs = obj_get(rule, "verbs");
    obj_each(verb, verbs) {
        right.verb = json_string_value(verb);
        if (++audit->rights > RIGHTS_MAX)
            return false;
        if (!rules_allow(audit->held, &right) && audit->missing++ < MISSING_SHOWN)
            show_right(&audit->shown, &right);
    }
    return true;
}

static bool audit_names(struct audit *audit, const json_t *rule, struct access right)
{
    const json_t *names = obj_get(rule, "resourceNames");
    obj_each(name, names) {
        right.name = json_string_value(name);
        if (!audit_verbs(audit, rule, right))
            return false;
    }
    return json_array_size(names) || audit_verbs(audit, rule, right);
}

static bool audit_rule(struct audit *audit, const json_t *rule)
{
    const json_t *groups = obj_get(rule, "apiGroups"), *resources = obj_get(rule, "resources"),
                 *paths = obj_get(rule, "nonResourceURLs");
    obj_each(path, paths)
        if (!audit_verbs(audit, rule, (struct access){.path = json_string_value(path)}))
            return false;
    obj_each(group, groups)
        obj_each(resource, resources)
            if (!audit_names(audit, rule,
                             (struct access){.group = json_string_value(group),
                                             .resource = json_string_value(resource)}))
                return false;
    return true;
}

bool rules_cover(const json_t *held, const json_t *wanted, struct err *err)
{
    scoped(audit_fini) struct audit audit = {.held = held};
    obj_each(rule, wanted)
        if (!audit_rule(&audit, rule))
            return err_set(err, ERR_FORBIDDEN, "more than %d permissions at once; split the role",
                           RIGHTS_MAX);
    if (audit.missing > MISSING_SHOWN)
        buf_printf(&audit.shown, "\nand %zu more", audit.missing - MISSING_SHOWN);
    return !audit.missing ||
           err_set(err, ERR_FORBIDDEN, "RBAC permissions not currently held:%s", audit.shown.data);
}
