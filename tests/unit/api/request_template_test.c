#include "unit.h"

#include "api/config.h"
#include "api/request_template.h"
#include "base/text.h"

#define AGENT "it's \"x\"\\ <&=>\t"

static const struct request_header headers[] = {
    {SLICE_INIT("user-agent"), SLICE_INIT(AGENT "\xff")},
    {SLICE_INIT("x-b3-traceid"), SLICE_INIT("a")},
    {SLICE_INIT("X-B3-TRACEID"), SLICE_INIT("b")},
};

static const struct request_facts facts = {
    .texts = {[REQUEST_METHOD] = SLICE_INIT("GET"),
              [REQUEST_TARGET] = SLICE_INIT("/a?b=\"c"),
              [REQUEST_REVISION] = SLICE_INIT("r")},
    .headers = headers,
    .header_count = countof(headers),
    .status = 503,
    .content_length = -1,
    .latency_us = 1250,
};

static void test_templates(void **state)
{
    static const struct {
        const char *text, *result, *error;
    } rows[] = {
        {"{{.Request.Method}} {{.Response.Code}} {{.Response.Latency}} {{.Request.ContentLength}}",
         "GET 503 0.00125 -1"},
        {"{{.Request.URL}} {{.Request.URL.Path}} {{.Request.URL.RawQuery | js}}",
         "/a?b=\"c /a b\\u003D\\\"c"},
        {"{{index .Request.Header \"X-B3-Traceid\"}}{{index .Request.Header \"None\"}}", "[a b][]"},
        {"{{index (index .Request.Header \"X-B3-Traceid\") 1}}", "b"},
        {"{{.Request.Header.Get \"X-b3-TraceId\"}}|{{js (.Request.Header.Get \"None\")}}|", "a||"},
        {"{{if ge .Response.Code 500}}{{.Revision.Name}}{{end}}{{if lt .Response.Code "
         "503}}x{{end}}",
         "r"},
        {"{{if eq .Response.Code 200 503}}y{{end}}{{if gt .Response.Latency 0.001}}z{{end}}", "yz"},
        {"{{.Request.Nope}}", NULL, "there is no field .Nope"},
        {"{{.Request.Header}}", NULL, "a map cannot be printed"},
        {"{{printf \"%d\" .Response.Code}}", NULL, "one of index, js"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(buf_fini) struct buf out = {0};
        scoped(err_fini) struct err err = {0};
        bool ok = request_template_render(rows[i].text, &facts, &out, &err);
        if (ok ? !text_eq(out.data, rows[i].result)
               : !rows[i].error || !strstr(err.message, rows[i].error))
            fail_msg("%s: %s", rows[i].text, ok ? out.data : err.message);
    }
}

static void test_default_line_is_json_whatever_the_client_sends(void **state)
{
    scoped(buf_fini) struct buf out = {0};
    scoped(err_fini) struct err err = {0};
    assert_true(request_template_render(request_template_default, &facts, &out, &err));
    json_auto_t *line = obj_parse(buf_slice(&out), &err);
    assert_string_equal(obj_str(line, "httpRequest.userAgent"), AGENT "\xef\xbf\xbd");
    assert_string_equal(obj_str(line, "httpRequest.requestUrl"), "/a?b=\"c");
    assert_int_equal(obj_int(line, "httpRequest.status", 0), 503);
}

static void test_settings(void **state)
{
    static const struct {
        const char *data;
        enum metrics_names names;
        const char *error;
    } rows[] = {
        {"{}", METRICS_1_14},
        {"{metrics.backend-destination: prometheus}", METRICS_1_14},
        {"{metrics-protocol: prometheus, metrics.backend-destination: prometheus}", METRICS_OTEL},
        {"{request-metrics-protocol: prometheus}", METRICS_OTEL},
        {"{metrics-protocol: prometheus, metrics-names: '1.14'}", METRICS_1_14},
        {"{metrics-names: both}", METRICS_BOTH},
        {"{metrics-names: new}", .error = "metrics-names"},
        {"{tracing-protocol: http/protobuf}", .error = "tracing-endpoint: is required"},
        {"{logging.request-log-template: '{{'}", METRICS_1_14},
        {"{logging.request-log-template: '{{', logging.enable-request-log: 'true'}",
         .error = "logging.request-log-template: expected"},
    };
    for (size_t i = 0; i < countof(rows); i++) {
        scoped(config_fini) struct config config = {0};
        scoped(err_fini) struct err err = {0};
        json_auto_t *data = unit_yaml(rows[i].data);
        config_init(&config);
        bool ok = config_apply(&config, "config-observability", data, &err);
        if (ok ? rows[i].error || config.observability.metrics_names != rows[i].names
               : !rows[i].error || !strstr(err.message, rows[i].error))
            fail_msg("%s: %s", rows[i].data, err.message ?: "other names, or no error");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_templates),
        cmocka_unit_test(test_default_line_is_json_whatever_the_client_sends),
        cmocka_unit_test(test_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
