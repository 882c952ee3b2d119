#include "cli/simulate/trials.h"

#include "api/keys.h"
#include "api/kind.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "cli/exit.h"

#define CONFIG_NAME "config-autoscaler"
#define CONCURRENCY_KEY "container-concurrency"

enum {
    TRIALS_MAX = 256
};

/* In its modern spelling, which wins over any other that the files have. */
static char *annotation_for(const char *key)
{
    struct buf name = {0};
    buf_add_text(&name, PREFIX_AUTOSCALING);
    for (const char *c = text_eq(key, "stable-window") ? "window" : key; *c; c++) {
        if (ascii_lower(*c) != *c)
            buf_add_char(&name, '-');
        buf_add_char(&name, ascii_lower(*c));
    }
    return buf_take(&name);
}

static bool is_annotation(const char *key)
{
    scoped(free_drop) char *annotation = annotation_for(key);
    return !scaling_suggest(annotation);
}

static bool check_key(const char *key, struct err *err)
{
    if (is_annotation(key) || text_eq(key, CONCURRENCY_KEY) || config_has_key(CONFIG_NAME, key))
        return true;
    scoped(free_drop) char *annotation = annotation_for(key);
    return exit_usage(err,
                      "--set: \"%s\" is no autoscaling annotation and no key of " CONFIG_NAME
                      "; did you mean \"%s\"?",
                      key, scaling_suggest(annotation) + strlen(PREFIX_AUTOSCALING));
}

/* Each of `trials` with each of the values. */
static json_t *combine(const json_t *trials, const char *set, struct err *err)
{
    struct slice values = slice_of(set);
    if (slice_has_prefix(values, SLICE(PREFIX_AUTOSCALING)))
        values = slice_skip(values, strlen(PREFIX_AUTOSCALING));
    scoped(free_drop) char *key = text_from_bytes(slice_cut(&values, '='));
    if (!values.len) {
        exit_usage(err, "--set takes KEY=VALUE[,VALUE...], such as window=1m,5m, not \"%s\"", set);
        return NULL;
    }
    if (!check_key(key, err))
        return NULL;
    if (json_object_get(json_array_get(trials, 0), key)) {
        exit_usage(err, "--set names %s twice; join its values with commas", key);
        return NULL;
    }

    json_auto_t *combined = json_array();
    obj_each(trial, trials) {
        for (struct slice rest = values; rest.len;) {
            scoped(free_drop) char *value = slice_dup(slice_trim(slice_cut(&rest, ',')));
            json_t *next = json_copy(trial);
            json_object_set_new(next, key, obj_text(value));
            json_array_append_new(combined, next);
        }
        if (json_array_size(combined) > TRIALS_MAX) {
            exit_usage(err, "--set gives more than %d combinations", TRIALS_MAX);
            return NULL;
        }
    }
    return take(combined);
}

json_t *trials_new(const struct flag_list *sets, struct err *err)
{
    json_t *trials = json_pack("[{}]");
    for (size_t i = 0; trials && i < sets->count; i++) {
        json_auto_t *before = trials;
        trials = combine(before, sets->items[i], err);
    }
    if (trials && sets->count)
        json_array_insert_new(trials, 0, json_object());
    return trials;
}

static void take_revision(json_t *base, const json_t *object, const json_t *template)
{
    obj_set_str(base, "name", obj_name(object));
    obj_set(base, "annotations", json_incref(obj_get(template, "metadata.annotations")));
    obj_set(base, "containerConcurrency",
            json_incref(obj_get(template, "spec.containerConcurrency")));
    obj_set(base, "timeoutSeconds", json_incref(obj_get(template, "spec.timeoutSeconds")));
}

json_t *trials_base(const json_t *documents, const char *service, struct err *err)
{
    json_auto_t *base = json_object();
    size_t found = 0;
    obj_each(document, documents) {
        const json_t *object = obj_get(document, "object");
        const struct kind *kind = kind_of(object);
        if (!kind)
            continue;
        if (kind->id == KIND_CONFIG_MAP && text_eq(obj_name(object), CONFIG_NAME))
            obj_set(base, "config", json_incref(obj_get(object, "data")));
        bool templated = kind->id == KIND_SERVICE || kind->id == KIND_CONFIGURATION;
        if (!templated && kind->id != KIND_REVISION)
            continue;
        bool named = text_eq(obj_name(object), service);
        if (named || !found++)
            take_revision(base, object, templated ? obj_get(object, "spec.template") : object);
    }
    bool chosen = service && text_eq(obj_str(base, "name"), service);
    if (found > 1 && !chosen)
        exit_usage(err, "the files have %zu Services; name one of them with --service", found);
    else if (documents && !json_object_size(base))
        exit_usage(err, "the files have no Service, Configuration, Revision or " CONFIG_NAME);
    else
        return take(base);
    return NULL;
}

static json_t *copy_map(const json_t *map)
{
    return json_is_object(map) ? json_deep_copy(map) : json_object();
}

bool trial_apply(const json_t *base, const json_t *trial, struct simulation_setting *setting,
                 struct err *err)
{
    json_auto_t *data = copy_map(obj_get(base, "config"));
    json_auto_t *annotations = copy_map(obj_get(base, "annotations"));
    int64_t concurrency = obj_int(base, "containerConcurrency", 0);
    obj_each_key(key, trial) {
        json_t *value = json_object_get(trial, key);
        scoped(free_drop) char *annotation = annotation_for(key);
        if (is_annotation(key))
            json_object_set(annotations, annotation, value);
        else if (!text_eq(key, CONCURRENCY_KEY))
            json_object_set(data, key, value);
        else if (!text_to_i64(json_string_value(value), 0, INT32_MAX, &concurrency))
            return err_set(err, ERR_INVALID, CONCURRENCY_KEY " must be a whole number, 0 or more");
    }

    scoped(config_fini) struct config config = {0};
    config_init(&config);
    setting->container_concurrency = MAX(concurrency, 0);
    if (!config_apply(&config, CONFIG_NAME, data, err) ||
        !scaling_parse(&config, annotations, setting->container_concurrency, &setting->scaling,
                       err))
        return false;
    setting->progress_deadline_ms = config_progress_deadline_ms(&config, annotations);
    int64_t timeout_s = obj_int(base, "timeoutSeconds", 0);
    setting->timeout_us =
        1000000 * (timeout_s > 0 ? MIN(timeout_s, INT32_MAX) : config.defaults.timeout_seconds);
    return setting->scaling.class == SCALING_KPA ||
           err_set(err, ERR_UNSUPPORTED,
                   "only the class " AUTOSCALER_CLASS_KPA " scales by requests, so no other can be "
                   "replayed");
}

char *trial_describe(const json_t *trial)
{
    struct buf text = {0};
    obj_each_key(key, trial)
        buf_printf(&text, "%s%s=%s", text.len ? " " : "", key,
                   json_string_value(json_object_get(trial, key)));
    if (!text.len)
        buf_add_text(&text, "unchanged");
    return buf_take(&text);
}
