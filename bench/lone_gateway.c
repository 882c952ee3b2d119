/* The gateway and its metrics in front of one pod, for valgrind, which lacks the system calls with
 * which `knap serve` confines itself. It serves until it is sent SIGTERM.
 *
 *     lone_gateway DATABASE LISTEN METRICS POD < [Revision, Ingress] as JSON */
#include <signal.h>
#include <stdio.h>

#include "api/object.h"
#include "base/file.h"
#include "cluster/local.h"
#include "gateway/gateway.h"
#include "telemetry/telemetry.h"

static void must(bool ok, const struct err *err)
{
    if (!ok) {
        fprintf(stderr, "lone_gateway: %s\n", err->message);
        exit(1);
    }
}

static int listen_on(const char *text, struct err *err)
{
    union address address;
    int fd = address_parse(text, &address, err) ? address_listen(&address, err) : -1;
    must(fd >= 0, err);
    return fd;
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    uv_stop(handle->loop);
}

int main(int argc, char **argv)
{
    scoped(err_fini) struct err err = {0};
    scoped(buf_fini) struct buf input = {0};
    union address pod;
    must(argc == 5 || err_set(&err, ERR_INVALID, "takes four arguments"), &err);
    must(address_parse(argv[4], &pod, &err) && fd_read_all(0, 1 << 20, &input, &err), &err);
    json_auto_t *objects = obj_parse(buf_slice(&input), &err);
    must(objects, &err);

    uv_loop_t *loop = uv_default_loop();
    struct cluster *cluster = cluster_open_local(loop, argv[1], &err);
    must(cluster, &err);
    obj_each(object, objects) {
        json_auto_t *stored = cluster_create(cluster, kind_of(object)->id, object, NULL, &err);
        must(stored, &err);
    }

    struct telemetry *telemetry = telemetry_new(
        loop, &(struct telemetry_options){.metrics_fd = listen_on(argv[3], &err)}, &err);
    must(telemetry, &err);
    telemetry_configure(telemetry, cluster_config(cluster));
    const struct gateway_listener listener = {.fd = listen_on(argv[2], &err)};
    const struct gateway_options options = {
        .listeners = &listener, .listener_count = 1, .workers = 1, .internal_ip = "127.0.0.1"};
    struct gateway *gateway = gateway_new(cluster, &options, &err);
    must(gateway, &err);
    const json_t *revision = json_array_get(objects, 0);
    gateway_pod_ready(gateway, obj_namespace(revision), obj_name(revision), "pod", &pod);

    uv_signal_t term;
    uv_signal_init(loop, &term);
    uv_signal_start(&term, on_signal, SIGTERM);
    uv_run(loop, UV_RUN_DEFAULT);
    gateway_free(gateway);
    telemetry_free(telemetry);
    cluster_free(cluster);
    return 0;
}
