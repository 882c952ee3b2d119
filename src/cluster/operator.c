#include "cluster/operator.h"

#include "api/condition.h"
#include "api/eventing_keys.h"
#include "api/object.h"
#include "api/upstream.h"
#include "base/alloc.h"
#include "base/text.h"

#define INSTALL_SUCCEEDED "InstallSucceeded"

/* JSON: key → the value before, or null if there was none. */
#define ANNOTATION_OVERRIDDEN PREFIX_KNAP "overridden"

static const char *const dependents[] = {INSTALL_SUCCEEDED, "DependenciesInstalled",
                                         "DeploymentsAvailable", "VersionMigrationEligible", NULL};

/* The entries of spec.config by the name of their ConfigMap. One that has the prefix wins. */
static json_t *overrides_by_name(const json_t *resource)
{
    const json_t *config = obj_get(resource, "spec.config");
    json_t *overrides = json_object();
    obj_each_key(key, config) {
        scoped(free_drop) char *name = operator_config_map_name(key);
        if (text_eq(name, key) || !json_object_get(config, name))
            json_object_set(overrides, name, json_object_get(config, key));
    }
    return overrides;
}

/* `overrides` may be NULL. */
static json_t *desired_config_map(const json_t *present, const json_t *overrides)
{
    json_t *config_map = json_deep_copy(present), *data = obj_ensure(config_map, "data");
    json_auto_t *before = json_loads(obj_annotation(present, ANNOTATION_OVERRIDDEN) ?: "", 0, NULL);
    obj_each_key(key, before) {
        json_t *value = json_object_get(before, key);
        if (json_is_string(value))
            json_object_set(data, key, value);
        else
            json_object_del(data, key);
    }

    json_auto_t *overridden = json_object();
    obj_each_key(key, overrides) {
        json_object_set(overridden, key, json_object_get(data, key) ?: json_null());
        json_object_set(data, key, json_object_get(overrides, key));
    }
    scoped(free_drop) char *note = json_object_size(overridden) ? obj_dump(overridden) : NULL;
    obj_set_annotation(config_map, ANNOTATION_OVERRIDDEN, note);
    return config_map;
}

/* Writes every ConfigMap that is or was overridden. `stored` are those that exist. */
static bool write_all(struct pass *pass, const json_t *stored, const json_t *overrides,
                      bool dry_run, struct err *err)
{
    const struct cluster_options options = {.dry_run = dry_run};
    obj_each_key(name, overrides) {
        const json_t *present = obj_find(stored, "metadata.name", name);
        json_auto_t *empty = obj_new(KIND_CONFIG_MAP, pass->ns, name);
        json_auto_t *want = desired_config_map(present ?: empty, json_object_get(overrides, name));
        if (obj_equal(want, present))
            continue;
        json_auto_t *written = (present ? cluster_update : cluster_create)(
            pass->cluster, KIND_CONFIG_MAP, want, &options, err);
        if (!written)
            return err_wrap(err, "%s", name);
    }
    return true;
}

static bool apply_config(struct pass *pass, const json_t *resource, struct err *err)
{
    json_auto_t *overrides = overrides_by_name(resource);
    json_auto_t *stored = cluster_list(
        pass->cluster, &(struct cluster_query){.kind = KIND_CONFIG_MAP, .ns = pass->ns});
    obj_each(config_map, stored)
        if (obj_annotation(config_map, ANNOTATION_OVERRIDDEN) &&
            !json_object_get(overrides, obj_name(config_map)))
            json_object_set_new(overrides, obj_name(config_map), json_object());

    /* One bad value leaves all settings as they were. */
    return write_all(pass, stored, overrides, true, err) &&
           write_all(pass, stored, overrides, false, err);
}

/* Only the oldest resource in the system namespace counts, since two would undo each other. */
static bool check_in_charge(struct pass *pass, const json_t *resource, struct err *err)
{
    const char *home = pass->kind == KIND_KNATIVE_SERVING ? SYSTEM_NAMESPACE : EVENTING_NAMESPACE;
    if (!text_eq(pass->ns, home))
        return err_set(err, ERR_INVALID,
                       "knap reads its settings from the namespace %s; create the resource there",
                       home);
    json_auto_t *all =
        cluster_list(pass->cluster, &(struct cluster_query){.kind = pass->kind, .ns = pass->ns});
    const json_t *oldest = NULL;
    obj_each(other, all)
        if (!oldest || obj_created_ms(other) < obj_created_ms(oldest))
            oldest = other;
    if (text_eq(obj_name(oldest), obj_name(resource)))
        return true;
    pass_track(pass, pass->kind, pass->ns, obj_name(oldest));
    return err_set(err, ERR_INVALID, "%s \"%s\" is in charge; edit or delete that one",
                   kind_get(pass->kind)->name, obj_name(oldest));
}

static bool reconcile(struct pass *pass, json_t *resource, struct err *err)
{
    const struct conditions set = {resource, dependents, pass->now_ms};
    obj_set_str(resource, "status.version", KNAP_VERSION);
    for (size_t i = 1; dependents[i]; i++)
        conditions_mark_true(&set, dependents[i]);

    if (check_in_charge(pass, resource, err) && apply_config(pass, resource, err)) {
        conditions_mark_true(&set, INSTALL_SUCCEEDED);
        return true;
    }
    conditions_mark_false(&set, INSTALL_SUCCEEDED, "Error", "No setting was changed: %s",
                          err->message);
    return false;
}

static void on_config_map(struct controller *controller, void *context,
                          const struct cluster_change *change)
{
    (void)context;
    if (text_eq(change->ns, SYSTEM_NAMESPACE) || text_eq(change->ns, EVENTING_NAMESPACE))
        controller_enqueue_all(controller, change->ns);
}

const struct controller_type serving_operator_controller = {
    .name = "operator",
    .kind = KIND_KNATIVE_SERVING,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .watches = CONTROLLER_WATCHES({KIND_CONFIG_MAP, .map = on_config_map}),
};

const struct controller_type eventing_operator_controller = {
    .name = "operator",
    .kind = KIND_KNATIVE_EVENTING,
    .reconcile = reconcile,
    .conditions = true,
    .dependents = dependents,
    .watches = CONTROLLER_WATCHES({KIND_CONFIG_MAP, .map = on_config_map}),
};
