#include "serving/serving.h"
#include "autoscale/autoscale.h"
#include "cli/standalone/parts.h"
#include "cli/standalone/remnant.h"
#include "gateway/gateway.h"
#include "node/node.h"

static struct autoscale_demand read_demand(void *arg, const char *ns, const char *revision)
{
    struct standalone *s = arg;
    struct gateway_demand seen = gateway_read_demand(s->gateway, ns, revision);
    remnants_add_demand(s->remnants, ns, revision, &seen);
    return (struct autoscale_demand){.requests = seen.requests,
                                     .request_us = seen.request_us,
                                     .open = seen.open,
                                     .waiting = seen.waiting};
}

static bool read_usage(void *arg, const char *ns, const char *pod, struct autoscale_usage *usage)
{
    struct standalone *s = arg;
    struct node_usage seen;
    if (!node_pod_usage(s->node, ns, pod, &seen))
        return false;
    *usage = (struct autoscale_usage){.cpu_us = seen.cpu_us, .memory_bytes = seen.memory_bytes};
    return true;
}

bool standalone_start_serving(struct standalone *s, const struct standalone_options *options,
                              struct err *err)
{
    (void)err;
    s->autoscale = autoscale_new(
        s->cluster,
        &(struct autoscale_hooks){.demand = read_demand, .usage = read_usage, .arg = s});
    struct serving_options serving = {
        .images = s->images,
        .http_port = address_port(&options->public.address),
        .https_port = options->tls.fd < 0 ? 0 : address_port(&options->tls.address),
    };
    s->serving = serving_new(s->cluster, &serving);
    standalone_set_wire(s, true);
    return true;
}
