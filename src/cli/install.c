/* knap install. */
#include "kube/install/install.h"

#include <stdio.h>

#include "api/image_ref.h"
#include "api/names.h"
#include "base/json.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/output.h"

enum {
    REPLICAS_MAX = 100
};

static bool check(const struct install *install, struct err *err)
{
    static const char *const service_types[] = {"LoadBalancer", "NodePort", "ClusterIP", NULL};
    int64_t milli_bytes = 0;
    if (text_empty(install->image))
        return exit_usage(err, "name knap's image, as in: knap install --image example.com/knap:1");
    struct image_ref ref;
    if (!image_ref_parse(install->image, &ref, err))
        return exit_usage(err, "--image: %s", err->message);
    if (!install->serving && !install->eventing)
        return exit_usage(err, "give --serving-only or --eventing-only; with neither, both halves "
                               "are installed");
    if (install->domain && !install->serving)
        return exit_usage(err, "--domain is for Serving, which --eventing-only leaves out");
    if (install->domain && name_fault_host(install->domain))
        return exit_usage(err, "--domain \"%s\": %s", install->domain,
                          name_fault_host(install->domain));
    if (install->replicas < 1 || install->replicas > REPLICAS_MAX)
        return exit_usage(err, "--replicas must be between 1 and %d", REPLICAS_MAX);
    if (!text_in(install->service_type, service_types))
        return exit_usage(err, "--service-type must be LoadBalancer, NodePort or ClusterIP");
    if (install->storage_class && name_fault_subdomain(install->storage_class))
        return exit_usage(err, "--storage-class \"%s\": %s", install->storage_class,
                          name_fault_subdomain(install->storage_class));
    if (!quantity_parse(install->volume_size, &milli_bytes, err) || milli_bytes <= 0)
        return exit_usage(err, "--volume-size must be a size such as 10Gi");
    return true;
}

bool command_install(int argc, char **argv, struct err *err)
{
    struct install install = {.service_type = "LoadBalancer", .replicas = 2, .volume_size = "10Gi"};
    bool serving_only = false, eventing_only = false, keep_config = false;
    const char *output = "yaml";
    const struct flag flags[] = {
        {"image", 0, "REF", "knap's image, where the cluster can pull it", .text = &install.image},
        {"domain", 0, "NAME", "The domain of Services' URLs", .text = &install.domain},
        {"serving-only", 0, NULL, "Leave out Eventing", .on = &serving_only},
        {"eventing-only", 0, NULL, "Leave out Serving", .on = &eventing_only},
        {"replicas", 0, "N", "The number of replicas", .number = &install.replicas},
        {"service-type", 0, "TYPE", "The type of the gateway's Service",
         .text = &install.service_type},
        {"storage-class", 0, "NAME", "The class of the claims", .text = &install.storage_class},
        {"volume-size", 0, "SIZE", "The size of each claim", .text = &install.volume_size},
        {"openshift", 0, NULL, "Let OpenShift choose the claims' group", .on = &install.openshift},
        {"keep-config", 0, NULL, "Leave out the ConfigMaps", .on = &keep_config},
        {"output", 'o', "FORMAT", OUTPUT_HELP_DATA, .text = &output},
    };
    const struct usage usage = {"install --image REF",
                                "Prints the manifests that run knap on Kubernetes.", flags,
                                countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(output, &format, err))
        return false;
    if (argc)
        return exit_usage(err, "unexpected argument \"%s\"; the image follows --image", argv[0]);
    install.serving = !eventing_only;
    install.eventing = !serving_only;
    install.config_maps = !keep_config;
    install.claims = install.storage_class;
    if (!check(&install, err))
        return false;

    json_auto_t *objects = install_objects(&install);
    if (format == OUTPUT_JSON) {
        output_objects(format, objects, false);
        return true;
    }
    obj_each(object, objects) {
        puts("---");
        output_value(format, object);
    }
    return true;
}
