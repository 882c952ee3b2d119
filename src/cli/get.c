/* knap get. The server chooses the columns, by answering with a Table. */
#include <ctype.h>
#include <stdio.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/uri.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/follow.h"
#include "cli/output.h"
#include "cli/resources.h"

#define ACCEPT_TABLE "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"

struct get {
    struct client client;
    struct subjects subjects;
    const char *selector, *field_selector;
    bool all_namespaces, watch, no_headers, ignore_not_found;
    enum output_format format;
    bool several_kinds;

    /* The table that is being printed. A watch sends the columns only once. */
    json_t *columns, *rows;
    struct output_table table;
    bool headed;

    json_t *objects; /* for JSON and YAML */
    size_t found;
};

static void get_fini(struct get *get)
{
    subjects_fini(&get->subjects);
    client_fini(&get->client);
    json_decref(get->columns);
    json_decref(get->rows);
    json_decref(get->objects);
}

static const char *accepted(const struct get *get)
{
    return get->format == OUTPUT_PLAIN || get->format == OUTPUT_WIDE ? ACCEPT_TABLE : NULL;
}

static bool is_shown(const struct get *get, const json_t *column)
{
    return get->format == OUTPUT_WIDE || obj_int(column, "priority", 0) == 0;
}

static void add_header(struct get *get, const struct resource *resource)
{
    json_t *header = json_array();
    if (get->all_namespaces && resource->namespaced)
        json_array_append_new(header, json_string("NAMESPACE"));
    obj_each(column, get->columns) {
        scoped(free_drop) char *name = xstrdup(obj_str(column, "name") ?: "");
        for (char *c = name; *c; c++)
            *c = (char)toupper((unsigned char)*c);
        if (is_shown(get, column))
            json_array_append_new(header, json_string(name));
    }
    json_array_append_new(get->rows, header);
}

static void add_row(struct get *get, const struct resource *resource, const json_t *row)
{
    if (!get->headed && !get->no_headers) {
        if (get->found)
            putchar('\n');
        add_header(get, resource);
    }
    get->headed = true;
    get->found++;
    json_t *cells = json_array();
    if (get->all_namespaces && resource->namespaced)
        json_array_append_new(cells, json_string(obj_namespace(obj_get(row, "object"))));
    obj_each(column, get->columns) {
        json_t *cell = json_array_get(obj_get(row, "cells"), column_index) ?: json_null();
        scoped(free_drop) char *label = resource_label(resource, json_string_value(cell));
        bool labelled = get->several_kinds && text_eq(obj_str(column, "name"), "Name");
        if (is_shown(get, column))
            json_array_append_new(cells, labelled ? obj_text(label) : json_incref(cell));
    }
    json_array_append_new(get->rows, cells);
}

static void add_object(struct get *get, const struct resource *resource, json_t *object)
{
    get->found++;
    scoped(free_drop) char *label = resource_label(resource, obj_name(object));
    if (!output_is_data(get->format)) {
        puts(label); /* also for a server that has no Table for the kind */
    } else if (!get->watch) {
        json_array_append(get->objects, object);
    } else {
        if (get->format == OUTPUT_YAML && get->found > 1)
            puts("---");
        output_value(get->format, object);
    }
}

/* `answer` is a Table, a list or one object. */
static void add_answer(struct get *get, const struct resource *resource, json_t *answer)
{
    if (text_eq(obj_str(answer, "kind"), resource->kind)) {
        add_object(get, resource, answer);
        return;
    }
    if (json_array_size(obj_get(answer, "columnDefinitions"))) {
        json_decref(get->columns);
        get->columns = json_incref(obj_get(answer, "columnDefinitions"));
    }
    obj_each(row, obj_get(answer, "rows"))
        add_row(get, resource, row);
    obj_each(item, obj_get(answer, "items"))
        add_object(get, resource, item);
}

static void flush_rows(struct get *get)
{
    output_rows(&get->table, get->rows);
    json_array_clear(get->rows);
}

static struct buf collection_path(const struct get *get, const struct subject *subject)
{
    struct buf path =
        resource_path(&subject->resource, get->all_namespaces ? NULL : get->client.ns, NULL);
    scoped(free_drop) char *named =
        subject->name ? xasprintf("metadata.name=%s", subject->name) : NULL;
    uri_add_query(&path, "labelSelector", get->selector);
    uri_add_query(&path, "fieldSelector", named ?: get->field_selector);
    return path;
}

static json_t *read_subject(struct get *get, const struct subject *subject, struct err *err)
{
    if (!subject->name) {
        scoped(buf_fini) struct buf path = collection_path(get, subject);
        return resource_list(&get->client, &subject->resource, path.data, accepted(get), err);
    }
    scoped(buf_fini) struct buf path =
        resource_path(&subject->resource, get->client.ns, subject->name);
    struct client_request request = {.path = path.data, .accept = accepted(get)};
    return client_call(&get->client, &request, err);
}

static void note_nothing_found(const struct get *get)
{
    if (get->all_namespaces || !get->subjects.items[0].resource.namespaced)
        output_note("No resources found.");
    else
        output_note("No resources found in %s namespace.", get->client.ns);
}

static bool show(struct get *get, struct err *err)
{
    bool ok = true;
    const struct subject *first = get->subjects.items;
    for (const struct subject *s = first; s < first + get->subjects.count; s++) {
        if (s > first && s->resource.plural != s[-1].resource.plural) {
            flush_rows(get);
            get->table = (struct output_table){0};
            get->headed = false;
        }
        json_auto_t *answer = read_subject(get, s, err);
        if (answer) {
            add_answer(get, &s->resource, answer);
        } else if (err->code == ERR_UNAVAILABLE) {
            return false;
        } else if (err->code != ERR_NOT_FOUND || !get->ignore_not_found) {
            output_error(err);
            ok = false;
        }
    }
    flush_rows(get);
    bool single = get->subjects.count == 1 && first->name;
    if (output_is_data(get->format) && (get->found || (ok && !single)))
        output_objects(get->format, get->objects, single);
    else if (!get->found && ok && accepted(get) && !get->ignore_not_found)
        note_nothing_found(get);
    return ok;
}

static bool watch(struct get *get, struct err *err)
{
    if (get->subjects.count > 1)
        return exit_usage(err, "-w watches one type, or one object");
    const struct subject *subject = get->subjects.items;
    scoped(buf_fini) struct buf path = collection_path(get, subject);
    json_auto_t *list =
        resource_list(&get->client, &subject->resource, path.data, accepted(get), err);
    if (!list)
        return false;
    add_answer(get, &subject->resource, list);
    if (subject->name && !get->found)
        output_note("There is no %s \"%s\" yet.", subject->resource.kind, subject->name);

    scoped(follower_fini) struct follower follower = {
        .client = &get->client,
        .path = path.data,
        .accept = accepted(get),
        .version = xstrdup(obj_str(list, "metadata.resourceVersion")),
    };
    while (!err->code && !ferror(stdout)) {
        json_auto_t *event = follower_next(&follower, err);
        if (event)
            add_answer(get, &subject->resource, obj_get(event, "object"));
        flush_rows(get);
        if (!event && !err->code)
            client_wait(&get->client);
    }
    return err->code ? err_wrap(err, "the watch ended") : err_errno(err, "cannot write the output");
}

static bool check_subjects(struct get *get, struct err *err)
{
    for (size_t i = 0; i < get->subjects.count; i++) {
        const struct subject *subject = &get->subjects.items[i];
        get->several_kinds |= subject->resource.plural != get->subjects.items[0].resource.plural;
        if (subject->name && (get->selector || get->field_selector))
            return exit_usage(err, "give names or a selector, not both");
        if (subject->name && get->all_namespaces && subject->resource.namespaced)
            return exit_usage(err, "a name needs one namespace; use -n instead of -A");
    }
    return true;
}

bool command_get(int argc, char **argv, struct err *err)
{
    scoped(get_fini) struct get get = {.rows = json_array(), .objects = json_array()};
    struct client_flags common = {0};
    const struct flag flags[] = {
        {"selector", 'l', "SELECTOR", "Only objects with these labels", .text = &get.selector},
        {"field-selector", 0, "SELECTOR", "Only objects with these fields",
         .text = &get.field_selector},
        {"all-namespaces", 'A', NULL, "Look in every namespace", .on = &get.all_namespaces},
        {"watch", 'w', NULL, "Go on printing changes", .on = &get.watch},
        {"no-headers", 0, NULL, "Leave out the columns' names", .on = &get.no_headers},
        {"ignore-not-found", 0, NULL, "An absent object is no error", .on = &get.ignore_not_found},
        CLIENT_FLAGS(common, "json, yaml, name or wide"),
    };
    const struct usage usage = {"get TYPE[,TYPE...] [NAME...] | TYPE/NAME...",
                                "Lists, shows or watches objects.", flags, countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err) ||
        !output_format_parse(common.output, &get.format, err) ||
        !client_init(&get.client, &common, err) ||
        !subjects_parse(&get.client, argc, argv, &get.subjects, err) || !check_subjects(&get, err))
        return false;
    return get.watch ? watch(&get, err) : show(&get, err);
}
