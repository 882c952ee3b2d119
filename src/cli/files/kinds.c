#include "cli/files/kinds.h"

#include <strings.h>

#include "api/names.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cli/files/findings.h"
#include "cli/help/guess.h"

static char *group_of(const char *api_version)
{
    const char *slash = strchr(api_version, '/');
    return xmemdup(api_version, slash ? (size_t)(slash - api_version) : 0);
}

static bool is_eventing(const char *group)
{
    static const char *const groups[] = {"eventing.knative.dev", "messaging.knative.dev",
                                         "sources.knative.dev",  "flows.knative.dev",
                                         "sinks.knative.dev",    NULL};
    return text_in(group, groups);
}

/* The kind of that name whose apiVersion is nearest, if the two can be taken for each other. */
static const struct kind *find_moved(const char *api_version, const char *group, const char *name)
{
    const struct kind *best = NULL;
    size_t best_distance = 3;
    for (enum kind_id id = 0; id < KIND_COUNT; id++) {
        const struct kind *kind = kind_get(id);
        if (strcasecmp(kind->name, name) != 0)
            continue;
        bool related = text_eq(kind->group, group) || text_eq(kind->group, api_version) ||
                       (id == KIND_DEPLOYMENT && (!*group || text_eq(group, "extensions"))) ||
                       (!*kind->group && text_eq(group, "core"));
        size_t distance = related ? 0 : name_distance(kind->api_version, api_version);
        if (distance < best_distance) {
            best = kind;
            best_distance = distance;
        }
    }
    return best;
}

static const char *layout_advice(const json_t *object)
{
    bool old = obj_get(object, "spec.runLatest") || obj_get(object, "spec.release") ||
               obj_get(object, "spec.pinned") || obj_get(object, "spec.revisionTemplate");
    return old ? ", and move revisionTemplate to spec.template, with its container in the list "
                 "`containers`"
               : "";
}

bool kinds_explain(const json_t *document, json_t *findings)
{
    const json_t *object = obj_get(document, "object");
    const char *api_version = obj_str(object, "apiVersion"), *name = obj_str(object, "kind");
    scoped(free_drop) char *group = group_of(api_version);
    struct guess guess = {.typed = name};
    const struct kind *kind;
    for (size_t i = 0; (kind = kind_served(i)); i++) {
        if (!text_eq(kind->api_version, api_version))
            continue;
        guess_offer(&guess, kind->name);
        for (const char *const *alias = kind->short_names; *alias; alias++)
            if (strcasecmp(*alias, name) == 0)
                guess = (struct guess){name, kind->name, 0};
    }
    const struct kind *moved = find_moved(api_version, group, name);
    if (guess.best && !text_eq(guess.best, name)) {
        findings_add(findings, document, SEVERITY_ERROR, "kind", "%s has no kind \"%s\"; write %s",
                     api_version, name, guess.best);
    } else if (moved && !text_eq(moved->api_version, api_version)) {
        bool early = strstr(api_version, "alpha") || strstr(api_version, "beta");
        findings_add(findings, document, SEVERITY_ERROR, "apiVersion", "%s %s %s; write %s%s",
                     api_version, early ? "is a retired version of" : "is not served for",
                     moved->name, moved->api_version, layout_advice(object));
    } else if (is_eventing(group)) {
        findings_add(findings, document, SEVERITY_ERROR, "kind",
                     "%s is a part of Knative Eventing that knap does not have; remove the "
                     "object, or apply it to a cluster that has the kind",
                     name);
    } else {
        return false;
    }
    return true;
}
