#include "api/request_template.h"

#include "api/template.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

const char request_template_default[] =
    "{\"httpRequest\": {\"requestMethod\": \"{{.Request.Method}}\", "
    "\"requestUrl\": \"{{js .Request.RequestURI}}\", "
    "\"requestSize\": \"{{.Request.ContentLength}}\", \"status\": {{.Response.Code}}, "
    "\"responseSize\": \"{{.Response.Size}}\", \"userAgent\": \"{{js .Request.UserAgent}}\", "
    "\"remoteIp\": \"{{js .Request.RemoteAddr}}\", \"serverIp\": \"{{.Revision.PodIP}}\", "
    "\"referer\": \"{{js .Request.Referer}}\", \"latency\": \"{{.Response.Latency}}s\", "
    "\"protocol\": \"{{.Request.Proto}}\"}, \"traceId\": \"{{.TraceID}}\", "
    "\"time\": \"{{.Time}}\", \"waited\": \"{{.Response.Waited}}s\", "
    "\"namespace\": \"{{.Revision.Namespace}}\", \"service\": \"{{js .Revision.Service}}\", "
    "\"revision\": \"{{.Revision.Name}}\", \"reason\": \"{{.Response.Reason}}\"}";

static json_t *text_value(struct slice bytes)
{
    scoped(free_drop) char *text = text_from_bytes(bytes);
    return json_string_nocheck(text);
}

static json_t *request_value(const struct request_facts *facts)
{
    json_t *headers = template_headers_new();
    for (size_t i = 0; i < facts->header_count; i++)
        template_headers_add(headers, facts->headers[i].name, text_value(facts->headers[i].value));

    const struct slice *texts = facts->texts;
    struct slice query = texts[REQUEST_TARGET], path = slice_cut(&query, '?');
    json_t *url = json_pack("{s:o, s:o, s:o}", "Path", text_value(path), "RawQuery",
                            text_value(query), TEMPLATE_STRING, text_value(texts[REQUEST_TARGET]));
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:I, s:o, s:o, s:o, s:o}", "Method",
        text_value(texts[REQUEST_METHOD]), "RequestURI", text_value(texts[REQUEST_TARGET]), "Host",
        text_value(texts[REQUEST_HOST]), "Proto", text_value(texts[REQUEST_PROTOCOL]), "RemoteAddr",
        text_value(texts[REQUEST_PEER]), "ContentLength", (json_int_t)facts->content_length,
        "UserAgent", template_headers_get(headers, SLICE("User-Agent")), "Referer",
        template_headers_get(headers, SLICE("Referer")), "URL", template_struct(url), "Header",
        headers);
}

bool request_template_render(const char *text, const struct request_facts *facts, struct buf *out,
                             struct err *err)
{
    const struct slice *texts = facts->texts;
    json_t *response = json_pack(
        "{s:i, s:I, s:f, s:f, s:o}", "Code", facts->status, "Size",
        (json_int_t)facts->response_bytes, "Latency", (double)facts->latency_us / 1e6, "Waited",
        (double)facts->waited_us / 1e6, "Reason", text_value(texts[REQUEST_REASON]));
    json_t *revision = json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o}", "Name", text_value(texts[REQUEST_REVISION]), "Namespace",
        text_value(texts[REQUEST_NAMESPACE]), "Service", text_value(texts[REQUEST_SERVICE]),
        "Configuration", text_value(texts[REQUEST_CONFIGURATION]), "PodName",
        text_value(texts[REQUEST_POD]), "PodIP", text_value(texts[REQUEST_POD_IP]));
    json_auto_t *values = json_pack(
        "{s:o, s:o, s:o, s:o, s:s}", "Request", template_struct(request_value(facts)), "Response",
        template_struct(response), "Revision", template_struct(revision), "TraceID",
        text_value(texts[REQUEST_TRACE_ID]), "Time", time_format_ns(facts->arrived_wall_ns).text);
    return template_render(text, values, out, err);
}
