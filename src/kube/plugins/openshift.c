/* A Route must be in its Service's namespace, so its Ingress cannot own it. Instead a survey lists
 * knap's Routes now and then: that finds the kind, Routes whose Ingress went while nobody led, and
 * changes made by hand. */
#include "kube/plugins/openshift.h"

#include "api/config.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/checksum.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/classes.h"
#include "cluster/controller.h"
#include "cluster/remote.h"

#define ROUTES "/apis/route.openshift.io/v1/namespaces/" SYSTEM_NAMESPACE "/routes"
#define LABEL_INGRESS_NAMESPACE PREFIX_KNAP "ingress-namespace"
#define ANNOTATION_INGRESS PREFIX_KNAP "ingress" /* "namespace/name" */
#define ANNOTATION_TIMEOUT "haproxy.router.openshift.io/timeout"
#define ANNOTATION_NO_ROUTE "serving.knative.openshift.io/disableRoute"

enum {
    SURVEY_MS = 5 * 60 * 1000,
    RETRY_MS = 10 * 1000,
};

struct openshift {
    struct cluster *cluster;
    struct delay *survey;
    struct controller *controller; /* NULL while there is no such kind */
    json_t *known;                 /* ANNOTATION_INGRESS → Route's name → its digest */
};

/* Of the fields that knap sets. */
static json_t *digest_of(const json_t *route)
{
    static const char *const paths[] = {"spec.host", "spec.to.name", "spec.port.targetPort",
                                        "spec.tls.termination",
                                        "spec.tls.insecureEdgeTerminationPolicy"};
    scoped(buf_fini) struct buf all = {0};
    for (size_t i = 0; i < countof(paths); i++)
        buf_printf(&all, "%s ", obj_str(route, paths[i]) ?: "");
    return json_sprintf("%.*s%s", SLICE_ARG(buf_slice(&all)),
                        obj_annotation(route, ANNOTATION_TIMEOUT) ?: "");
}

static json_t *routes_of(json_t *known, const char *key)
{
    if (!json_object_get(known, key))
        json_object_set_new(known, key, json_object());
    return json_object_get(known, key);
}

static bool has_certificate(const json_t *ingress, const char *host)
{
    obj_each(entry, obj_get(ingress, "spec.tls"))
        if (obj_lists(entry, "hosts", host))
            return true;
    return false;
}

/* The router ends TLS with its own certificate, unless the gateway has one for the host. */
static json_t *route_new(const struct pass *pass, const json_t *ingress, const char *key,
                         const char *host)
{
    bool through = has_certificate(ingress, host);
    bool redirect = through || text_eq(obj_str(ingress, "spec.httpOption"), "Redirected");
    scoped(free_drop) char *identity = xasprintf("%s %s", key, host);
    json_t *route = json_pack(
        "{s:s, s:s, s:{s:o}}", "apiVersion", "route.openshift.io/v1", "kind", "Route", "metadata",
        "name", json_sprintf("knap-%016llx", (unsigned long long)checksum_wide(identity)));
    obj_set_label(route, LABEL_INGRESS_NAMESPACE, pass->ns);
    obj_set_annotation(route, ANNOTATION_INGRESS, key);
    scoped(free_drop) char *timeout = xasprintf("%ds", pass->config->defaults.max_timeout_seconds);
    obj_set_annotation(route, ANNOTATION_TIMEOUT, timeout);
    obj_set(route, "spec",
            json_pack("{s:s, s:{s:s, s:s}, s:{s:s}, s:{s:s, s:s}}", "host", host, "to", "kind",
                      "Service", "name", GATEWAY_SERVICE_PUBLIC, "port", "targetPort",
                      through ? "https" : "http", "tls", "termination",
                      through ? "passthrough" : "edge", "insecureEdgeTerminationPolicy",
                      redirect ? "Redirect" : "Allow"));
    return route;
}

/* By name. */
static json_t *desired_routes(const struct pass *pass, const json_t *ingress, const char *key)
{
    json_t *routes = json_object();
    if (!ingress || obj_annotation(ingress, ANNOTATION_NO_ROUTE) ||
        !class_serves_ingress(pass->cluster, ingress))
        return routes;
    obj_each(rule, obj_get(ingress, "spec.rules")) {
        if (!text_eq(obj_str(rule, "visibility") ?: "ExternalIP", "ExternalIP"))
            continue;
        obj_each(item, obj_get(rule, "hosts")) {
            const char *host = json_string_value(item);
            if (text_empty(host) || text_has_suffix(host, "." CLUSTER_SERVICE_DOMAIN))
                continue;
            json_t *route = route_new(pass, ingress, key, host);
            json_object_set_new(routes, obj_name(route), route);
        }
    }
    return routes;
}

static bool call(struct pass *pass, const char *method, const char *name, const json_t *body,
                 struct err *err)
{
    scoped(free_drop) char *path = xasprintf(ROUTES "%s%s", name ? "/" : "", name ?: "");
    json_auto_t *answer = remote_call(pass->cluster, method, path, body, err);
    return answer != NULL;
}

static bool put_route(struct pass *pass, const json_t *route, struct err *err)
{
    scoped(err_fini) struct err fault = {0};
    if (call(pass, "POST", NULL, route, &fault))
        return true;
    bool ok = fault.code == ERR_EXISTS || fault.code == ERR_CONFLICT
                  ? call(pass, "PATCH", obj_name(route), route, err)
                  : err_set(err, fault.code, "%s", fault.message);
    return ok || err_wrap(err, "the OpenShift Route for %s", obj_str(route, "spec.host"));
}

static bool sync_routes(struct pass *pass, json_t *have, const json_t *want, struct err *err)
{
    json_auto_t *before = json_copy(have);
    obj_each_key(name, before) {
        if (json_object_get(want, name))
            continue;
        if (!call(pass, "DELETE", name, NULL, err) && err->code != ERR_NOT_FOUND)
            return false;
        err_fini(err);
        json_object_del(have, name);
    }
    obj_each_key(name, want) {
        json_auto_t *digest = digest_of(json_object_get(want, name));
        if (obj_equal(digest, json_object_get(have, name)))
            continue;
        if (!put_route(pass, json_object_get(want, name), err))
            return false;
        json_object_set(have, name, digest);
    }
    return true;
}

/* Takes a NULL Ingress. */
static bool reconcile(struct pass *pass, json_t *ingress, struct err *err)
{
    struct openshift *openshift = pass->context;
    scoped(free_drop) char *key = xasprintf("%s/%s", pass->ns, pass->name);
    json_auto_t *want = desired_routes(pass, ingress, key);
    json_t *have = routes_of(openshift->known, key);
    bool ok = sync_routes(pass, have, want, err);
    if (!json_object_size(have))
        json_object_del(openshift->known, key);
    return ok;
}

static void gone(struct pass *pass)
{
    scoped(err_fini) struct err err = {0};
    if (!reconcile(pass, NULL, &err))
        delay_start(((struct openshift *)pass->context)->survey, RETRY_MS);
}

static const struct controller_type route_type = {
    .name = "openshift-route",
    .kind = KIND_INGRESS,
    .reconcile = reconcile,
    .gone = gone,
    .resync_on_config = true,
    .watches = CONTROLLER_WATCHES({KIND_KNATIVE_SERVING, .map = class_on_operator}),
};

/* The token that continues a list is in base64's URL alphabet. */
static json_t *list_known(struct cluster *cluster, struct err *err)
{
    json_auto_t *known = json_object();
    json_auto_t *page = NULL;
    do {
        scoped(free_drop) char *path =
            xasprintf(ROUTES "?labelSelector=" LABEL_INGRESS_NAMESPACE "&limit=500&continue=%s",
                      obj_str(page, "metadata.continue") ?: "");
        json_decref(page);
        page = remote_call(cluster, "GET", path, NULL, err);
        if (!page)
            return NULL;
        obj_each(route, obj_get(page, "items")) {
            const char *key = obj_annotation(route, ANNOTATION_INGRESS);
            if (key && strchr(key, '/'))
                json_object_set_new(routes_of(known, key), obj_name(route), digest_of(route));
        }
    } while (!text_empty(obj_str(page, "metadata.continue")));
    return take(known);
}

static void survey(void *arg)
{
    struct openshift *openshift = arg;
    scoped(err_fini) struct err err = {0};
    json_t *known = list_known(openshift->cluster, &err);
    if (!known && err.code != ERR_NOT_FOUND) {
        log_warn("openshift-route", "cannot look for OpenShift's Routes: %s", err.message);
        delay_start(openshift->survey, RETRY_MS);
        return;
    }
    delay_start(openshift->survey, SURVEY_MS);
    controller_free(openshift->controller);
    json_decref(openshift->known);
    openshift->known = known;
    openshift->controller =
        known ? controller_new(openshift->cluster, &route_type, openshift) : NULL;
    obj_each_key(key, known) {
        struct slice name = slice_of(key);
        scoped(free_drop) char *ns = slice_dup(slice_cut(&name, '/'));
        controller_enqueue(openshift->controller, ns, name.data);
    }
}

struct openshift *openshift_new(struct cluster *cluster)
{
    struct openshift *openshift = xcalloc(1, sizeof *openshift);
    openshift->cluster = cluster;
    openshift->survey = delay_new(cluster_loop(cluster), survey, openshift);
    delay_start(openshift->survey, 0);
    return openshift;
}

void openshift_free(struct openshift *openshift)
{
    controller_free(openshift->controller);
    delay_free(openshift->survey);
    json_decref(openshift->known);
    free(openshift);
}
