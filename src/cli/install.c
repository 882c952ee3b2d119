/* knap install. */
#include "kube/install/install.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "api/image_ref.h"
#include "api/names.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/kubernetes/login.h"
#include "cli/output.h"
#include "kube/install/helm.h"
#include "kube/install/live.h"
#include "kube/install/olm.h"

enum {
    REPLICAS_MAX = 100
};

struct command_line {
    struct install install;
    const char *storage, *helm, *olm;
    bool operate;

    /* Of the cluster, once it is called. */
    struct login login;
    struct caller *caller;
    json_t *held;
};

static void command_line_fini(struct command_line *line)
{
    json_decref(line->held);
    caller_free(line->caller);
    login_fini(&line->login);
}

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

static bool check_command(const struct command_line *line, struct err *err)
{
    static const char *const storages[] = {"auto", "claims", "ephemeral", NULL};
    if (!text_in(line->storage, storages))
        return exit_usage(err, "--storage must be auto, claims or ephemeral");
    if (line->install.storage_class && text_eq(line->storage, "ephemeral"))
        return exit_usage(err,
                          "--storage-class is for claims, which --storage ephemeral rules out");
    if (!!line->helm + !!line->olm + line->operate > 1)
        return exit_usage(err, "give only one of --helm, --olm and --operate");
    if ((line->helm && !*line->helm) || (line->olm && !*line->olm))
        return exit_usage(err, "--helm and --olm need a folder");
    return check(&line->install, err);
}

static bool write_files(const char *folder, const json_t *files, struct err *err)
{
    obj_each_key(name, files) {
        scoped(free_drop) char *path = xasprintf("%s/%s", folder, name), *parent = xstrdup(path);
        *strrchr(parent, '/') = '\0';
        if (!dir_make(AT_FDCWD, parent, 0755, err) ||
            !file_write(AT_FDCWD, path, slice_of(json_string_value(json_object_get(files, name))),
                        0644, err))
            return false;
    }
    return true;
}

/* The flags that make the same install, for the bundle's installer. */
static json_t *installer_args(const struct command_line *line)
{
    const struct install *install = &line->install;
    return json_pack(
        "[s, s, o, o, o, o, o, o*, o*, s*, s*, s*, s*]", "install", "--operate",
        json_sprintf("--image=%s", install->image),
        json_sprintf("--replicas=%" PRId64, install->replicas),
        json_sprintf("--service-type=%s", install->service_type),
        json_sprintf("--storage=%s", line->storage),
        json_sprintf("--volume-size=%s", install->volume_size),
        install->domain ? json_sprintf("--domain=%s", install->domain) : NULL,
        install->storage_class ? json_sprintf("--storage-class=%s", install->storage_class) : NULL,
        install->eventing ? NULL : "--serving-only", install->serving ? NULL : "--eventing-only",
        install->openshift ? "--openshift" : NULL, install->config_maps ? NULL : "--keep-config");
}

static struct caller *call_cluster(struct command_line *line, struct err *err)
{
    struct remote_access access = {0};
    if (!line->caller && login_load(&line->login, &access, err))
        line->caller = caller_new(uv_default_loop(), &access, err);
    return line->caller;
}

/* A claim that nothing can bind would keep every replica from starting, so it takes a cluster's
 * word to choose claims. */
static bool choose_storage(struct command_line *line, struct err *err)
{
    struct install *install = &line->install;
    if (install->claims || !install->eventing || !text_eq(line->storage, "auto"))
        return true;
    bool asked =
        call_cluster(line, err) && live_choose_storage(line->caller, install, &line->held, err);
    if (!asked && line->operate)
        return false;
    if (install->claims)
        install->openshift |= live_is_openshift(line->caller);
    else
        output_note("Warning: the event logs are in emptyDirs, because %s%s. Events that wait for "
                    "delivery are lost with their pod unless it stops in good order. Choose with "
                    "--storage claims or --storage ephemeral.",
                    !asked       ? "the cluster could not be asked: "
                    : line->held ? "the running install has them there"
                                 : "the cluster has no default StorageClass",
                    asked ? "" : err->message);
    err_fini(err);
    return true;
}

static bool operate(struct command_line *line, const json_t *objects, struct err *err)
{
    if (!call_cluster(line, err) || !live_apply(line->caller, objects, err))
        return false;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    output_note("Applied %zu objects.", json_array_size(objects));
    int caught;
    sigwait(&signals, &caught);
    return true;
}

static bool run(struct command_line *line, enum output_format format, struct err *err)
{
    if (line->helm || line->olm) {
        line->install.claims |= line->install.eventing && text_eq(line->storage, "auto");
        json_auto_t *files = line->helm ? helm_chart(&line->install)
                                        : olm_bundle(&line->install, installer_args(line));
        return write_files(line->helm ?: line->olm, files, err);
    }
    if (!choose_storage(line, err))
        return false;
    json_auto_t *objects = install_objects(&line->install);
    if (line->operate)
        return operate(line, objects, err);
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

bool command_install(int argc, char **argv, struct err *err)
{
    scoped(command_line_fini) struct command_line line = {
        .install = {.service_type = "LoadBalancer", .replicas = 2, .volume_size = "10Gi"},
        .storage = "auto",
    };
    struct install *install = &line.install;
    bool serving_only = false, eventing_only = false, keep_config = false;
    const char *output = "yaml";
    const struct flag flags[] = {
        {"image", 0, "REF", "knap's image, where the cluster can pull it", .text = &install->image},
        {"domain", 0, "NAME", "The domain of Services' URLs", .text = &install->domain},
        {"serving-only", 0, NULL, "Leave out Eventing", .on = &serving_only},
        {"eventing-only", 0, NULL, "Leave out Serving", .on = &eventing_only},
        {"replicas", 0, "N", "The number of replicas", .number = &install->replicas},
        {"service-type", 0, "TYPE", "The type of the gateway's Service",
         .text = &install->service_type},
        {"storage", 0, "KIND", "For event logs: claims, ephemeral, or auto to ask the cluster",
         .text = &line.storage},
        {"storage-class", 0, "NAME", "Use claims of this class", .text = &install->storage_class},
        {"volume-size", 0, "SIZE", "The size of each claim", .text = &install->volume_size},
        {"openshift", 0, NULL, "Let OpenShift choose the claims' group", .on = &install->openshift},
        {"keep-config", 0, NULL, "Leave out the ConfigMaps", .on = &keep_config},
        {"helm", 0, "DIR", "Write a Helm chart there instead", .text = &line.helm},
        {"olm", 0, "DIR", "Write an OLM bundle there instead", .text = &line.olm},
        {"operate", 0, NULL, "Apply the objects and stay, as the OLM bundle does",
         .on = &line.operate},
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
    install->serving = !eventing_only;
    install->eventing = !serving_only;
    install->config_maps = !keep_config;
    install->claims = install->storage_class || text_eq(line.storage, "claims");
    return check_command(&line, err) && run(&line, format, err);
}
