#include "cli/service/edits.h"

#include "api/admit.h"
#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define ANNOTATION_UPDATED "client.knative.dev/updateTimestamp" /* as kn writes it */
#define LATEST "@latest"

void edits_fini(struct edits *edits)
{
    free(edits->env.items);
    free(edits->traffic.items);
    free(edits->tags.items);
    free(edits->untags.items);
}

static bool parse_count(const char *flag, const char *text, int64_t min, int64_t max,
                        int64_t *count, struct err *err)
{
    return text_to_i64(text, min, max, count) ||
           err_set(err, ERR_INVALID, "%s needs a whole number from %lld to %lld, not \"%s\"", flag,
                   (long long)min, (long long)max, text);
}

/* Its value is bytes from the command line, and must not change on the way. */
static bool edit_variable(json_t *variables, const char *word, struct err *err)
{
    const char *equals = strchr(word, '=');
    size_t name_len = equals                       ? (size_t)(equals - word)
                      : text_has_suffix(word, "-") ? strlen(word) - 1
                                                   : 0;
    json_auto_t *valid = json_string(word);
    if (!name_len || !valid)
        return err_set(err, ERR_INVALID,
                       "--env takes NAME=VALUE in UTF-8, or NAME- to remove one, not \"%s\"", word);
    scoped(free_drop) char *name = xmemdup(word, name_len);
    json_auto_t *next = equals ? json_pack("{s:s, s:s}", "name", name, "value", equals + 1) : NULL;
    /* In its old place, since later variables may refer to it. */
    bool placed = false;
    for (size_t i = json_array_size(variables); i-- > 0;) {
        if (!text_eq(obj_str(json_array_get(variables, i), "name"), name))
            continue;
        if (next)
            json_array_set(variables, i, next);
        else
            json_array_remove(variables, i);
        placed = true;
    }
    if (next && !placed)
        json_array_append(variables, next);
    return true;
}

static bool edit_port(json_t *container, const char *word, struct err *err)
{
    const char *colon = strchr(word, ':');
    int64_t number;
    if (colon && !text_has_prefix(word, "h2c:") && !text_has_prefix(word, "http1:"))
        return err_set(err, ERR_INVALID, "--port takes PORT or h2c:PORT, not \"%s\"", word);
    if (!parse_count("--port", colon ? colon + 1 : word, 1, UINT16_MAX, &number, err))
        return false;
    /* Admission has filled the old port into the probes. */
    int64_t old =
        obj_int(json_array_get(obj_get(container, "ports"), 0), "containerPort", USER_PORT_DEFAULT);
    static const char *const probes[] = {"readinessProbe", "livenessProbe", "startupProbe"};
    for (size_t i = 0; i < countof(probes); i++) {
        json_t *probe = obj_get(container, probes[i]);
        obj_each_key(handler, probe)
            if (obj_int(json_object_get(probe, handler), "port", 0) == old)
                obj_set(json_object_get(probe, handler), "port", json_integer(number));
    }
    obj_set(container, "ports",
            json_pack("[{s:o*, s:I}]", "name", colon ? json_stringn(word, colon - word) : NULL,
                      "containerPort", (json_int_t)number));
    return true;
}

static bool edit_container(const struct edits *edits, json_t *spec, struct err *err)
{
    if (!json_array_size(obj_get(spec, "containers")))
        obj_set(spec, "containers", json_pack("[{}]"));
    json_t *container = serving_container(spec) ?: json_array_get(obj_get(spec, "containers"), 0);
    if (edits->image)
        obj_set_str(container, "image", edits->image);
    for (size_t i = 0; i < edits->env.count; i++)
        if (!edit_variable(obj_ensure_array(container, "env"), edits->env.items[i], err))
            return false;
    return !edits->port || edit_port(container, edits->port, err);
}

static void set_scaling(json_t *template, const char *key, const char *alias, const char *value)
{
    if (value && alias)
        obj_set_annotation(template, alias, NULL);
    if (value)
        obj_set_annotation(template, key, value);
}

static bool edit_template(const struct edits *edits, json_t *template, int64_t now_ns,
                          struct err *err)
{
    json_auto_t *before = json_deep_copy(template);
    int64_t count = 0;
    if (!edit_container(edits, obj_ensure(template, "spec"), err) ||
        (edits->min_scale &&
         !parse_count("--min-scale", edits->min_scale, 0, INT32_MAX, &count, err)) ||
        (edits->max_scale &&
         !parse_count("--max-scale", edits->max_scale, 0, INT32_MAX, &count, err)) ||
        (edits->concurrency &&
         !parse_count("--concurrency", edits->concurrency, 0, INT32_MAX, &count, err)))
        return false;
    if (edits->concurrency)
        obj_set(template, "spec.containerConcurrency", json_integer(count));
    set_scaling(template, PREFIX_AUTOSCALING "min-scale", PREFIX_AUTOSCALING "minScale",
                edits->min_scale);
    set_scaling(template, PREFIX_AUTOSCALING "max-scale", PREFIX_AUTOSCALING "maxScale",
                edits->max_scale);
    set_scaling(template, PREFIX_AUTOSCALING "target", NULL, edits->target);
    if (edits->image && !strchr(edits->image, '@'))
        obj_set_annotation(template, ANNOTATION_UPDATED, time_format_ns(now_ns).text);
    /* A name belongs to one Revision. */
    if (!obj_equal(before, template))
        obj_set(template, "metadata.name", NULL);
    return true;
}

static bool follows_latest(const json_t *target)
{
    return !obj_str(target, "revisionName");
}

/* The target that has this tag or Revision, or that follows the latest. A new one has no traffic.
 */
static json_t *ensure_target(json_t *traffic, const char *name)
{
    bool latest = text_eq(name, LATEST);
    obj_each(target, traffic)
        if (latest ? follows_latest(target)
                   : text_eq(obj_str(target, "tag"), name) ||
                         text_eq(obj_str(target, "revisionName"), name))
            return target;
    json_t *target = json_pack("{s:b, s:o*, s:i}", "latestRevision", latest, "revisionName",
                               latest ? NULL : obj_text(name), "percent", 0);
    json_array_append_new(traffic, target);
    return target;
}

static bool pin_traffic(json_t *traffic, const json_t *service, struct err *err)
{
    const char *serving = obj_str(service, "status.latestReadyRevisionName");
    if (!serving)
        return err_set(err, ERR_INVALID,
                       "--no-traffic needs a Revision that is ready, to keep the traffic");
    obj_each(target, traffic) {
        if (follows_latest(target)) {
            obj_set_str(target, "revisionName", serving);
            obj_set(target, "latestRevision", json_false());
        }
    }
    return true;
}

/* The target that "NAME=VALUE" names, and in *value what follows. */
static json_t *parse_target(json_t *traffic, const char *word, const char **value)
{
    const char *equals = strchr(word, '=');
    if (!equals || equals == word || !equals[1])
        return NULL;
    *value = equals + 1;
    scoped(free_drop) char *name = xmemdup(word, equals - word);
    return ensure_target(traffic, name);
}

static bool remove_tag(json_t *traffic, const char *tag)
{
    json_t *target = obj_find(traffic, "tag", tag);
    if (target)
        obj_set(target, "tag", NULL);
    return target;
}

static bool edit_tags(const struct edits *edits, json_t *traffic, struct err *err)
{
    for (size_t i = 0; i < edits->untags.count; i++)
        if (!remove_tag(traffic, edits->untags.items[i]))
            return err_set(err, ERR_INVALID, "there is no tag \"%s\"", edits->untags.items[i]);
    for (size_t i = 0; i < edits->tags.count; i++) {
        const char *tag = NULL;
        json_t *target = parse_target(traffic, edits->tags.items[i], &tag);
        if (!target)
            return err_set(err, ERR_INVALID,
                           "--tag takes REVISION=TAG or " LATEST "=TAG, not \"%s\"",
                           edits->tags.items[i]);
        remove_tag(traffic, tag);
        if (obj_get(target, "tag")) { /* a second tag needs a target of its own */
            target = json_deep_copy(target);
            obj_set(target, "percent", json_integer(0));
            json_array_append_new(traffic, target);
        }
        obj_set_str(target, "tag", tag);
    }
    return true;
}

static bool edit_percents(const struct flag_list *words, json_t *traffic, struct err *err)
{
    obj_each(target, traffic)
        obj_set(target, "percent", json_integer(0));
    int64_t sum = 0;
    for (size_t i = 0; i < words->count; i++) {
        for (struct slice rest = slice_of(words->items[i]); rest.len;) {
            scoped(free_drop) char *word = slice_dup(slice_cut(&rest, ','));
            if (text_has_suffix(word, "%"))
                word[strlen(word) - 1] = '\0';
            const char *value = NULL;
            json_t *target = parse_target(traffic, word, &value);
            int64_t percent;
            if (!target || !text_to_i64(value, 0, 100, &percent))
                return err_set(err, ERR_INVALID,
                               "--traffic takes a Revision, a tag or " LATEST
                               ", and a percentage, as in " LATEST "=100, not \"%s\"",
                               word);
            obj_set(target, "percent", json_integer(obj_int(target, "percent", 0) + percent));
            sum += percent;
        }
    }
    return sum == 100 || err_set(err, ERR_INVALID,
                                 "--traffic adds up to %lld; give every share, so that it is 100",
                                 (long long)sum);
}

static bool edit_traffic(const struct edits *edits, json_t *service, struct err *err)
{
    if (edits->no_traffic && edits->traffic.count)
        return err_set(err, ERR_INVALID, "give --traffic or --no-traffic, not both");
    if (!edits->no_traffic && !edits->traffic.count && !edits->tags.count && !edits->untags.count)
        return true;
    json_t *traffic = obj_ensure_array(service, "spec.traffic");
    if (!json_array_size(traffic))
        obj_set(ensure_target(traffic, LATEST), "percent", json_integer(100));
    if ((edits->no_traffic && !pin_traffic(traffic, service, err)) ||
        !edit_tags(edits, traffic, err) ||
        (edits->traffic.count && !edit_percents(&edits->traffic, traffic, err)))
        return false;
    for (size_t i = json_array_size(traffic); i-- > 0;)
        if (!obj_int(json_array_get(traffic, i), "percent", 0) &&
            !obj_get(json_array_get(traffic, i), "tag"))
            json_array_remove(traffic, i);
    return true;
}

bool edits_apply(const struct edits *edits, json_t *service, int64_t now_ns, struct err *err)
{
    return edit_template(edits, obj_ensure(service, "spec.template"), now_ns, err) &&
           edit_traffic(edits, service, err);
}
