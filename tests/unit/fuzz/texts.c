/* The laws of the small languages inside objects, and of the zone files that cron depends on. */
#include "fuzz/laws.h"

#include <time.h>

#include "api/image_ref.h"
#include "api/request_template.h"
#include "api/selector.h"
#include "api/template.h"
#include "base/alloc.h"
#include "base/cron.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"

enum {
    TEXT_MAX = 16 << 10, /* well below the parsers' own limits, which the laws would have to know */
    BEFORE_SPRING_S = 1774745000, /* half an hour or so before Europe's clocks change in 2026 */
};

static char *text_of(struct slice input)
{
    return xmemdup(input.data, MIN(input.len, TEXT_MAX));
}

static void check_selector(const struct selector *selector, const json_t *labels)
{
    bool matches = selector_matches(selector, labels);
    require(matches || !selector_empty(selector));
    json_auto_t *object = json_pack("{s:{s:O}}", "metadata", "labels", labels);
    require(selector_matches_object(selector, object) == matches);
    obj_each_key(key, labels) {
        const char *needed = selector_required(selector, key);
        require(!matches || !needed || text_eq(needed, obj_str(labels, key)));
    }
}

void laws_of_selectors(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *text = text_of(input);
    json_auto_t *labels = json_pack("{s:s, s:s, s:s}", "a", "b", "c", "", "n", "5");

    scoped(selector_drop) struct selector *fields =
        selector_parse_fields(kind_get(KIND_POD), text, &err);
    json_auto_t *pod = json_pack("{s:{s:s}}", "metadata", "name", "a");
    const char *name = fields ? selector_required(fields, "metadata.name") : NULL;
    require(!name || !selector_matches_object(fields, pod) || text_eq(name, "a"));

    json_auto_t *document = yaml_parse_one(input, &err);
    scoped(selector_drop) struct selector *structured = selector_from_json(document, &err);
    if (structured)
        check_selector(structured, labels);

    scoped(selector_drop) struct selector *selector = selector_parse(text, &err);
    if (!selector || selector_empty(selector))
        return;
    check_selector(selector, labels);
    scoped(free_drop) char *with_true = xasprintf("a=b,%s,!z", text);
    scoped(free_drop) char *with_false = xasprintf("%s,n<5", text);
    scoped(selector_drop) struct selector *as_wide = selector_parse(with_true, &err);
    scoped(selector_drop) struct selector *never = selector_parse(with_false, &err);
    require(as_wide && selector_matches(as_wide, labels) == selector_matches(selector, labels));
    require(never && !selector_matches(never, labels));
}

static char *render(const char *before, const char *text, const char *after, struct err *err)
{
    json_auto_t *object =
        json_pack("{s:{s:s, s:{s:s}}}", "metadata", "namespace", "ns", "labels", "a", "<b>");
    scoped(free_drop) char *whole = xasprintf("%s%s%s", before, text, after);
    return template_domain(whole, "name", object, "example.com", err);
}

void laws_of_templates(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *text = text_of(input);
    const struct request_header header = {SLICE("user-agent"), input};
    const struct request_facts facts = {{[REQUEST_TARGET] = input}, &header, 1, .status = 200};
    scoped(buf_fini) struct buf line = {0};
    request_template_render(text, &facts, &line, &err);

    /* No request can break the line that logs it. */
    buf_truncate(&line, 0);
    if (request_template_render(request_template_default, &facts, &line, &err)) {
        json_auto_t *entry = json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL);
        require(json_is_object(entry) && !memchr(line.data, '\n', line.len - 1));
    }

    scoped(free_drop) char *plain = render("", text, "", &err);
    require(strstr(text, "{{") || text_eq(plain, text));
    if (!plain || text_has_suffix(text, "{"))
        return;
    scoped(free_drop) char *taken = render("{{if 1}}", text, "{{else}}x{{end}}", &err);
    require(taken ? text_eq(taken, plain) : strstr(err.message, "too deeply") != NULL);
    scoped(free_drop) char *skipped = render("{{if 0}}", text, "{{else}}x{{end}}", &err);
    require(!taken || text_eq(skipped, "x"));
}

static bool cron_matches(const struct cron *cron, const struct zone *zone, int64_t utc_s)
{
    struct tm tm;
    gmtime_r(&(time_t){utc_s + zone_at(zone, utc_s).offset_s}, &tm);
    const int shown[CRON_FIELDS] = {tm.tm_sec,  tm.tm_min,     tm.tm_hour,
                                    tm.tm_mday, tm.tm_mon + 1, tm.tm_wday};
    bool has[CRON_FIELDS];
    for (size_t i = 0; i < CRON_FIELDS; i++)
        has[i] = cron->values[i] >> shown[i] & 1;
    int days = has[CRON_DAY] + has[CRON_WEEKDAY];
    return has[CRON_SECOND] && has[CRON_MINUTE] && has[CRON_HOUR] && has[CRON_MONTH] &&
           days >= (cron->either_day ? 1 : 2);
}

static void check_schedule(const struct cron *cron, const struct zone *zone)
{
    int64_t next_s, again_s;
    if (!cron_next(cron, zone, BEFORE_SPRING_S, &next_s))
        return;
    require(next_s > BEFORE_SPRING_S && cron_matches(cron, zone, next_s));
    for (int64_t back_s = 1; next_s - back_s > BEFORE_SPRING_S; back_s *= 60)
        require(!cron_matches(cron, zone, next_s - back_s));
    require(cron_next(cron, zone, next_s - (next_s - BEFORE_SPRING_S + 1) / 2, &again_s));
    require(again_s == next_s);
}

void laws_of_cron(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *text = text_of(input);
    struct cron cron;
    if (!cron_parse(text, &cron, &err)) {
        require(strstr(err.message, "column"));
        return;
    }
    for (size_t i = 0; i < CRON_FIELDS; i++)
        require(cron.values[i]);
    static struct zone *berlin;
    berlin = berlin ?: zone_load("Europe/Berlin", &err);
    require(berlin);
    check_schedule(&cron, berlin);
}

void laws_of_zones(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    scoped(zone_drop) struct zone *zone = zone_parse(input, &err);
    if (!zone)
        return;
    const int64_t far_s = INT64_C(1) << 36;
    for (int64_t at_s = BEFORE_SPRING_S, steps = 0; at_s < far_s && steps < 6; steps++) {
        struct zone_span span = zone_at(zone, at_s);
        require(span.until_s > at_s);
        at_s = MIN(span.until_s, far_s);
        require(zone_at(zone, at_s - 1).offset_s == span.offset_s);
    }
    struct cron cron;
    require(cron_parse("30 2 * * *", &cron, &err));
    check_schedule(&cron, zone);
}

void laws_of_image_refs(struct slice input)
{
    scoped(err_fini) struct err err = {0};
    scoped(free_drop) char *text = text_of(input);
    struct image_ref ref, again;
    if (!image_ref_parse(text, &ref, &err))
        return;
    struct image_ref_text normal = image_ref_format(&ref);
    require(!strpbrk(normal.text, "?#%\\ \t\r\n") && !strstr(ref.repository, ".."));
    require(image_ref_parse(normal.text, &again, &err));
    require(text_eq(ref.registry, again.registry) && text_eq(ref.repository, again.repository));
    require(text_eq(normal.text, image_ref_format(&again).text));
}
