/* plugins.c: the leader's dealings with other ingresses, cert-manager and OpenShift's router. */
#include "base/alloc.h"
#include "cli/kubernetes/table.h"
#include "kube/plugins/cert_manager.h"
#include "kube/plugins/endpoints.h"
#include "kube/plugins/openshift.h"
#include "kube/plugins/scraper.h"

struct plugins {
    struct controller *endpoints, *certificates;
    struct openshift *openshift;
    struct scraper *scraper;
    struct autoscale_demand (*gateway_demand)(void *arg, const char *ns, const char *revision);
};

static struct autoscale_demand read_demand(void *arg, const char *ns, const char *revision)
{
    const struct plugins *plugins = ((struct kubernetes *)arg)->plugins;
    struct autoscale_demand demand = plugins->gateway_demand(arg, ns, revision);
    struct scraped direct = scraper_read(plugins->scraper, ns, revision);
    demand.requests += direct.requests;
    demand.request_us += direct.request_us;
    demand.open += direct.open;
    return demand;
}

static void *start_plugins(struct kubernetes *k, struct err *err)
{
    (void)err;
    k->plugins = xmalloc(sizeof *k->plugins);
    *k->plugins = (struct plugins){
        .endpoints = controller_new(k->cluster, &public_endpoints_controller, NULL),
        .certificates = controller_new(k->cluster, &cert_manager_controller, k->cluster),
        .openshift = openshift_new(k->cluster),
        .scraper = scraper_new(k->cluster),
        .gateway_demand = k->autoscale_hooks.demand,
    };
    k->autoscale_hooks.demand = read_demand;
    return k->plugins;
}

static void stop_plugins(struct kubernetes *k, void *state)
{
    struct plugins *plugins = state;
    k->autoscale_hooks.demand = plugins->gateway_demand;
    scraper_free(plugins->scraper);
    openshift_free(plugins->openshift);
    controller_free(plugins->certificates);
    controller_free(plugins->endpoints);
    free(take(k->plugins));
}

const struct part plugins_part = {PART_LEADER, PART_SERVING, start_plugins, .stop = stop_plugins};
