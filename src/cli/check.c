/* knap check. It runs the server's own admission, with the settings of a first start as changed by
 * the files' own ConfigMaps, KnativeServing and KnativeEventing. */
#include <stdio.h>

#include "api/admit.h"
#include "api/eventing_keys.h"
#include "api/object.h"
#include "api/upstream.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/files/documents.h"
#include "cli/files/findings.h"
#include "cli/files/kinds.h"
#include "cli/output.h"

struct check {
    struct flag_list files;
    struct config config;
    json_t *findings;
};

static void check_fini(struct check *check)
{
    free(check->files.items);
    config_fini(&check->config);
    json_decref(check->findings);
}

/* As `apply` would merge `changes` into that ConfigMap of a first start. */
static void configure(struct check *check, const char *ns, const char *name, json_t *changes)
{
    bool serving = text_eq(ns, SYSTEM_NAMESPACE);
    json_auto_t *first = serving ? config_first_start() : config_eventing_first_start(),
                *data = json_object();
    json_object_update(data, obj_get(obj_find(first, "metadata.name", name), "data"));
    json_object_update(data, changes);
    scoped(err_fini) struct err reported_by_admission = {0};
    if (serving)
        config_apply(&check->config, name, data, &reported_by_admission);
    else if (text_eq(ns, EVENTING_NAMESPACE))
        config_eventing_apply(&check->config.eventing, name, data, &reported_by_admission);
}

static void take_settings(struct check *check, enum kind_id id, const json_t *object)
{
    if (id == KIND_CONFIG_MAP)
        configure(check, obj_namespace(object), obj_name(object), obj_get(object, "data"));
    if (id != KIND_KNATIVE_SERVING && id != KIND_KNATIVE_EVENTING)
        return;
    const json_t *maps = obj_get(object, "spec.config");
    obj_each_key(key, maps) {
        scoped(free_drop) char *name = operator_config_map_name(key);
        configure(check, id == KIND_KNATIVE_SERVING ? SYSTEM_NAMESPACE : EVENTING_NAMESPACE, name,
                  json_object_get(maps, key));
    }
}

static void check_document(struct check *check, const json_t *document)
{
    json_auto_t *object = json_deep_copy(obj_get(document, "object")), *cautions = json_array();
    const struct kind *kind = kind_of(object);
    if (!kind) {
        if (!kinds_explain(document, check->findings))
            findings_add(check->findings, document, SEVERITY_ERROR, "kind",
                         "knap has no kind %s in %s; check the spelling, or apply the object to a "
                         "cluster that has the kind",
                         obj_str(object, "kind"), obj_str(object, "apiVersion"));
        return;
    }
    if (!kind->namespaced || !*obj_namespace(object))
        obj_set_str(object, "metadata.namespace", kind->namespaced ? "default" : NULL);
    const struct admit_request request = {.kind = kind,
                                          .object = object,
                                          .user = "knap-check",
                                          .config = &check->config,
                                          .warnings = cautions};
    scoped(err_fini) struct err refusal = {0};
    bool admitted = admit(&request, &refusal);
    obj_each(caution, cautions)
        findings_add_caution(check->findings, document, json_string_value(caution));
    if (!admitted)
        findings_add_refusal(check->findings, document, &refusal);
    else
        take_settings(check, kind->id, object);
}

static void print_count(size_t count, const char *noun, const char *end)
{
    printf("%zu %s%s%s", count, noun, count == 1 ? "" : "s", end);
}

static bool report(const struct check *check, size_t objects, enum output_format format)
{
    size_t errors = findings_count(check->findings, SEVERITY_ERROR);
    if (output_is_data(format)) {
        json_auto_t *result = json_pack("{s:b, s:I, s:O}", "valid", !errors, "objects",
                                        (json_int_t)objects, "findings", check->findings);
        output_value(format, result);
    } else {
        findings_print(check->findings);
        print_count(objects, "object", " checked: ");
        print_count(errors, "error", ", ");
        print_count(findings_count(check->findings, SEVERITY_WARNING), "warning", "\n");
    }
    return !errors;
}

bool command_check(int argc, char **argv, struct err *err)
{
    scoped(check_fini) struct check check = {.findings = json_array()};
    config_init(&check.config);
    bool recursive = false;
    const char *output = NULL;
    const struct flag flags[] = {
        DOCUMENTS_FLAGS(check.files, recursive),
        {"output", 'o', "FORMAT", OUTPUT_HELP_DATA, .text = &output},
    };
    const struct usage usage = {
        "check -f FILE|DIR|-",
        "Names the file, line and field of all that a new knap would refuse. Needs no server.",
        flags, countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(output, &format, err))
        return false;
    if (argc || !check.files.count)
        return exit_usage(err, "name each file or folder with -f, as in: knap check -f %s",
                          argc ? argv[0] : "service.yaml");
    json_auto_t *documents = documents_read(&check.files, recursive, check.findings, err);
    if (!documents)
        return false;
    json_auto_t *first = config_first_start();
    obj_each(config_map, first)
        configure(&check, SYSTEM_NAMESPACE, obj_name(config_map), NULL);
    obj_each(document, documents)
        check_document(&check, document);
    return report(&check, json_array_size(documents), format);
}
