#include "cli/follow.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/uri.h"

enum {
    RESTART_GAP_MS = 1000
};

void follower_fini(struct follower *follower)
{
    client_stream_drop(&follower->stream);
    free(take(follower->version));
}

static void start(struct follower *f)
{
    scoped(buf_fini) struct buf path = {0};
    buf_add_text(&path, f->path);
    uri_add_query(&path, "watch", "true");
    uri_add_query(&path, "allowWatchBookmarks", "true");
    uri_add_query(&path, "resourceVersion", f->version);
    struct client_request request = {.path = path.data, .accept = f->accept, .endless = true};
    f->stream = client_stream_new(f->client, &request);
    f->started_ms = clock_mono_ms();
}

json_t *follower_next(struct follower *follower, struct err *err)
{
    struct slice line;
    while (follower->stream && client_stream_line(follower->stream, &line)) {
        /* A line that was cut short is explained by the stream's end. */
        if (line.data[line.len - 1] != '\n' || !slice_trim(line).len)
            continue;
        json_auto_t *event = obj_parse(line, err);
        if (!event)
            return NULL;
        if (text_eq(obj_str(event, "type"), "ERROR")) {
            client_fail_status(obj_get(event, "object"), err);
            return NULL;
        }
        const char *version = obj_str(event, "object.metadata.resourceVersion");
        if (!text_empty(version)) {
            free(follower->version);
            follower->version = xstrdup(version);
        }
        if (!text_eq(obj_str(event, "type"), "BOOKMARK"))
            return take(event);
    }
    if (follower->stream && client_stream_ended(follower->stream, err))
        client_stream_drop(&follower->stream);
    if (!follower->stream && !err->code &&
        (!follower->started_ms || clock_mono_ms() - follower->started_ms >= RESTART_GAP_MS))
        start(follower);
    return NULL;
}
