#include "eventing/source/subject.h"

#include "api/object.h"
#include "api/selector.h"
#include "api/source_keys.h"
#include "base/alloc.h"
#include "base/text.h"

static const char *const variables[] = {"K_SINK", "K_CA_CERTS", "K_CE_OVERRIDES", NULL};

static void add_variable(json_t *container, const char *name, const char *value)
{
    json_array_append_new(obj_ensure_array(container, "env"),
                          json_pack("{s:s, s:s*}", "name", name, "value", value));
}

/* With a NULL binding it only removes. The container may not have been admitted yet. */
static void set_variables(json_t *container, const json_t *binding)
{
    json_t *env = obj_get(container, "env");
    if (!json_is_object(container) || (env && !json_is_array(env)))
        return;
    for (size_t i = json_array_size(env); i-- > 0;)
        if (text_in(obj_str(json_array_get(env, i), "name"), variables))
            json_array_remove(env, i);
    if (!binding)
        return;
    const json_t *overrides = obj_get(binding, "spec.ceOverrides");
    scoped(free_drop) char *overrides_text = overrides ? obj_dump(overrides) : NULL;
    add_variable(container, "K_SINK", obj_str(binding, "status.sinkUri"));
    if (obj_str(binding, "status.sinkCACerts"))
        add_variable(container, "K_CA_CERTS", obj_str(binding, "status.sinkCACerts"));
    add_variable(container, "K_CE_OVERRIDES", overrides_text);
}

void subject_set_variables(json_t *object, const json_t *binding)
{
    obj_each(container, obj_get(object, "spec.template.spec.initContainers"))
        set_variables(container, binding);
    obj_each(container, obj_get(object, "spec.template.spec.containers"))
        set_variables(container, binding);
}

bool subject_selects(const json_t *subject, enum kind_id kind, const json_t *object)
{
    if (!kind_of(subject) || kind_of(subject)->id != kind)
        return false;
    if (obj_str(subject, "name"))
        return text_eq(obj_str(subject, "name"), obj_name(object));
    scoped(err_fini) struct err admitted = {0};
    scoped(selector_drop) struct selector *labels =
        selector_from_json(obj_get(subject, "selector"), &admitted);
    return labels && selector_matches(labels, obj_labels(object));
}

bool subject_excluded(const json_t *object)
{
    return text_eq(obj_label(object, LABEL_BINDING_EXCLUDE), "true");
}

bool subject_is_bound(const json_t *binding, enum kind_id kind, const json_t *object)
{
    return !obj_deleting(binding) && obj_str(binding, "status.sinkUri") &&
           subject_selects(obj_get(binding, "spec.subject"), kind, object);
}
