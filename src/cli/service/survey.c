#include "cli/service/survey.h"

#include "api/keys.h"
#include "api/names.h"
#include "api/object.h"
#include "api/why.h"
#include "api/why_sources.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/exit.h"
#include "cli/output.h"
#include "cli/resources.h"

const char *survey_name(int argc, char **argv, struct err *err)
{
    const char *slash = argc == 1 ? strchr(argv[0], '/') : NULL;
    scoped(free_drop) char *type =
        slash ? xmemdup(argv[0], slash - argv[0]) : xstrdup(argc == 2 ? argv[0] : "ksvc");
    const struct kind *kind = kind_find_typed(type);
    if (!argc || argc > 2 || !kind || !text_eq(kind->name, "Service")) {
        exit_usage(err, "name one Service, as NAME or ksvc/NAME");
        return NULL;
    }
    const char *name = slash ? slash + 1 : argv[argc - 1], *fault = name_fault_label_1035(name);
    if (fault)
        exit_usage(err, "\"%s\" cannot name a Service: %s", name, fault);
    return fault ? NULL : name;
}

bool survey_config(struct client *client, struct config *config)
{
    static const char *const names[] = {"config-autoscaler", "config-deployment"};
    for (size_t i = 0; i < countof(names); i++) {
        scoped(err_fini) struct err err = {0};
        json_auto_t *map = resource_get(client, KIND_CONFIG_MAP, SYSTEM_NAMESPACE, names[i], &err);
        if (map ? !config_apply(config, names[i], obj_get(map, "data"), &err)
                : err.code != ERR_NOT_FOUND)
            return false;
    }
    return true;
}

json_t *survey_explain(struct client *client, const json_t *service, const struct config *config,
                       struct err *err)
{
    json_auto_t *objects = json_array();
    for (size_t i = 0; i < countof(why_sources); i++) {
        const struct why_source *source = &why_sources[i];
        scoped(free_drop) char *selector = xasprintf("%s=%s", source->label, obj_name(service));
        json_auto_t *found = resource_select(client, source->kind, client->ns, selector, err);
        /* Who may deploy need not be allowed to see the internal kinds. */
        if (!found && err->code != ERR_FORBIDDEN)
            return NULL;
        if (!found)
            client_warn(client, err->message);
        err_fini(err);
        json_array_extend(objects, found);
    }
    return why_service(&(struct why_input){service, objects, config, clock_wall_ms()});
}

static void print_field(FILE *out, const char *label, const char *text)
{
    if (!text)
        return;
    output_styled(out, STYLE_STRONG, label);
    output_styled(out, STYLE_PLAIN, text);
    fputc('\n', out);
}

void survey_print_cause(FILE *out, const json_t *explanation)
{
    print_field(out, "Cause: ", obj_str(explanation, "cause"));
    print_field(out, "Fix:   ", obj_str(explanation, "fix"));
    scoped(buf_fini) struct buf path = {0};
    obj_each(step, obj_get(explanation, "chain"))
        buf_printf(&path, "%s%s %s", path.len ? " > " : "", obj_str(step, "kind"),
                   obj_str(step, "name"));
    print_field(out, "Where: ", path.data);
}
