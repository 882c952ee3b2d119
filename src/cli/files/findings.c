#include "cli/files/findings.h"

#include <stdio.h>

#include "api/kind.h"
#include "api/schema.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/help/guess.h"
#include "cli/output.h"

#define UNKNOWN_FIELD "unknown field \""
#define ALSO_INVALID "; also invalid: "

static const char *const severities[] = {
    [SEVERITY_WARNING] = "warning", [SEVERITY_ERROR] = "error"};

static json_t *line_of(const json_t *document, const char *field)
{
    const char *within = obj_str(document, "path") ?: "";
    scoped(free_drop) char *path = xasprintf("%s%s%s", within, *within && *field ? "." : "", field);
    for (size_t len = strlen(path);; path[--len] = '\0') {
        json_t *line = json_object_get(obj_get(document, "lines"), path);
        if (line || !len)
            return line;
        while (len > 1 && !strchr(".[", path[len - 1]))
            len--;
    }
}

/* The first of the object's paths that occurs in the message. Of an annotation, its key will do. */
static const char *field_named_in(const json_t *document, const char *message)
{
    static const char annotations[] = ".annotations.";
    const char *within = obj_str(document, "path") ?: "", *best = "", *best_at = NULL;
    size_t skip = *within ? strlen(within) + 1 : 0;
    obj_each_key(path, obj_get(document, "lines")) {
        if (!text_has_prefix(path, within) || strlen(path) <= skip || !strchr(path + skip, '.'))
            continue;
        const char *key = strstr(path, annotations);
        const char *at = strstr(message, key ? key + strlen(annotations) : path + skip);
        if (at &&
            (!best_at || at < best_at || (at == best_at && strlen(path + skip) > strlen(best)))) {
            best = path + skip;
            best_at = at;
        }
    }
    return best;
}

void findings_add(json_t *findings, const json_t *document, enum severity severity,
                  const char *field, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    scoped(free_drop) char *message = xvasprintf(fmt, args);
    va_end(args);
    for (char *c = message; (c = strchr(c, '\n'));) /* tools read a finding per line */
        *c = ' ';
    field = text_empty(field) ? NULL : field;
    json_t *line = line_of(document, field ?: field_named_in(document, message));
    json_array_append_new(findings, json_pack("{s:O, s:O*, s:o*, s:s, s:o}", "file",
                                              obj_get(document, "source"), "line", line, "field",
                                              obj_text(field), "severity", severities[severity],
                                              "message", obj_text(message)));
}

/* The search for where a field of some name may stand, nearest to where it was found. */
struct home {
    const char *name, *found_at;
    struct buf path;
    char *best;
    size_t best_steps;
    struct guess sibling;
};

static size_t count_dots(const char *path)
{
    size_t count = 0;
    for (; *path; path++)
        count += *path == '.';
    return count;
}

/* Up from one path, and down to the other. Both are without indexes, and end with a dot. */
static size_t steps_between(const char *a, const char *b)
{
    size_t shared = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        shared = a[i] == '.' ? i + 1 : shared;
    return count_dots(a + shared) + count_dots(b + shared);
}

static void find_home(struct home *home, const struct field *fields, int depth)
{
    size_t len = home->path.len;
    for (const struct field *field = fields; field && field->name && depth; field++) {
        if (field->flags & FIELD_INLINE) {
            find_home(home, field->fields, depth);
            continue;
        }
        size_t steps = steps_between(home->found_at, home->path.data);
        if (!steps && !text_eq(field->name, home->name))
            guess_offer(&home->sibling, field->name);
        if (text_eq(field->name, home->name) && steps && steps < home->best_steps) {
            free(home->best);
            home->best = len ? xmemdup(home->path.data, len - 1) : xstrdup("the top level");
            home->best_steps = steps;
        }
        buf_printf(&home->path, "%s.", field->name);
        if (len || !text_eq(field->name, "status"))
            find_home(home, field->fields, depth - 1);
        buf_truncate(&home->path, len);
    }
}

/* A field that is spelt right is mostly indented wrong. The caller frees the advice. */
static char *advise_on(const json_t *object, const char *field)
{
    scoped(buf_fini) struct buf found_at = {0};
    buf_add_text(&found_at, "");
    const char *dot = strrchr(field, '.'), *name = dot ? dot + 1 : field;
    for (const char *c = field; c < name; c++)
        if (!strchr("[0123456789]", *c))
            buf_add_char(&found_at, *c);
    struct home home = {
        .name = name, .found_at = found_at.data, .best_steps = 4, .sibling.typed = name};
    buf_add_text(&home.path, "");
    const struct kind *kind = kind_of(object);
    find_home(&home, kind ? kind->schema : NULL, 8);
    buf_fini(&home.path);
    scoped(free_drop) char *best = home.best;
    if (!best && home.sibling.best)
        return xasprintf(" (did you mean \"%s\"?)", home.sibling.best);
    return best ? xasprintf("; move it to %s, or remove it", best) : xstrdup("; remove it");
}

/* `text` is what follows UNKNOWN_FIELD: the path, a quote, and perhaps a remark. */
static void add_unknown(json_t *findings, const json_t *document, struct slice text)
{
    scoped(free_drop) char *field = slice_dup(slice_cut(&text, '"'));
    scoped(free_drop) char *advice = advise_on(obj_get(document, "object"), field);
    bool guessed = slice_has_prefix(text, SLICE(" (did you mean"));
    findings_add(findings, document, SEVERITY_ERROR, field, "unknown field%.*s%s", SLICE_ARG(text),
                 guessed ? "" : advice);
}

void findings_add_caution(json_t *findings, const json_t *document, const char *caution)
{
    if (text_has_prefix(caution, UNKNOWN_FIELD))
        add_unknown(findings, document, slice_of(caution + strlen(UNKNOWN_FIELD)));
    else
        findings_add(findings, document, SEVERITY_WARNING, NULL, "%s", caution);
}

void findings_add_refusal(json_t *findings, const json_t *document, const struct err *refusal)
{
    /* Unknown fields come as one message, from Kubernetes too. */
    const char *unknown = strstr(refusal->message, UNKNOWN_FIELD);
    const char *also = unknown ? strstr(unknown, ALSO_INVALID) : NULL;
    for (const char *next = unknown; next;) {
        const char *start = next + strlen(UNKNOWN_FIELD);
        const char *end = strstr(start, ", " UNKNOWN_FIELD);
        next = end && (!also || end < also) ? end + 2 : NULL;
        end = next ? end : also ?: start + strlen(start);
        add_unknown(findings, document, (struct slice){start, (size_t)(end - start)});
    }
    for (size_t i = 0; i < refusal->cause_count; i++)
        findings_add(findings, document, SEVERITY_ERROR, refusal->causes[i].path, "%s",
                     refusal->causes[i].message);
    if (!refusal->cause_count && (also || !unknown))
        findings_add(findings, document, SEVERITY_ERROR, NULL, "%s",
                     also ? also + strlen(ALSO_INVALID) : refusal->message);
}

size_t findings_count(const json_t *findings, enum severity severity)
{
    size_t count = 0;
    obj_each(finding, findings)
        count += text_eq(obj_str(finding, "severity"), severities[severity]);
    return count;
}

void findings_print(const json_t *findings)
{
    fflush(stdout);
    obj_each(finding, findings) {
        const char *field = obj_str(finding, "field"), *severity = obj_str(finding, "severity");
        output_styled(stderr, STYLE_PLAIN, obj_str(finding, "file"));
        if (obj_get(finding, "line"))
            fprintf(stderr, ":%lld", (long long)obj_int(finding, "line", 0));
        fputs(": ", stderr);
        output_styled(stderr, text_eq(severity, "error") ? STYLE_BAD : STYLE_WARNING, severity);
        output_note(": %s%s%s", field ?: "", field ? ": " : "", obj_str(finding, "message"));
    }
}
