#include "cli/files/documents.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cli/files/encoding.h"
#include "cli/files/export.h"
#include "cli/files/findings.h"
#include "cli/help/guess.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define NO_BREAK_HINT "has a no-break space (U+00A0), where YAML needs a plain one"

enum {
    MAX_FILE_SIZE = 64 << 20
};

/* What has been read so far. */
struct found {
    json_t *documents, *findings;
};

static size_t count_lines(const char *from, const char *to)
{
    size_t count = 0;
    for (; from < to; from++)
        count += *from == '\n';
    return count;
}

/* jansson does not tell where a value was, but nearly all JSON is YAML too. */
static void add_json_lines(struct slice text, size_t first_line, json_t *lines)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *own = json_array(), *again = yaml_parse_lines(text, first_line, own, &err);
    json_array_append_new(lines, json_incref(json_array_get(own, 0))
                                     ?: json_pack("{s:I}", "", (json_int_t)first_line));
}

/* One JSON value after another, as jq writes them. */
static json_t *parse_json_stream(struct slice whole, json_t *lines, struct err *err)
{
    json_auto_t *values = json_array(), *own_lines = json_array();
    size_t line = 1;
    const char *counted = whole.data;
    for (struct slice text = slice_trim(whole); text.len;) {
        line += count_lines(counted, text.data);
        counted = text.data;
        json_error_t end;
        json_t *value =
            json_loadb(text.data, text.len, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &end);
        if (!value) {
            err_set(err, ERR_MALFORMED, "invalid JSON at line %zu: %s", line - 1 + end.line,
                    end.text);
            return NULL;
        }
        json_array_append_new(values, value);
        add_json_lines((struct slice){text.data, (size_t)end.position}, line, own_lines);
        text = slice_trim(slice_skip(text, (size_t)end.position));
    }
    json_array_extend(lines, own_lines);
    return take(values);
}

/* What copying from a web page or a chat leaves behind is hard to see, and libyaml does not name
 * it. */
static void add_hint(struct slice text, struct err *err)
{
    for (size_t number = 1; text.len; number++) {
        struct slice line = slice_cut(&text, '\n');
        size_t indent = 0;
        while (indent < line.len && line.data[indent] == ' ')
            indent++;
        const char *hint = NULL;
        if (slice_has_prefix(line, SLICE("```")))
            hint = "is a Markdown fence, so remove it";
        else if (slice_has_prefix(slice_skip(line, indent), SLICE("\t")))
            hint = "is indented with a tab, where YAML needs spaces";
        else if (slice_has_prefix(slice_skip(line, indent), SLICE("//")))
            hint = "is a // comment, which neither JSON nor YAML has";
        else if (memmem(line.data, line.len, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
            hint = NO_BREAK_HINT;
        else if (memmem(line.data, line.len, ": {{", 4) ||
                 slice_has_prefix(slice_trim(line), SLICE("{{")))
            hint = "is a template, so render it first, as with `helm template`";
        if (hint) {
            err_set(err, err->code, "%s; line %zu %s", err->message, number, hint);
            return;
        }
    }
}

json_t *documents_parse(struct slice bytes, json_t *lines, struct err *err)
{
    scoped(buf_fini) struct buf decoded = {0};
    if (!encoding_decode(bytes, &decoded, err))
        return NULL;
    struct slice text = buf_slice(&decoded);
    /* YAML is nearly a superset of JSON, but lacks its surrogate pairs and its streams. */
    scoped(err_fini) struct err as_json = {0};
    struct slice start = slice_trim(text);
    bool braced = slice_has_prefix(start, SLICE("{"));
    json_t *values = (braced ? parse_json_stream(text, lines, &as_json) : NULL)
                         ?: yaml_parse_lines(text, 1, lines, err);
    if (values)
        return values;
    if (braced && slice_has_prefix(slice_trim(slice_skip(start, 1)), SLICE("\"")))
        err_set(err, as_json.code, "%s", as_json.message);
    else
        add_hint(text, err);
    return NULL;
}

/* Reports the key that was meant as `name`, if the map at `prefix` has one in its place. */
static bool report_misspelt(struct found *found, const json_t *document, const json_t *map,
                            const char *prefix, const char *name)
{
    obj_each_key(key, json_object_get(map, name) ? NULL : map) {
        struct guess guess = {.typed = key};
        guess_offer(&guess, name);
        if (!guess.best && !slice_eq_nocase(slice_of(key), slice_of(name)))
            continue;
        scoped(free_drop) char *field = xasprintf("%s%s", prefix, key);
        findings_add(found->findings, document, SEVERITY_ERROR, field, "write %s", name);
        return true;
    }
    return false;
}

static bool check_text(struct found *found, const json_t *document, const char *path)
{
    const json_t *object = obj_get(document, "object"), *value = obj_get(object, path);
    if (!text_empty(json_string_value(value)))
        return true;
    const char *dot = strchr(path, '.');
    if (!report_misspelt(found, document, object, "", dot ? "metadata" : path) &&
        !(dot &&
          report_misspelt(found, document, obj_get(object, "metadata"), "metadata.", dot + 1)))
        findings_add(found->findings, document, SEVERITY_ERROR, path, "%s",
                     value && !json_is_string(value) ? "must be a string; put it in quotes"
                                                     : "is missing; every object needs one");
    return false;
}

/* Mistakes that would be reported as something else, with advice that leads astray. */
static bool check_mix_ups(struct found *found, const json_t *document)
{
    const json_t *object = obj_get(document, "object");
    const char *api_version = obj_str(object, "apiVersion"), *field = NULL, *fault = NULL;
    /* To YAML, a line that is indented with these is not indented. */
    obj_each_key(key, object) {
        if (!fault && text_has_prefix(key, NO_BREAK_SPACE)) {
            field = key;
            fault = NO_BREAK_HINT;
        }
    }
    if (text_has_prefix(api_version, "kustomize.config.k8s.io/")) {
        field = "kind";
        fault = "is kustomize's input, so render it first: kubectl kustomize DIR | knap ... -f -";
    } else if (text_eq(api_version, "v1") && text_eq(obj_str(object, "kind"), "Service") &&
               obj_get(object, "spec.template")) {
        field = "apiVersion";
        fault = "a Service with a template is Knative's; write serving.knative.dev/v1";
    }
    if (fault)
        findings_add(found->findings, document, SEVERITY_ERROR, field, "%s", fault);
    return !fault;
}

static void add_document(struct found *found, json_t *document);

static void add_items(struct found *found, json_t *list)
{
    const json_t *items = obj_get(list, "object.items");
    if (items && !json_is_array(items))
        findings_add(found->findings, list, SEVERITY_ERROR, "items", "must be a list");
    const char *path = obj_str(list, "path"), *kind = obj_str(list, "object.kind");
    obj_each(item, items) {
        /* The API leaves these out of the items of a list such as a ConfigMapList. */
        if (json_is_object(item) && !obj_get(item, "kind") && !text_eq(kind, "List")) {
            obj_set(item, "kind", json_stringn(kind, strlen(kind) - strlen("List")));
            obj_set_str(item, "apiVersion", obj_str(list, "object.apiVersion"));
        }
        json_auto_t *document = json_copy(list);
        json_object_set(document, "object", item);
        obj_set(document, "path",
                json_sprintf("%s%sitems[%zu]", path ?: "", path ? "." : "", item_index));
        add_document(found, document);
    }
}

static void add_document(struct found *found, json_t *document)
{
    const json_t *object = obj_get(document, "object");
    if (!json_is_object(object)) {
        findings_add(found->findings, document, SEVERITY_ERROR, NULL,
                     "expected an object with apiVersion, kind and metadata, but found %s",
                     json_is_array(object) ? "a list; make it the items of a List" : "plain text");
        return;
    }
    if (!check_mix_ups(found, document) || !check_text(found, document, "apiVersion") ||
        !check_text(found, document, "kind"))
        return;
    if (json_object_get(object, "items") && text_has_suffix(obj_str(object, "kind"), "List")) {
        add_items(found, document);
        return;
    }
    bool namespace_ok = !obj_get(object, "metadata.namespace") ||
                        obj_str(object, "metadata.namespace") ||
                        check_text(found, document, "metadata.namespace");
    if (check_text(found, document, "metadata.name") && namespace_ok &&
        export_adapt(document, found->findings))
        json_array_append(found->documents, document);
}

/* A parser gives the place in its message. A hint, which comes last, knows it better. */
static void add_syntax_error(struct found *found, const char *source, const char *message)
{
    json_auto_t *document = json_pack("{s:o, s:{}}", "source", obj_text(source), "lines");
    const char *place = strstr(message, "; line ") ?: message;
    place = strstr(place, "line ");
    if (place)
        json_object_set_new(obj_get(document, "lines"), "",
                            json_integer(strtoll(place + strlen("line "), NULL, 10)));
    findings_add(found->findings, document, SEVERITY_ERROR, NULL, "%s", message);
}

static bool add_file(struct found *found, const char *path, struct err *err)
{
    scoped(buf_fini) struct buf text = {0};
    bool piped = text_eq(path, "-");
    const char *source = piped ? "standard input" : path;
    if (piped ? !fd_read_all(STDIN_FILENO, MAX_FILE_SIZE, &text, err)
              : !file_read(AT_FDCWD, path, MAX_FILE_SIZE, &text, err))
        return false;
    scoped(err_fini) struct err syntax = {0};
    json_auto_t *lines = json_array(), *values = documents_parse(buf_slice(&text), lines, &syntax);
    if (!values)
        add_syntax_error(found, source, syntax.message);
    obj_each(value, values) {
        json_auto_t *document = json_pack("{s:o, s:O, s:O}", "source", obj_text(source), "object",
                                          value, "lines", json_array_get(lines, value_index));
        add_document(found, document);
    }
    return true;
}

static bool add_folder(struct found *found, const char *path, bool recursive, struct err *err);

static bool add_entry(struct found *found, const char *folder, const char *name, bool recursive,
                      struct err *err)
{
    if (*name == '.')
        return true; /* also what editors and macOS leave beside a file */
    scoped(free_drop) char *path =
        xasprintf("%s%s%s", folder, text_has_suffix(folder, "/") ? "" : "/", name);
    struct stat st;
    if (lstat(path, &st) == 0 && S_ISDIR(st.st_mode))
        return !recursive || add_folder(found, path, true, err);
    static const char *const extensions[] = {".yaml", ".yml", ".json"};
    for (size_t i = 0; i < countof(extensions); i++)
        if (slice_eq_nocase(slice_of(strrchr(name, '.')), slice_of(extensions[i])))
            return add_file(found, path, err);
    return true;
}

static bool add_folder(struct found *found, const char *path, bool recursive, struct err *err)
{
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0)
        return err_errno(err, "cannot list %s", path);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        ok = ok && add_entry(found, path, entries[i]->d_name, recursive, err);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool add_path(struct found *found, const char *path, bool recursive, struct err *err)
{
    if (text_has_prefix(path, "https://") || text_has_prefix(path, "http://"))
        return err_set(err, ERR_UNSUPPORTED,
                       "-f takes no URL; pipe it in: curl -fsSL URL | knap ... -f -");
    struct stat st;
    if (!text_eq(path, "-") && stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        return add_folder(found, path, recursive, err);
    return add_file(found, path, err);
}

json_t *documents_read(const struct flag_list *paths, bool recursive, json_t *findings,
                       struct err *err)
{
    json_auto_t *documents = json_array();
    for (size_t i = 0; i < paths->count; i++)
        if (!add_path(&(struct found){documents, findings}, paths->items[i], recursive, err))
            return NULL;
    if (json_array_size(documents) || json_array_size(findings))
        return take(documents);
    const char *first = paths->count ? paths->items[0] : "-";
    err_set(err, ERR_INVALID, "found no object in %s",
            text_eq(first, "-") ? "standard input" : first);
    return NULL;
}

json_t *documents_read_all(const struct flag_list *paths, bool recursive, struct err *err)
{
    json_auto_t *findings = json_array();
    json_auto_t *documents = documents_read(paths, recursive, findings, err);
    findings_print(findings);
    if (documents && (findings_count(findings, SEVERITY_ERROR) || !json_array_size(documents)))
        err_set(err, ERR_INVALID, "nothing was sent to the server");
    return err->code ? NULL : take(documents);
}
