#include "gateway/ingress.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "gateway/dice.h"
#include "gateway/fields.h"
#include "gateway/policy.h"
#include "gateway/queue.h"
#include "http/certificate.h"

struct compiler {
    const char *ns;
    ingress_open_fn *open;
    void *arg;
};

static struct slice copy_text(const char *text)
{
    return text_empty(text) ? (struct slice){0} : slice_of(xstrdup(text));
}

static void free_text(struct slice text)
{
    free((char *)text.data);
}

static void free_fields(struct http_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        free_text(fields.items[i].name);
        free_text(fields.items[i].value);
    }
    free((struct http_field *)fields.items);
}

/* A name that is there already keeps its value. */
static bool add_field(struct http_fields *fields, const char *name, const char *value,
                      struct err *err)
{
    if (!value || !http_field_valid((struct http_field){slice_of(name), slice_of(value)}))
        return err_set(err, ERR_INVALID, "\"%s\" is not a valid HTTP header, or has no valid value",
                       name);
    if (http_fields_get(*fields, slice_of(name)).data)
        return true;
    struct http_field *items =
        xreallocarray((struct http_field *)fields->items, fields->count + 1, sizeof *items);
    items[fields->count++] = (struct http_field){copy_text(name), slice_of(xstrdup(value))};
    fields->items = items;
    return true;
}

static bool compile_added(struct ingress_split *split, const json_t *headers,
                          struct ingress_backend *backend, struct err *err)
{
    obj_each_key(name, headers) {
        const char *value = json_string_value(json_object_get(headers, name));
        enum field_role role = field_role(slice_of(name));
        if (role == FIELD_REVISION && !split->names_revision && value) {
            split->names_revision = true;
            backend->name = value;
            backend->port = NULL;
        } else if (role == FIELD_ORIGINAL_HOST && !split->original_host.len) {
            split->original_host = copy_text(value);
        } else if (role != FIELD_REVISION && role != FIELD_NAMESPACE &&
                   role != FIELD_ORIGINAL_HOST && !add_field(&split->added, name, value, err)) {
            return err_at(err, "appendHeaders");
        }
    }
    return true;
}

/* A backend is always in the Ingress's own namespace, whatever Knative-Serving-Namespace says, so
 * the right to write an Ingress opens no other namespace. */
static bool compile_split(const struct compiler *compiler, struct ingress_split *split,
                          const json_t *spec, const json_t *path_spec, struct err *err)
{
    struct ingress_backend backend = {compiler->ns, obj_str(spec, "serviceName"),
                                      obj_get(spec, "servicePort")};
    const char *ns = obj_str(spec, "serviceNamespace");
    if (!text_empty(ns) && !text_eq(ns, compiler->ns))
        return err_set(err, ERR_INVALID, "serviceNamespace must be the Ingress's own, %s",
                       compiler->ns);
    if (!compile_added(split, obj_get(spec, "appendHeaders"), &backend, err) ||
        !compile_added(split, obj_get(path_spec, "appendHeaders"), &backend, err))
        return false;
    if (text_empty(backend.name))
        return err_set(err, ERR_INVALID, "serviceName is missing");
    split->queue = compiler->open(compiler->arg, &backend);
    return true;
}

static bool compile_path(const struct compiler *compiler, struct ingress_path *path,
                         const json_t *spec, struct err *err)
{
    path->prefix = copy_text(obj_str(spec, "path"));
    path->rewrite_host = copy_text(obj_str(spec, "rewriteHost"));
    const json_t *headers = obj_get(spec, "headers");
    obj_each_key(name, headers)
        if (!add_field(&path->required, name, obj_str(json_object_get(headers, name), "exact"),
                       err))
            return err_at(err, "headers");

    if (ingress_is_acme_challenge(path))
        path->answer = copy_text(obj_str(spec, "appendHeaders.Knap-Acme-Answer"));
    if (path->answer.len)
        return true;

    const json_t *splits = obj_get(spec, "splits");
    path->splits = xcalloc(json_array_size(splits), sizeof *path->splits);
    obj_each(item, splits) {
        int64_t percent = json_array_size(splits) == 1 ? 100 : obj_int(item, "percent", 0);
        if (percent <= 0)
            continue;
        struct ingress_split *split = &path->splits[path->split_count++];
        split->weight = MIN(percent, 100);
        path->total_weight += split->weight;
        if (!compile_split(compiler, split, item, spec, err))
            return err_at(err, "splits[%zu]", item_index);
    }
    return path->split_count || err_set(err, ERR_INVALID, "no split has a percent above zero");
}

static void add_host(struct ingress *ingress, const struct ingress_rule *rule, const char *name,
                     enum ingress_scope scope)
{
    char *lower = xstrdup(name);
    for (char *c = lower; *c; c++)
        *c = ascii_lower(*c);
    ingress->hosts = xreallocarray(ingress->hosts, ingress->host_count + 1, sizeof *ingress->hosts);
    ingress->hosts[ingress->host_count++] = (struct ingress_host){
        .name = slice_of(lower),
        .scope = text_has_suffix(lower, "." CLUSTER_SERVICE_DOMAIN) ? INGRESS_LOCAL : scope,
        .rule = rule,
        .ingress = ingress,
    };
}

static bool compile_rule(const struct compiler *compiler, struct ingress *ingress,
                         const json_t *spec, struct err *err)
{
    struct ingress_rule *rule = &ingress->rules[ingress->rule_count++];
    const json_t *paths = obj_get(spec, "http.paths");
    rule->paths = xcalloc(json_array_size(paths), sizeof *rule->paths);
    obj_each(path, paths)
        if (!compile_path(compiler, &rule->paths[rule->path_count++], path, err))
            return err_at(err, "http.paths[%zu]", path_index);

    /* A misspelt visibility must not publish a host. */
    const char *visibility = obj_str(spec, "visibility");
    bool local = !text_empty(visibility) && !text_eq(visibility, "ExternalIP");
    const json_t *hosts = obj_get(spec, "hosts");
    obj_each(host, hosts)
        if (!text_empty(json_string_value(host)))
            add_host(ingress, rule, json_string_value(host),
                     local ? INGRESS_LOCAL : INGRESS_PUBLIC);
    return true;
}

/* A model leads where the Route's own cluster-local host does. */
static void claim_models(struct ingress *ingress)
{
    scoped(free_drop) char *own = xasprintf("%s.%s", ingress->name, ingress->ns);
    for (size_t i = 0; i < ingress->host_count; i++) {
        if (slice_eq(ingress->hosts[i].name, slice_of(own))) {
            add_host(ingress, ingress->hosts[i].rule, ingress->ns, INGRESS_MODELS);
            return;
        }
    }
}

static struct ingress *ingress_new(const char *ns, const char *name, size_t rule_count)
{
    struct ingress *ingress = xmalloc(sizeof *ingress);
    *ingress = (struct ingress){
        .refs = 1,
        .ns = xstrdup(ns),
        .name = xstrdup(name),
        .rules = xcalloc(rule_count, sizeof *ingress->rules),
    };
    return ingress;
}

struct ingress *ingress_compile(const json_t *object, ingress_open_fn *open, void *arg,
                                struct err *err)
{
    const json_t *rules = obj_get(object, "spec.rules");
    struct ingress *ingress =
        ingress_new(obj_namespace(object), obj_name(object), json_array_size(rules));
    ingress->https_only = text_eq(obj_str(object, "spec.httpOption"), "Redirected");
    ingress->created_ms = obj_created_ms(object);
    struct compiler compiler = {ingress->ns, open, arg};
    obj_each(rule, rules) {
        if (!compile_rule(&compiler, ingress, rule, err)) {
            err_at(err, "spec.rules[%zu]", rule_index);
            ingress_unref(ingress);
            return NULL;
        }
    }
    if (!policy_compile(obj_annotations(object), &ingress->policy, err)) {
        ingress_unref(ingress);
        return NULL;
    }
    if (ingress->policy && ingress->policy->models)
        claim_models(ingress);
    return ingress;
}

/* Takes the reference to `queue`. */
static void claim_revision(struct ingress *ingress, const char *revision, struct queue *queue)
{
    struct ingress_split *split = xmalloc(sizeof *split);
    *split = (struct ingress_split){.weight = 100, .names_revision = true, .queue = queue};
    struct ingress_path *path = xmalloc(sizeof *path);
    *path = (struct ingress_path){.splits = split, .split_count = 1, .total_weight = 100};
    struct ingress_rule *rule = &ingress->rules[ingress->rule_count++];
    *rule = (struct ingress_rule){path, 1};
    scoped(free_drop) char *name = xasprintf("%s.%s", revision, ingress->ns);
    add_host(ingress, rule, name, INGRESS_REVISION);
}

struct ingress *ingress_compile_revisions(const json_t *object, const struct ingress *before,
                                          ingress_open_fn *open, void *arg)
{
    json_auto_t *names = json_object();
    for (size_t i = 0; before && i < before->host_count; i++) {
        const struct ingress_host *claim = &before->hosts[i];
        if (claim->scope != INGRESS_REVISION ||
            !queue_limits(claim->rule->paths->splits->queue).exists)
            continue;
        struct slice rest = claim->name;
        scoped(free_drop) char *name = slice_dup(slice_cut(&rest, '.'));
        json_object_set_new(names, name, json_true());
    }
    obj_each(rule, obj_get(object, "spec.rules")) {
        obj_each(path, obj_get(rule, "http.paths")) {
            obj_each(split, obj_get(path, "splits")) {
                const char *name = obj_str(split, "appendHeaders.Knative-Serving-Revision");
                if (!text_empty(name) && !strchr(name, '.'))
                    json_object_set_new(names, name, json_true());
            }
        }
    }
    if (!json_object_size(names))
        return NULL;
    struct ingress *ingress =
        ingress_new(obj_namespace(object), obj_name(object), json_object_size(names));
    obj_each_key(name, names)
        claim_revision(ingress, name,
                       open(arg, &(struct ingress_backend){ingress->ns, name, NULL}));
    return ingress;
}

struct ingress *ingress_of_revision(const char *ns, const char *revision, struct queue *queue)
{
    struct ingress *ingress = ingress_new(ns, revision, 1);
    claim_revision(ingress, revision, queue_ref(queue));
    return ingress;
}

struct ingress *ingress_ref(struct ingress *ingress)
{
    ingress->refs++;
    return ingress;
}

static void free_path(struct ingress_path *path)
{
    for (size_t i = 0; i < path->split_count; i++) {
        queue_drop(&path->splits[i].queue);
        free_fields(path->splits[i].added);
        free_text(path->splits[i].original_host);
    }
    free(path->splits);
    free_fields(path->required);
    free_text(path->rewrite_host);
    free_text(path->answer);
    free_text(path->prefix);
}

void ingress_unref(struct ingress *ingress)
{
    if (!ingress || --ingress->refs)
        return;
    for (size_t i = 0; i < ingress->rule_count; i++) {
        for (size_t j = 0; j < ingress->rules[i].path_count; j++)
            free_path(&ingress->rules[i].paths[j]);
        free(ingress->rules[i].paths);
    }
    for (size_t i = 0; i < ingress->host_count; i++) {
        tls_certificate_unref(ingress->hosts[i].certificate);
        free_text(ingress->hosts[i].name);
    }
    policy_free(ingress->policy);
    free(ingress->hosts);
    free(ingress->rules);
    free(ingress->name);
    free(ingress->ns);
    free(ingress);
}

struct uses {
    struct queue *queue;
    long count;
};

static void count_uses(struct map *by_queue, const struct ingress *ingress, int step)
{
    for (size_t i = 0; i < ingress->rule_count; i++) {
        for (size_t j = 0; j < ingress->rules[i].path_count; j++) {
            const struct ingress_path *path = &ingress->rules[i].paths[j];
            for (size_t k = 0; k < path->split_count; k++) {
                struct queue *queue = path->splits[k].queue;
                struct uses *uses = map_get(by_queue, queue_name(queue));
                if (!uses) {
                    uses = xcalloc(1, sizeof *uses);
                    map_put(by_queue, queue_name(queue), uses);
                }
                *uses = (struct uses){queue, uses->count + step};
            }
        }
    }
}

void ingress_recall(const struct ingress *old, const struct ingress *next)
{
    struct map by_queue = {0};
    count_uses(&by_queue, old, -1);
    count_uses(&by_queue, next, 1);
    map_foreach(entry, &by_queue) {
        const struct uses *uses = entry->value;
        if (uses->count < 0)
            queue_recall(uses->queue);
    }
    map_clear(&by_queue, free);
}

static bool has_required(const struct ingress_path *path, struct http_fields fields)
{
    for (size_t i = 0; i < path->required.count; i++) {
        struct slice value = http_fields_get(fields, path->required.items[i].name);
        if (!value.data || !slice_eq(value, path->required.items[i].value))
            return false;
    }
    return true;
}

const struct ingress_path *ingress_find_path(const struct ingress_rule *rule,
                                             const struct ingress_path *path)
{
    for (size_t i = 0; i < rule->path_count; i++) {
        const struct ingress_path *other = &rule->paths[i];
        if (slice_eq(other->prefix, path->prefix) &&
            other->required.count == path->required.count && has_required(other, path->required))
            return other;
    }
    return NULL;
}

const struct ingress_path *ingress_match(const struct ingress_rule *rule,
                                         const struct http_head *request)
{
    for (size_t i = 0; i < rule->path_count; i++)
        if (slice_has_prefix(request->target, rule->paths[i].prefix) &&
            has_required(&rule->paths[i], request->fields))
            return &rule->paths[i];
    return NULL;
}

const struct ingress_split *ingress_split_at(const struct ingress_path *path, uint32_t point)
{
    const struct ingress_split *split = path->splits;
    for (; point >= split->weight; split++)
        point -= split->weight;
    return split;
}

const struct ingress_split *ingress_pick(const struct ingress_path *path)
{
    return path->split_count > 1 ? ingress_split_at(path, dice_below(path->total_weight))
                                 : path->splits;
}
