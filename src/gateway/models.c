#include "gateway/models.h"

#include "api/route_policy.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/json.h"
#include "gateway/policy.h"
#include "gateway/refusal.h"

#define MODELS_PATH "/v1/models"

void models_refuse_unknown(struct http_stream *client, struct slice name)
{
    scoped(free_drop) char *shown = xmemdup(name.data, MIN(name.len, MODEL_NAME_MAX));
    for (char *c = shown; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    refusal_send(client, 404, "UnknownModel",
                 "No Service here claims the model \"%s\"; GET " MODELS_PATH " lists the names.",
                 shown);
}

static json_t *describe(const struct ingress *owner, struct slice name)
{
    return json_pack("{s:s%, s:s, s:I, s:s}", "id", name.data, name.len, "object", "model",
                     "created", (json_int_t)(owner->created_ms / 1000), "owned_by", owner->name);
}

/* An object of the models by name. The oldest claim comes first, and hides later ones even where
 * it is itself not shown. */
static json_t *gather(const struct routes *routes, const char *ns, struct http_fields fields)
{
    json_t *models = json_object();
    struct routes_claims claims = routes_claims(routes, slice_of(ns), INGRESS_MODELS);
    for (const struct ingress_host *host; (host = routes_claims_next(&claims));) {
        const struct policy *policy = host->ingress->policy;
        bool open = policy_check_key(policy, fields) == POLICY_PASS;
        struct slice list = slice_of(policy->models);
        for (struct slice name; route_policy_next_model(&list, &name);)
            if (!json_object_getn(models, name.data, name.len))
                json_object_setn_new(models, name.data, name.len,
                                     open ? describe(host->ingress, name) : json_null());
    }
    return models;
}

static void respond(struct http_stream *client, const json_t *value)
{
    scoped(buf_fini) struct buf body = {0};
    obj_write(&body, value);
    buf_add_char(&body, '\n');
    const struct http_field uncached = {SLICE("Cache-Control"), SLICE("no-store")};
    http_stream_respond(client, 200, "application/json", (struct http_fields){&uncached, 1},
                        buf_slice(&body));
}

static void answer_list(struct http_stream *client, const json_t *models)
{
    json_t *data = json_array();
    obj_each_key(name, models)
        if (json_is_object(json_object_get(models, name)))
            json_array_append(data, json_object_get(models, name));
    json_auto_t *list = json_pack("{s:s, s:o}", "object", "list", "data", data);
    respond(client, list);
}

static void answer_one(struct http_stream *client, const json_t *models, struct slice encoded)
{
    scoped(buf_fini) struct buf decoded = {0};
    struct slice name = percent_decode(&decoded, encoded, false) ? buf_slice(&decoded) : encoded;
    const json_t *model = json_object_getn(models, name.data, name.len);
    if (json_is_object(model))
        respond(client, model);
    else
        models_refuse_unknown(client, name);
}

bool models_answer(const struct routes *routes, const char *ns, struct http_stream *client)
{
    const struct http_head *request = http_stream_head(client);
    struct slice target = request->target, path = slice_cut(&target, '?');
    bool reads =
        slice_eq(request->method, SLICE("GET")) || slice_eq(request->method, SLICE("HEAD"));
    bool all = slice_eq(path, SLICE(MODELS_PATH)) || slice_eq(path, SLICE(MODELS_PATH "/"));
    if (!reads || !(all || slice_has_prefix(path, SLICE(MODELS_PATH "/"))))
        return false;

    json_auto_t *models = gather(routes, ns, request->fields);
    if (all)
        answer_list(client, models);
    else
        answer_one(client, models, slice_skip(path, strlen(MODELS_PATH "/")));
    return true;
}
