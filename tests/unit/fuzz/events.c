/* The laws of CloudEvents and CESQL. */
#include "fuzz/laws.h"

#include "base/alloc.h"
#include "base/json.h"
#include "cloudevent/binding.h"
#include "cloudevent/cesql.h"
#include "cloudevent/json_format.h"
#include "cloudevent/matcher.h"
#include "cloudevent/stored.h"

/* Apart from the spaces around a value, which HTTP drops, and a datacontenttype that JSON adds. */
static void require_same_attributes(const struct ce_event *a, const struct ce_event *b)
{
    for (enum ce_core core = 0; core < CE_CORE_COUNT; core++)
        if (a->core[core].data)
            require(b->core[core].data &&
                    slice_eq(slice_trim(a->core[core]), slice_trim(b->core[core])));
        else
            require(!b->core[core].data || core == CE_DATACONTENTTYPE);
    require(a->extension_count == b->extension_count);
    for (size_t i = 0; i < a->extension_count; i++)
        require(slice_eq(slice_trim(a->extensions[i].value),
                         slice_trim(ce_get(b, a->extensions[i].name).value)));
}

static void check_stored(const struct ce_event *event, struct ce_event *again)
{
    size_t size = ce_stored_size(event);
    scoped(free_drop) char *bytes = xmalloc(size);
    ce_store(event, bytes);
    require(!ce_load(again, (struct slice){bytes, size - 1}));
    require(ce_load(again, (struct slice){bytes, size}) && slice_eq(again->data, event->data));
    require_same_attributes(event, again);
}

static void check_binary(struct ce_event *event, struct ce_event *again, struct err *err)
{
    struct ce_header headers[CE_MAX_HEADERS];
    ce_fini(again);
    for (size_t i = 0, count = ce_write_headers(event, CE_HTTP, headers); i < count; i++)
        require(ce_read_header(again, CE_HTTP, headers[i].name, headers[i].value));
    if (ce_read_mode(again) != CE_BINARY) /* its payload is itself an event */
        return;
    require(ce_read_body(again, event->data, err));
    require_same_attributes(event, again);
}

static void check_json(const struct ce_event *event, struct ce_event *again, struct err *err)
{
    scoped(buf_fini) struct buf text = {0};
    json_auto_t *object = ce_json_object(event);
    obj_write(&text, object);
    require(ce_json_read(again, buf_slice(&text), err) && slice_eq(again->data, event->data));
    require_same_attributes(event, again);
    if (ce_get(event, SLICE("datacontentencoding")).value.data) /* 0.3 reads `data` by it */
        return;
    buf_truncate(&text, 0);
    ce_json_write(&text, event);
    require(ce_json_read(again, buf_slice(&text), err));
    require(slice_eq(again->data, event->data) ||
            (ce_is_json(event->data) && slice_eq(again->data, slice_trim(event->data))));
    require_same_attributes(event, again);
}

static void check_event(struct ce_event *event)
{
    scoped(err_fini) struct err err = {0};
    scoped(ce_fini) struct ce_event again;
    ce_init(&again);
    check_stored(event, &again);
    check_binary(event, &again, &err);
    check_json(event, &again, &err);
}

static bool read_message(struct ce_event *event, struct slice rest, struct err *err)
{
    ce_fini(event);
    for (struct slice line; (line = slice_cut(&rest, '\n')).len;) {
        struct slice name = slice_cut(&line, ':');
        ce_read_header(event, CE_HTTP, name, slice_trim(line));
    }
    return ce_read_body(event, rest, err);
}

void laws_of_events(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    ce_load(&event, input);
    if (read_message(&event, input, &err))
        check_event(&event);
    if (ce_json_read(&event, input, &err))
        check_event(&event);
    struct ce_batch batch;
    if (ce_batch_open(&batch, input, &err)) {
        for (; ce_batch_next(&batch, &event); batch.count--)
            check_event(&event);
        require(batch.count == 0);
    }
    /* jansson refuses more than the grammar does, such as large integers, but never less. */
    json_auto_t *value = json_loadb(input.data, input.len, JSON_DECODE_ANY, NULL);
    require(!value || memchr(input.data, '\0', input.len) || ce_is_json(input));
}

void laws_of_cesql(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    scoped(ce_fini) struct ce_event event;
    ce_init(&event);
    ce_start(&event, SLICE("1"), SLICE("/a/b"), SLICE("a.b"));
    ce_set(&event, SLICE("s"), SLICE("Äb_ %"));
    ce_set_integer(&event, SLICE("n"), 5);
    ce_set_typed(&event, (struct ce_attribute){SLICE("b"), SLICE("true"), CE_BOOLEAN});

    scoped(free_drop) char *text = slice_dup(input);
    scoped(cesql_drop) struct cesql *expression = cesql_parse(text, &err);
    if (!expression) {
        require(slice_has_prefix(slice_of(err.message), SLICE("at position ")));
        return;
    }
    bool passes = cesql_passes(expression, &event);
    json_auto_t *spec = json_pack("{s:[{s:s}]}", "filters", "cesql", text);
    scoped(ce_filter_drop) struct ce_filter *filter = spec ? ce_filter_new(spec, &err) : NULL;
    if (!filter)
        return;
    struct ce_matcher *matcher = ce_matcher_new(&filter, 1);
    uint32_t passed;
    require(ce_matcher_run(matcher, &event, &passed) == passes);
    ce_matcher_free(matcher);
}
