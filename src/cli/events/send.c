/* knap events send. It goes through the API, so it works from wherever kubectl does. */
#include <inttypes.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/events/topics.h"
#include "cli/exit.h"
#include "cli/files/encoding.h"
#include "cli/output.h"
#include "cloudevent/json_format.h"

enum {
    MAX_FILE_BYTES = 128 << 20
};

static bool read_input(const char *path, struct buf *out, struct err *err)
{
    return text_eq(path, "-") ? fd_read_all(STDIN_FILENO, MAX_FILE_BYTES, out, err)
                              : file_read(AT_FDCWD, path, MAX_FILE_BYTES, out, err);
}

/* Only UTF-16 is decoded, so that a payload in UTF-8 keeps its every byte. */
static bool read_json_text(const char *path, struct buf *out, struct err *err)
{
    if (!read_input(path, out, err))
        return false;
    if (!memchr(buf_slice(out).data, '\0', out->len))
        return true;
    scoped(buf_fini) struct buf wide = *out;
    *out = (struct buf){0};
    return encoding_decode(buf_slice(&wide), out, err) || err_wrap(err, "%s", path);
}

/* One event in the JSON format, or an array of them. */
static bool events_of_file(const char *path, json_t *list, struct err *err)
{
    scoped(buf_fini) struct buf bytes = {0};
    if (!read_json_text(path, &bytes, err))
        return false;
    struct slice text = buf_slice(&bytes);
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    struct ce_batch batch;
    bool many = text.data[strspn(text.data, "\xef\xbb\xbf \t\r\n")] == '[';
    if (many ? !ce_batch_open(&batch, text, err) : !ce_json_read(&event, text, err))
        return err_wrap(err, "%s", text_eq(path, "-") ? "standard input" : path);
    if (!many)
        json_array_append_new(list, ce_json_object(&event));
    while (many && ce_batch_next(&batch, &event))
        json_array_append_new(list, ce_json_object(&event));
    return true;
}

static const char *media_type_of(struct slice data)
{
    if (!data.len)
        return NULL;
    if (ce_is_json(data))
        return "application/json";
    return utf8_valid(data) && !memchr(data.data, '\0', data.len) ? "text/plain"
                                                                  : "application/octet-stream";
}

static bool event_of_flags(const struct events *events, json_t *list, struct err *err)
{
    scoped(buf_fini) struct buf data = {0};
    if (events->data_file && !read_input(events->data_file, &data, err))
        return false;
    char uuid[UUID_SIZE];
    random_uuid(uuid);
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    ce_start(&event, slice_of(events->id ?: uuid), slice_of(events->source ?: "knap-events"),
             slice_of(events->type));
    ce_set_time(&event, SLICE("time"), clock_wall_ns());
    event.data = events->data ? slice_of(events->data) : buf_slice(&data);
    const char *content_type = events->content_type ?: media_type_of(event.data);
    if (content_type)
        event.core[CE_DATACONTENTTYPE] = slice_of(content_type);
    if (events->subject)
        event.core[CE_SUBJECT] = slice_of(events->subject);
    for (size_t i = 0; i < events->extensions.count; i++) {
        const char *pair = events->extensions.items[i], *equals = strchr(pair, '=');
        if (!equals)
            return exit_usage(err, "--extension takes NAME=VALUE, not \"%s\"", pair);
        ce_set(&event, (struct slice){pair, (size_t)(equals - pair)}, slice_of(equals + 1));
    }
    if (!ce_check(&event, err))
        return exit_with(EXIT_USAGE);
    json_array_append_new(list, ce_json_object(&event));
    return true;
}

static bool post(struct events *events, const json_t *topic, const json_t *event, struct err *err)
{
    scoped(buf_fini) struct buf path = topic_path(events, topic, "");
    const struct client_request request = {
        .method = "POST", .path = path.data, .content_type = CE_JSON_TYPE, .body = event};
    json_auto_t *answer = replicas_call(&events->replicas, 0, request, err);
    if (!answer)
        return false;
    int64_t count = obj_int(answer, "count", 0);
    json_auto_t *label = topic_label(topic);
    json_auto_t *outcome = json_pack("{s:O, s:O, s:I}", "id", obj_get(event, "id"), "to", label,
                                     "subscribers", (json_int_t)count);
    scoped(free_drop) char *line =
        events->json
            ? obj_dump(outcome)
            : xasprintf("event %s stored in %s for %" PRId64 " subscriber%s", obj_str(event, "id"),
                        json_string_value(label), count, count == 1 ? "" : "s");
    puts(line);
    return true;
}

static bool check_flags(const struct events *events, struct err *err)
{
    if (events->file &&
        (events->type || events->id || events->source || events->subject || events->data ||
         events->data_file || events->content_type || events->extensions.count))
        return exit_usage(err, "-f holds whole events; for only a payload, use --data-file");
    if (!events->file && !events->type)
        return exit_usage(err, "`knap events send` needs --type, or -f with whole events");
    if (events->data && events->data_file)
        return exit_usage(err, "give --data or --data-file, not both");
    return true;
}

bool events_send(struct events *events, struct err *err)
{
    json_auto_t *list = json_array();
    if (!check_flags(events, err) || !(events->file ? events_of_file(events->file, list, err)
                                                    : event_of_flags(events, list, err)))
        return false;
    json_auto_t *topic = topics_find_one(events, err);
    if (!topic)
        return false;
    obj_each(event, list)
        if (!post(events, topic, event, err))
            return err_wrap(err, "event %s", obj_str(event, "id"));
    return true;
}
