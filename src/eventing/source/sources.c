#include "eventing/source/sources.h"

#include "base/alloc.h"
#include "eventing/source/reconcilers.h"
#include "eventing/source/watcher.h"

static const struct controller_type *const types[SOURCE_CONTROLLER_COUNT] = {
    &ping_controller,
    &api_server_controller,
    &binding_controller,
    &container_controller,
};

struct sources *sources_new(const struct sources_options *options)
{
    struct sources *sources = xcalloc(1, sizeof *sources);
    sources->options = *options;
    sources->discovery.cluster = options->cluster;
    cluster_set_mutator(options->cluster, binding_apply, sources);
    for (size_t i = 0; i < countof(types); i++)
        sources->controllers[i] = controller_new(options->cluster, types[i], sources);
    return sources;
}

void sources_free(struct sources *sources)
{
    if (!sources)
        return;
    cluster_set_mutator(sources->options.cluster, NULL, NULL);
    for (size_t i = 0; i < countof(types); i++)
        controller_free(sources->controllers[i]);
    map_clear(&sources->pings, ping_free);
    map_foreach(entry, &sources->watchers)
        watcher_free(entry->value);
    map_fini(&sources->watchers);
    discovery_fini(&sources->discovery);
    free(sources);
}
