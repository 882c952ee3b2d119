#include "cli/wiring/console_api.h"

#include "apiserver/apiserver.h"
#include "apiserver/request.h"
#include "base/alloc.h"
#include "base/text.h"

static bool may(void *arg, const char *verb, enum kind_id id, const char *ns, const char *name,
                struct err *err)
{
    const struct api_request *request = arg;
    const struct kind *kind = kind_get(id);
    const struct access access = {
        .verb = verb, .group = kind->group, .resource = kind->plural, .ns = ns, .name = name};
    return api_check(request, &access, err);
}

void console_api_answer(struct api_request *request, struct slice body,
                        const struct console_call *sources)
{
    scoped(free_drop) char *method = text_from_bytes(request->head->method);
    const char *below = request->path + strlen(API_CONSOLE_PATH);
    struct console_call call = *sources;
    call.cluster = request->options->cluster;
    call.method = method;
    call.path = below + (*below == '/');
    call.since = api_query(request, "since");
    call.after = api_query(request, "after");
    call.body = body;
    call.user = request->user;
    call.may = may;
    call.may_arg = request;
    scoped(err_fini) struct err err = {0};
    json_auto_t *answer = console_answer(&call, &err);
    if (!answer)
        api_fail(request, &err);
    else if (api_method_is(request, "GET"))
        api_respond_json(request, 200, answer);
    else
        api_respond_synced(request, 200, answer);
}

bool console_api_find_page(const char *name, const char **type, struct slice *bytes)
{
    struct console_file file;
    if (!console_find_file(name, &file))
        return false;
    *type = file.type;
    *bytes = file.bytes;
    return true;
}
