#include "gateway/routes.h"

#include <assert.h>
#include <stdio.h>

#include "api/keys.h"
#include "api/names.h"
#include "base/alloc.h"
#include "base/hash.h"
#include "gateway/fields.h"
#include "gateway/policy.h"

enum {
    SHARD_COUNT = 1024 /* 10,000 services put about 40 hosts in each */
};

struct routes_entry {
    uint32_t hash;
    const struct ingress_host *host;
};

/* Sorted by hash, then by the strength of the claim. */
struct shard {
    struct shard *next_litter;
    size_t count;
    struct routes_entry entries[];
};

struct routes {
    struct shard *_Atomic shards[SHARD_COUNT];
};

struct routes_litter {
    struct shard *shards;
    struct ingress *old, *next;
};

struct routes *routes_new(void)
{
    return xcalloc(1, sizeof(struct routes));
}

void routes_free(struct routes *routes)
{
    for (size_t i = 0; routes && i < SHARD_COUNT; i++)
        assert(!routes->shards[i]);
    free(routes);
}

static int compare_entries(const void *left, const void *right)
{
    const struct routes_entry *a = left, *b = right;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    const struct ingress *x = a->host->ingress, *y = b->host->ingress;
    if (x == y)
        return (a->host > b->host) - (a->host < b->host);
    if (x->created_ms != y->created_ms)
        return x->created_ms < y->created_ms ? -1 : 1;
    return strcmp(x->ns, y->ns) ?: strcmp(x->name, y->name);
}

static int compare_shards(const void *left, const void *right)
{
    const struct routes_entry *a = left, *b = right;
    return (int)(a->hash % SHARD_COUNT) - (int)(b->hash % SHARD_COUNT);
}

/* `changes` are the entries of `old` and of its successor that belong in this shard. */
static struct shard *rebuild(const struct shard *before, const struct ingress *old,
                             const struct routes_entry *changes, size_t change_count)
{
    size_t count = before ? before->count : 0;
    struct shard *after = xmalloc(sizeof *after + (count + change_count) * sizeof *after->entries);
    after->count = 0;
    for (size_t i = 0; i < count; i++)
        if (before->entries[i].host->ingress != old)
            after->entries[after->count++] = before->entries[i];
    for (size_t i = 0; i < change_count; i++)
        if (changes[i].host->ingress != old)
            after->entries[after->count++] = changes[i];
    if (!after->count) {
        free(after);
        return NULL;
    }
    qsort(after->entries, after->count, sizeof *after->entries, compare_entries);
    return after;
}

static size_t list_entries(const struct ingress *ingress, struct routes_entry *out)
{
    size_t count = ingress ? ingress->host_count : 0;
    for (size_t i = 0; i < count; i++)
        out[i] = (struct routes_entry){hash_name(ingress->hosts[i].name), &ingress->hosts[i]};
    return count;
}

struct routes_litter *routes_replace(struct routes *routes, struct ingress *old,
                                     struct ingress *next)
{
    size_t room = (old ? old->host_count : 0) + (next ? next->host_count : 0);
    scoped(free_drop) struct routes_entry *changes = xcalloc(room, sizeof *changes);
    size_t count = list_entries(old, changes);
    count += list_entries(next, changes + count);
    qsort(changes, count, sizeof *changes, compare_shards);

    struct routes_litter *litter = xcalloc(1, sizeof *litter);
    litter->old = old;
    litter->next = old && next ? ingress_ref(next) : NULL;
    for (size_t from = 0, to = 0; from < count; from = to) {
        while (to < count && compare_shards(&changes[from], &changes[to]) == 0)
            to++;
        size_t index = changes[from].hash % SHARD_COUNT;
        struct shard *before = routes->shards[index];
        routes->shards[index] = rebuild(before, old, changes + from, to - from);
        if (before) {
            before->next_litter = litter->shards;
            litter->shards = before;
        }
    }
    return litter;
}

void routes_litter_free(struct routes_litter *litter)
{
    for (struct shard *shard = litter->shards, *next = NULL; shard; shard = next) {
        next = shard->next_litter;
        free(shard);
    }
    if (litter->next)
        ingress_recall(litter->old, litter->next);
    ingress_unref(litter->next);
    ingress_unref(litter->old);
    free(litter);
}

struct routes_claims routes_claims(const struct routes *routes, struct slice name,
                                   enum ingress_scope scope)
{
    struct routes_claims claims = {.name = name, .hash = hash_name(name), .scope = scope};
    const struct shard *shard = routes->shards[claims.hash % SHARD_COUNT];
    if (!shard)
        return claims;
    size_t low = 0;
    for (size_t high = shard->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (shard->entries[middle].hash < claims.hash)
            low = middle + 1;
        else
            high = middle;
    }
    claims.at = shard->entries + low;
    claims.end = shard->entries + shard->count;
    return claims;
}

const struct ingress_host *routes_claims_next(struct routes_claims *claims)
{
    while (claims->at != claims->end && claims->at->hash == claims->hash) {
        const struct ingress_host *host = claims->at++->host;
        if (host->scope == claims->scope && slice_eq_nocase(host->name, claims->name))
            return host;
    }
    return NULL;
}

struct slice routes_host_of(struct slice authority)
{
    struct slice host = authority;
    while (host.len && host.data[host.len - 1] >= '0' && host.data[host.len - 1] <= '9')
        host.len--;
    if (host.len && host.data[host.len - 1] == ':')
        host.len--;
    else
        host = authority;
    if (host.len && host.data[host.len - 1] == '.')
        host.len--;
    return host;
}

struct match {
    const struct ingress_host *host;
    const struct ingress_path *path;
};

/* The Ingress that has the host may name it in several rules. */
static struct match match_host(const struct routes *routes, struct slice name,
                               enum ingress_scope scope, const struct http_head *request)
{
    struct routes_claims claims = routes_claims(routes, name, scope);
    struct match match = {routes_claims_next(&claims), NULL};
    for (const struct ingress_host *host = match.host; host && host->ingress == match.host->ingress;
         host = routes_claims_next(&claims))
        if ((match.path = ingress_match(host->rule, request)))
            break;
    return match;
}

static size_t last_step(const struct route *route)
{
    return route->via[1] ? 1 : 0;
}

void route_take_split(struct route *route, const struct ingress_split *split)
{
    route->added[last_step(route)] = split->added;
    route->queue = split->queue;
}

static const struct ingress_split *take_step(struct route *route, size_t step, struct match match)
{
    const struct ingress_split *split = ingress_pick(match.path);
    route->via[step] = match.host->ingress;
    route->added[step] = split->added;
    route->queue = split->queue;
    route->host = match.host;
    route->path = match.path;
    route->has_policy |= match.host->ingress->policy && !ingress_is_acme_challenge(match.path);
    return split;
}

enum routes_found routes_find(const struct routes *routes, const struct http_head *request,
                              bool internal, struct route *route)
{
    struct slice name = routes_host_of(request->authority);
    struct match match =
        internal ? match_host(routes, name, INGRESS_LOCAL, request) : (struct match){0};
    if (!match.host)
        match = match_host(routes, name, INGRESS_PUBLIC, request);
    if (!match.path)
        return match.host ? ROUTES_NO_PATH : ROUTES_NO_HOST;

    if (match.path->answer.len) {
        route->path = match.path;
        return ROUTES_ANSWER;
    }

    *route = (struct route){
        .https_only = match.host->ingress->https_only && match.host->scope == INGRESS_PUBLIC &&
                      !ingress_is_acme_challenge(match.path),
    };
    const struct ingress_split *split = take_step(route, 0, match);
    struct slice rewrite = match.path->rewrite_host;
    if (!split->original_host.len)
        route->authority = rewrite;
    else if (!slice_eq_nocase(split->original_host, name)) /* else the client's has the port too */
        route->authority = split->original_host;
    if (!rewrite.len || split->names_revision)
        return ROUTES_FOUND;

    /* Where upstream sends the request through the ingress again, we look it up again. */
    struct match target = match_host(routes, routes_host_of(rewrite), INGRESS_LOCAL, request);
    if (!target.host || strcmp(target.host->ingress->ns, match.host->ingress->ns) != 0)
        return ROUTES_FOUND;
    if (!target.path || !target.path->split_count)
        return ROUTES_NO_PATH;
    take_step(route, 1, target);
    return ROUTES_FOUND;
}

void route_to_revision(const struct ingress_host *claim, const struct http_head *request,
                       struct route *route)
{
    static const struct http_field by_default = {SLICE_INIT("Knative-Serving-Default-Route"),
                                                 SLICE_INIT("true")};
    *route = (struct route){
        .authority = http_fields_get(request->fields, field_names[FIELD_ORIGINAL_HOST]),
        .trusted = true,
    };
    take_step(route, 0, (struct match){claim, claim->rule->paths});
    if (http_fields_get(request->fields, by_default.name).len)
        route->added[1] = (struct http_fields){&by_default, 1};
}

bool routes_find_revision(const struct routes *routes, const struct http_head *request,
                          struct route *route)
{
    struct slice revision = http_fields_get(request->fields, field_names[FIELD_REVISION]);
    struct slice ns = http_fields_get(request->fields, field_names[FIELD_NAMESPACE]);
    if (!revision.len || !ns.len) {
        struct slice host = routes_host_of(request->authority);
        revision = slice_cut(&host, '.');
        ns = slice_cut(&host, '.');
        if (!slice_eq_nocase(host, SLICE(CLUSTER_SERVICE_DOMAIN)))
            return false;
    }
    char name[DNS_NAME_MAX + 1];
    if (revision.len + ns.len >= DNS_NAME_MAX)
        return false;
    snprintf(name, sizeof name, "%.*s.%.*s", SLICE_ARG(revision), SLICE_ARG(ns));
    struct routes_claims claims = routes_claims(routes, slice_of(name), INGRESS_REVISION);
    const struct ingress_host *claim = routes_claims_next(&claims);
    if (claim)
        route_to_revision(claim, request, route);
    return claim != NULL;
}

static bool same_object(const struct ingress *a, const struct ingress *b)
{
    return strcmp(a->ns, b->ns) == 0 && strcmp(a->name, b->name) == 0;
}

/* Whether requests end there, with no further step. */
static bool is_last(const struct ingress_path *path)
{
    return path && path->split_count && !path->rewrite_host.len;
}

bool routes_renew(const struct routes *routes, struct route *route)
{
    struct routes_claims claims = routes_claims(routes, route->host->name, route->host->scope);
    struct match match = {0};
    while (!match.path && (match.host = routes_claims_next(&claims)))
        if (same_object(match.host->ingress, route->host->ingress))
            match.path = ingress_find_path(match.host->rule, route->path);
    if (!is_last(match.path))
        return false;
    for (size_t i = 0; i < match.path->split_count; i++)
        if (match.path->splits[i].queue == route->queue)
            return false;
    take_step(route, last_step(route), match);
    return true;
}

const struct ingress_host *routes_model(const struct routes *routes, const char *ns,
                                        struct slice model)
{
    struct routes_claims claims = routes_claims(routes, slice_of(ns), INGRESS_MODELS);
    for (const struct ingress_host *host; (host = routes_claims_next(&claims));)
        if (policy_has_model(host->ingress->policy, model))
            return host;
    return NULL;
}

bool routes_turn_to_model(const struct routes *routes, const struct http_head *request,
                          struct slice model, struct route *route)
{
    struct match match = {routes_model(routes, route->via[0]->ns, model), NULL};
    if (!match.host)
        return false;
    if (same_object(match.host->ingress, route->host->ingress)) {
        routes_renew(routes, route); /* it is there already, perhaps by the host of a tag */
        return true;
    }
    match.path = ingress_match(match.host->rule, request);
    if (!is_last(match.path))
        return false;
    if (!route->via[1]) /* The first step led to a revision, for which its headers were meant. */
        route->added[0] = (struct http_fields){0};
    take_step(route, 1, match);
    return true;
}

struct tls_certificate *routes_certificate(const struct routes *routes, struct slice name)
{
    struct routes_claims claims = routes_claims(routes, name, INGRESS_PUBLIC);
    const struct ingress_host *host = routes_claims_next(&claims);
    return host ? host->certificate : NULL;
}
