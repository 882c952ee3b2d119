/* Keeps the one Node object. Its status is the machine's; labels and taints may be added to it. */
#include <sched.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "api/condition.h"
#include "api/keys.h"
#include "api/names.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "node/control.h"
#include "node/keeper/keeper.h"

/* Remembers which labels knap has set, so that it can tell them from the user's. */
#define ANNOTATION_DEVICE_LABELS PREFIX_KNAP "device-labels"

static const char *go_architecture(const char *machine)
{
    return text_eq(machine, "x86_64") ? "amd64" : text_eq(machine, "aarch64") ? "arm64" : machine;
}

/* Pods have as many addresses as Services do, less the subnet's first and the bridge's. */
static int pod_capacity(const struct keeper_info *host)
{
    return (int)MIN((1LL << (32 - host->service_prefix)) - 2, ENGINE_MAX_PODS);
}

static json_t *capacity_of(const struct keeper_info *host)
{
    cpu_set_t cpus;
    struct sysinfo memory = {0};
    struct statvfs disk = {0};
    int cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : get_nprocs();
    sysinfo(&memory);
    statvfs(host->state_dir, &disk);
    return json_pack("{s:o, s:o, s:o, s:o}", "cpu", json_sprintf("%d", cores), "memory",
                     json_sprintf("%lluKi", 1ULL * memory.totalram * memory.mem_unit / 1024),
                     "ephemeral-storage",
                     json_sprintf("%lluGi", 1ULL * disk.f_blocks * disk.f_frsize >> 30), "pods",
                     json_sprintf("%d", pod_capacity(host)));
}

static json_t *count_of(const json_t *devices, const char *resource)
{
    int count = 0;
    obj_each(device, devices)
        count += text_eq(obj_str(device, "resource"), resource);
    return json_sprintf("%d", count);
}

/* Takes `value`, which may be NULL. */
static void add_device_label(json_t *labels, const char *resource, const char *what, json_t *value)
{
    scoped(free_drop) char *key = xasprintf("%s.%s", resource, what);
    if (value && !name_fault_qualified(key) && !json_object_get(labels, key))
        json_object_set(labels, key, value);
    json_decref(value);
}

/* As NVIDIA's feature discovery names them. A value that the user has set stays. */
static void label_devices(json_t *object, const json_t *devices)
{
    scoped(err_fini) struct err absent = {0};
    json_auto_t *before =
        obj_parse(slice_of(obj_annotation(object, ANNOTATION_DEVICE_LABELS)), &absent);
    obj_each_key(key, before)
        if (obj_equal(json_object_get(before, key), json_object_get(obj_labels(object), key)))
            obj_set_label(object, key, NULL);

    json_auto_t *labels = json_object();
    obj_each(device, devices) {
        const char *resource = obj_str(device, "resource");
        add_device_label(labels, resource, "present", json_string("true"));
        add_device_label(labels, resource, "count", count_of(devices, resource));
        add_device_label(labels, resource, "product", json_incref(obj_get(device, "product")));
    }
    obj_each_key(key, labels)
        if (!obj_label(object, key))
            obj_set_label(object, key, json_string_value(json_object_get(labels, key)));
    scoped(free_drop) char *record = json_object_size(labels) ? obj_dump(labels) : NULL;
    obj_set_annotation(object, ANNOTATION_DEVICE_LABELS, record);
}

static void describe(json_t *object, const struct node *node, const struct utsname *system)
{
    const struct keeper_info *host = keeper_info(node->keeper);
    json_t *capacity = capacity_of(host);
    obj_each(device, node->devices)
        json_object_set_new(capacity, obj_str(device, "resource"),
                            count_of(node->devices, obj_str(device, "resource")));
    obj_set(object, "status.allocatable", json_deep_copy(capacity));
    obj_set(object, "status.capacity", capacity);
    obj_set(object, "status.addresses",
            json_pack("[{s:s, s:s}, {s:s, s:o}]", "type", "InternalIP", "address",
                      node->bridge_ip.text, "type", "Hostname", "address",
                      obj_text(system->nodename)));
    json_t *info = obj_ensure(object, "status.nodeInfo");
    /* The Python client refuses a Node without these. */
    static const char *const blank[] = {"bootID", "kubeProxyVersion", "machineID", "osImage",
                                        "systemUUID"};
    for (size_t i = 0; i < countof(blank); i++)
        obj_set_str(info, blank[i], "");
    obj_set_str(info, "architecture", go_architecture(system->machine));
    obj_set_str(info, "operatingSystem", "linux");
    obj_set_str(info, "kernelVersion", system->release);
    obj_set_str(info, "containerRuntimeVersion", host->runtime);
    obj_set_str(info, "kubeletVersion", "knap-" KNAP_VERSION);
    condition_put(object, CONDITION_READY, CONDITION_TRUE, "KnapReady", "knap runs pods",
                  cluster_now_ms(node->cluster));
}

bool machine_ensure(struct node *node, struct err *err)
{
    struct utsname system = {0};
    uname(&system);
    json_auto_t *object = cluster_get(node->cluster, KIND_NODE, NULL, NODE_NAME);
    bool exists = object != NULL;
    if (!exists)
        object = obj_new(KIND_NODE, NULL, NODE_NAME);
    obj_set_label(object, "kubernetes.io/os", "linux");
    obj_set_label(object, "kubernetes.io/arch", go_architecture(system.machine));
    obj_set_label(object, "kubernetes.io/hostname",
                  name_fault_label_value(system.nodename) ? NODE_NAME : system.nodename);
    label_devices(object, node->devices);

    json_auto_t *stored =
        (exists ? cluster_update : cluster_create)(node->cluster, KIND_NODE, object, NULL, err);
    if (!stored)
        return err_wrap(err, "cannot write Node \"" NODE_NAME "\"");
    describe(stored, node, &system);
    json_auto_t *described = cluster_update_status(node->cluster, KIND_NODE, stored, NULL, err);
    return described || err_wrap(err, "cannot write the status of Node \"" NODE_NAME "\"");
}

static bool reconcile(struct pass *pass, json_t *object, struct err *err)
{
    if (text_eq(pass->name, NODE_NAME))
        return machine_ensure(pass->context, err);
    condition_put(object, CONDITION_READY, CONDITION_FALSE, "NotThisMachine",
                  "Pods run only on Node \"" NODE_NAME "\".", pass->now_ms);
    return true;
}

static void gone(struct pass *pass)
{
    scoped(err_fini) struct err err = {0};
    if (text_eq(pass->name, NODE_NAME) && !machine_ensure(pass->context, &err))
        pass_requeue_after(pass, 1000);
}

const struct controller_type machine_controller = {
    .name = "node",
    .kind = KIND_NODE,
    .reconcile = reconcile,
    .gone = gone,
};
