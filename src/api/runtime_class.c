#include "api/runtime_class.h"

#include "api/names.h"
#include "api/selector.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"

static bool is_mapping_or_empty(const json_t *value)
{
    return !value || json_is_null(value) || json_is_object(value);
}

/* Upstream reads an unquoted `true` or `2` as its text. */
static json_t *label_value(const json_t *value)
{
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "true" : "false");
    if (json_is_integer(value))
        return json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_null(value))
        return json_string("");
    return json_is_string(value) ? json_deep_copy(value) : NULL;
}

static bool read_class(const char *name, const json_t *entry, json_t *wanted, struct err *err)
{
    const char *fault = *name ? name_fault_subdomain(name) : NULL;
    if (fault)
        return err_set(err, ERR_INVALID, "class \"%s\": %s", name, fault);
    const json_t *selector = json_object_get(entry, "selector");
    if (!is_mapping_or_empty(entry) || !is_mapping_or_empty(selector))
        return err_set(err, ERR_INVALID, "class \"%s\": must be {} or {selector: {LABEL: VALUE}}",
                       name);
    obj_each_key(label, selector) {
        json_auto_t *value = label_value(json_object_get(selector, label));
        fault = name_fault_qualified(label);
        if (!fault)
            fault = value ? name_fault_label_value(json_string_value(value))
                          : "the value must be a quoted string";
        if (fault)
            return err_set(err, ERR_INVALID, "class \"%s\": label \"%s\": %s", name, label, fault);
        json_object_set(wanted, label, value);
    }
    return true;
}

json_t *runtime_classes_read(const json_t *data, struct err *err)
{
    const char *text = json_string_value(json_object_get(data, RUNTIME_CLASS_KEY));
    if (text_empty(text))
        return json_object();
    scoped(err_fini) struct err syntax = {0};
    json_auto_t *entries = yaml_parse_one(slice_of(text), &syntax);
    if (!entries || !is_mapping_or_empty(entries)) {
        err_set(err, ERR_INVALID, "must be a YAML mapping, such as \"gvisor: {}\"%s%s",
                entries ? "" : ": ", entries ? "" : syntax.message);
        return NULL;
    }
    json_auto_t *classes = json_object();
    obj_each_key(name, entries) {
        json_auto_t *wanted = json_object();
        if (!read_class(name, json_object_get(entries, name), wanted, err))
            return NULL;
        json_object_set(classes, name, wanted);
    }
    return take(classes);
}

const char *runtime_class_for(const json_t *classes, const json_t *labels)
{
    const char *best = NULL;
    size_t best_size = 0;
    obj_each_key(name, classes) {
        const json_t *wanted = json_object_get(classes, name);
        size_t size = json_object_size(wanted);
        if (labels_contain(labels, wanted) &&
            (!best || size > best_size || (size == best_size && strcmp(name, best) < 0))) {
            best = name;
            best_size = size;
        }
    }
    return text_empty(best) ? NULL : best;
}
