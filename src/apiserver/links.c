#include "apiserver/links.h"

#include "apiserver/apiserver.h"
#include "apiserver/user.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "cluster/cluster.h"

void links_issue(struct passes *passes, struct api_request *request, struct slice token)
{
    if (!api_method_is(request, "POST")) {
        api_refuse(request, 405, "MethodNotAllowed", "%s takes only POST", request->path);
        return;
    }
    if (!api_authorize(request, &(struct access){.verb = "post", .path = request->path}))
        return;
    json_auto_t *disguise = user_disguise(request->head->fields);
    const struct console_pass *pass =
        passes_issue(passes, token, disguise, cluster_now_ms(request->options->cluster));
    json_auto_t *answer =
        json_pack("{s:s+++, s:s}", "path", LINKS_PAGE_PATH, pass->key, "/#token=", pass->token,
                  "expires", time_format(pass->expires_ms).text);
    api_respond_json(request, 201, answer);
}

void links_serve_page(const struct passes *passes, struct api_request *request)
{
    static const struct http_field fields[] = {
        {SLICE_INIT("Content-Security-Policy"),
         SLICE_INIT("default-src 'self'; base-uri 'none'; form-action 'none'; "
                    "frame-ancestors 'none'; require-trusted-types-for 'script'")},
        {SLICE_INIT("X-Content-Type-Options"), SLICE_INIT("nosniff")},
        {SLICE_INIT("Referrer-Policy"), SLICE_INIT("no-referrer")},
        {SLICE_INIT("Cache-Control"), SLICE_INIT("no-cache, private")},
    };
    const char *key = request->path + strlen(LINKS_PAGE_PATH), *slash = strchr(key, '/'), *type;
    struct slice bytes;
    if (!slash || !passes_find_key(passes, (struct slice){key, (size_t)(slash - key)},
                                   cluster_now_ms(request->options->cluster))) {
        api_respond(request, 401, "text/plain",
                    SLICE("This link has expired. `knap console` prints a new one.\n"));
    } else if (!request->options->find_page(slash + 1, &type, &bytes)) {
        api_refuse(request, 404, "NotFound", "the console has no such file");
    } else {
        http_stream_respond(take(request->stream), 200, type,
                            (struct http_fields){fields, countof(fields)}, bytes);
        api_close(request);
    }
}
