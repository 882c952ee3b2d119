#include "telemetry/telemetry.h"

#include "api/request_template.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "http/url.h"
#include "telemetry/meter_private.h"
#include "telemetry/metrics_server.h"
#include "telemetry/printer.h"
#include "telemetry/request_log.h"
#include "telemetry/span_export.h"

enum {
    SWEEP_MS = 60000
};

struct telemetry {
    uv_async_t measured;
    struct delay *sweep; /* armed only while there are tallies to expire */
    struct http_loop *http;
    struct metrics_server *server;
    struct span_export *export;
    bool warned_of_push, warned_of_grpc;
};

static void sweep(void *arg)
{
    struct telemetry *telemetry = arg;
    if (!list_empty(tallies_gather(clock_mono_ms())))
        delay_start(telemetry->sweep, SWEEP_MS);
}

static void on_measured(uv_async_t *async)
{
    struct telemetry *telemetry = async->data;
    if (!delay_armed(telemetry->sweep))
        delay_start(telemetry->sweep, SWEEP_MS);
}

static void on_fresh(void *arg)
{
    struct telemetry *telemetry = arg;
    uv_async_send(&telemetry->measured);
}

struct telemetry *telemetry_new(uv_loop_t *loop, const struct telemetry_options *options,
                                struct err *err)
{
    struct telemetry *telemetry = xcalloc(1, sizeof *telemetry);
    uv_async_init(loop, &telemetry->measured, on_measured);
    telemetry->measured.data = telemetry;
    telemetry->sweep = delay_new(loop, sweep, telemetry);
    telemetry->http = http_loop_new(loop);
    telemetry->export = span_export_new(loop, telemetry->http);
    meters_watch(on_fresh, telemetry);
    if (options->metrics_fd < 0)
        return telemetry;
    telemetry->server =
        metrics_server_new(loop, telemetry->http, options->metrics_fd, &options->hooks, err);
    if (telemetry->server)
        return telemetry;
    telemetry_free(telemetry);
    return NULL;
}

/* Once for each time that the setting is made. */
static void warn_if(bool *warned, bool applies, const char *text)
{
    if (applies && !*warned)
        log_warn("telemetry", "config-observability: %s", text);
    *warned = applies;
}

static bool is_push(const char *protocol)
{
    return !text_eq(protocol, "none") && !text_eq(protocol, "prometheus");
}

/* As OpenTelemetry's exporter reads an endpoint: https without a scheme, and the standard path
 * without one. */
static char *otlp_url(const char *endpoint)
{
    scoped(free_drop) char *text =
        xasprintf("%s%s", strstr(endpoint, "://") ? "" : "https://", endpoint);
    scoped(err_fini) struct err err = {0};
    struct http_url url;
    bool pathless = http_url_parse(slice_of(text), &url, &err) && !url.target.len;
    return pathless ? xasprintf("%s/v1/traces", text) : take(text);
}

static void configure_tracing(struct span_export *export, const struct config *config)
{
    const struct config_observability *today = &config->observability;
    const struct config_tracing *old = &config->tracing;
    if (text_eq(today->tracing_protocol, "http/protobuf")) {
        scoped(free_drop) char *url = otlp_url(today->tracing_endpoint);
        span_export_set(export, SPAN_WIRE_OTLP, url, today->tracing_sampling_rate);
    } else if (text_eq(today->tracing_protocol, "stdout")) {
        span_export_set(export, SPAN_WIRE_STDOUT, NULL, 1);
    } else if (!*today->tracing_protocol && text_eq(old->backend, "zipkin")) {
        span_export_set(export, SPAN_WIRE_ZIPKIN, old->zipkin_endpoint,
                        old->debug ? 1 : old->sample_rate);
    } else {
        span_export_set(export, SPAN_WIRE_NONE, NULL, 0);
    }
}

void telemetry_configure(struct telemetry *telemetry, const struct config *config)
{
    const struct config_observability *c = &config->observability;
    if (telemetry->server)
        metrics_server_set_names(
            telemetry->server, (struct scrape_names){.of_1_14 = c->metrics_names != METRICS_OTEL,
                                                     .of_otel = c->metrics_names != METRICS_1_14});
    configure_tracing(telemetry->export, config);
    const char *template =
        *c->request_log_template ? c->request_log_template : request_template_default;
    request_log_set(c->request_log ? template : NULL, c->probe_request_log);

    warn_if(
        &telemetry->warned_of_push,
        is_push(c->metrics_protocol) || is_push(c->request_metrics_protocol),
        "knap does not push metrics; have the collector scrape /metrics at the --metrics address");
    warn_if(&telemetry->warned_of_grpc, text_eq(c->tracing_protocol, "grpc"),
            "knap exports no spans by grpc; use tracing-protocol http/protobuf and the collector's "
            "HTTP port, usually 4318");
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void telemetry_free(struct telemetry *telemetry)
{
    if (!telemetry)
        return;
    printer_stop();
    request_log_set(NULL, false);
    meters_watch(NULL, NULL);
    metrics_server_free(telemetry->server);
    span_export_free(telemetry->export);
    http_loop_free(telemetry->http);
    delay_free(telemetry->sweep);
    tallies_clear();
    uv_close((uv_handle_t *)&telemetry->measured, on_closed);
}
