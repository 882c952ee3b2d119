#include "eventing/inspect/inspect.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/delay.h"
#include "base/json.h"
#include "base/text.h"
#include "cloudevent/json_format.h"
#include "cloudevent/stored.h"

/* A waiting read looks at the log's end this often, so that accepting an event need wake no one. */
enum {
    LOOK_MS = 50
};

struct inspection {
    struct plane *plane;
    struct inspect_request request;
    struct plane_errand *errand;
    struct delay *look;
    int64_t deadline_ms;
    inspection_done_fn *done;
    void *arg;
};

void inspection_free(struct inspection *inspection)
{
    if (!inspection)
        return;
    plane_errand_cancel(inspection->errand);
    delay_free(inspection->look);
    free(inspection);
}

static json_t *item_json(const struct plane_item *item)
{
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    return json_pack("{s:I, s:s, s:b, s:o*, s:O*}", "position", (json_int_t)item->position,
                     "stored", time_format_ns(item->stored_ms * 1000000).text, "replayed",
                     item->replayed, "event",
                     ce_load(&event, item->event) ? ce_json_object(&event) : NULL, "deliveries",
                     item->deliveries);
}

static void on_page(void *arg, const struct plane_page *page, const struct err *failure)
{
    struct inspection *inspection = arg;
    inspection->errand = NULL;
    json_auto_t *answer = NULL;
    if (!failure) {
        answer = json_pack("{s:[], s:I, s:b}", "items", "next", (json_int_t)page->next, "more",
                           page->more);
        for (size_t i = 0; i < page->count; i++)
            json_array_append_new(obj_get(answer, "items"), item_json(&page->items[i]));
    }
    inspection->done(inspection->arg, answer, failure);
}

static void on_count(void *arg, int64_t count, const struct err *failure)
{
    struct inspection *inspection = arg;
    inspection->errand = NULL;
    scoped(err_fini) struct err partly = {0};
    if (failure && count && inspection->request.action != INSPECT_SEND) {
        err_set(&partly, failure->code, "stopped after %" PRId64 " events: %s", count,
                failure->message);
        failure = &partly;
    }
    json_auto_t *answer = failure ? NULL : json_pack("{s:I}", "count", (json_int_t)count);
    inspection->done(inspection->arg, answer, failure);
}

/* The position of the next event. -1 for a topic that does not exist, which a read then reports. */
static int64_t end_of(const struct inspection *inspection)
{
    struct plane_topic_state state;
    return plane_read_topic(inspection->plane, inspection->request.query.topic, &state)
               ? state.extent.end
               : -1;
}

static bool read_or_wait(struct inspection *inspection, struct err *err)
{
    const struct inspect_request *request = &inspection->request;
    int64_t end = end_of(inspection);
    if (request->wait && end >= 0 && end <= request->query.from &&
        clock_mono_ms() < inspection->deadline_ms) {
        delay_start(inspection->look, LOOK_MS);
        return true;
    }
    size_t limit = (size_t)MIN(request->limit ?: INSPECT_MAX_ITEMS, INSPECT_MAX_ITEMS);
    inspection->errand =
        plane_read(inspection->plane, &request->query, limit, on_page, inspection, err);
    return inspection->errand;
}

static void on_look(void *arg)
{
    struct inspection *inspection = arg;
    scoped(err_fini) struct err err = {0};
    if (!read_or_wait(inspection, &err))
        inspection->done(inspection->arg, NULL, &err);
}

static bool start(struct inspection *inspection, uv_loop_t *loop, struct err *err)
{
    struct plane *plane = inspection->plane;
    struct inspect_request *request = &inspection->request;
    struct plane_query *query = &request->query;
    switch (request->action) {
    case INSPECT_READ:
        if (request->last >= 0)
            query->from = MAX(query->from, end_of(inspection) - request->last);
        inspection->look = delay_new(loop, on_look, inspection);
        inspection->deadline_ms = clock_mono_ms() + INSPECT_MAX_WAIT_MS;
        return read_or_wait(inspection, err);
    case INSPECT_SEND:
        inspection->errand =
            plane_append(plane, query->topic, take(request->event), on_count, inspection, err);
        break;
    case INSPECT_REPLAY:
        /* With no bound at all, a slip of the hand would deliver the whole log again. */
        if (!query->failed && !query->id && !query->since_ms && !query->from)
            return err_set(err, ERR_MALFORMED, "a replay needs since, from, id or failed");
        inspection->errand = plane_replay(plane, query, on_count, inspection, err);
        break;
    case INSPECT_DISCARD:
        query->failed = true;
        inspection->errand = plane_discard(plane, query, on_count, inspection, err);
        break;
    }
    return inspection->errand;
}

struct inspection *inspection_new(uv_loop_t *loop, struct plane *plane,
                                  const struct inspect_request *request, inspection_done_fn *done,
                                  void *arg, struct err *err)
{
    struct inspection *inspection = xmalloc(sizeof *inspection);
    *inspection =
        (struct inspection){.plane = plane, .request = *request, .done = done, .arg = arg};
    if (start(inspection, loop, err))
        return inspection;
    inspection_free(inspection);
    return NULL;
}

json_t *inspect_topics(struct plane *plane, const char *ns)
{
    json_auto_t *report = plane_report(plane);
    json_t *items = json_array();
    obj_each(topic, report)
        if (text_eq(obj_str(topic, "namespace"), ns))
            json_array_append(items, topic);
    return json_pack("{s:o}", "items", items);
}
