#include "cli/documents.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"

enum {
    MAX_FILE_SIZE = 64 << 20
};

/* One JSON value after another, as jq writes them. */
static json_t *parse_json_stream(struct slice whole, struct err *err)
{
    json_auto_t *values = json_array();
    for (struct slice text = slice_trim(whole); text.len;) {
        json_error_t end;
        json_t *value =
            json_loadb(text.data, text.len, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &end);
        if (!value) {
            for (const char *c = whole.data; c < text.data; c++)
                end.line += *c == '\n';
            err_set(err, ERR_MALFORMED, "invalid JSON at line %d: %s", end.line, end.text);
            return NULL;
        }
        json_array_append_new(values, value);
        text = slice_trim(slice_skip(text, (size_t)end.position));
    }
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
        else if (memmem(line.data, line.len, "\xc2\xa0", 2))
            hint = "has a no-break space (U+00A0), where YAML needs a plain one";
        if (hint) {
            err_set(err, err->code, "%s; line %zu %s", err->message, number, hint);
            return;
        }
    }
}

json_t *documents_parse(struct slice text, struct err *err)
{
    const struct slice byte_order_mark = SLICE("\xef\xbb\xbf");
    if (slice_has_prefix(text, byte_order_mark))
        text = slice_skip(text, byte_order_mark.len);
    /* YAML is nearly a superset of JSON, but lacks its surrogate pairs and its streams. */
    scoped(err_fini) struct err as_json = {0};
    struct slice start = slice_trim(text);
    bool braced = slice_has_prefix(start, SLICE("{"));
    json_t *values =
        (braced ? parse_json_stream(text, &as_json) : NULL) ?: yaml_parse_all(text, err);
    if (values)
        return values;
    if (braced && slice_has_prefix(slice_trim(slice_skip(start, 1)), SLICE("\"")))
        err_set(err, as_json.code, "%s", as_json.message);
    else
        add_hint(text, err);
    return NULL;
}

static bool check_text(const json_t *object, const char *path, struct err *err)
{
    const json_t *value = obj_get(object, path);
    if (value && !json_is_string(value))
        return err_set(err, ERR_INVALID, "%s must be a string; put it in quotes", path);
    return !text_empty(json_string_value(value)) ||
           err_set(err, ERR_INVALID, "%s is missing", path);
}

static bool add_object(json_t *found, const char *source, json_t *object, struct err *err)
{
    if (!json_is_object(object))
        return err_set(err, ERR_INVALID,
                       "expected an object with apiVersion, kind and metadata, but found %s",
                       json_is_array(object) ? "a list" : "plain text");
    if (!check_text(object, "apiVersion", err) || !check_text(object, "kind", err))
        return false;
    const json_t *items = json_object_get(object, "items");
    if (items && text_has_suffix(obj_str(object, "kind"), "List")) {
        if (!json_is_array(items) && !json_is_null(items))
            return err_set(err, ERR_INVALID, "items must be a list");
        obj_each(item, items)
            if (!add_object(found, source, item, err))
                return err_wrap(err, "items[%zu]", item_index);
        return true;
    }
    if (!check_text(object, "metadata.name", err) ||
        (obj_get(object, "metadata.namespace") && !obj_str(object, "metadata.namespace") &&
         !check_text(object, "metadata.namespace", err)))
        return false;
    json_array_append_new(found,
                          json_pack("{s:o, s:O}", "source", obj_text(source), "object", object));
    return true;
}

static bool add_file(json_t *found, const char *path, struct err *err)
{
    scoped(buf_fini) struct buf text = {0};
    bool piped = text_eq(path, "-");
    const char *source = piped ? "standard input" : path;
    if (piped ? !fd_read_all(STDIN_FILENO, MAX_FILE_SIZE, &text, err)
              : !file_read(AT_FDCWD, path, MAX_FILE_SIZE, &text, err))
        return false;
    json_auto_t *documents = documents_parse(buf_slice(&text), err);
    if (!documents)
        return err_wrap(err, "%s", source);
    obj_each(document, documents)
        if (!add_object(found, source, document, err))
            return err_wrap(err, "%s, document %zu", source, document_index + 1);
    return true;
}

static bool add_folder(json_t *found, const char *path, bool recursive, struct err *err);

static bool add_entry(json_t *found, const char *folder, const char *name, bool recursive,
                      struct err *err)
{
    if (*name == '.')
        return true; /* also what editors and macOS leave beside a file */
    scoped(free_drop) char *path =
        xasprintf("%s%s%s", folder, text_has_suffix(folder, "/") ? "" : "/", name);
    struct stat st;
    if (lstat(path, &st) == 0 && S_ISDIR(st.st_mode))
        return !recursive || add_folder(found, path, true, err);
    static const char *const extensions[] = {".yaml", ".yml", ".json", NULL};
    return !text_in(strrchr(name, '.'), extensions) || add_file(found, path, err);
}

static bool add_folder(json_t *found, const char *path, bool recursive, struct err *err)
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

static bool add_path(json_t *found, const char *path, bool recursive, struct err *err)
{
    if (text_has_prefix(path, "https://") || text_has_prefix(path, "http://"))
        return err_set(err, ERR_UNSUPPORTED,
                       "-f takes no URL; pipe it in: curl -fsSL URL | knap ... -f -");
    struct stat st;
    if (!text_eq(path, "-") && stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        return add_folder(found, path, recursive, err);
    return add_file(found, path, err);
}

json_t *documents_read(const struct flag_list *paths, bool recursive, struct err *err)
{
    json_auto_t *found = json_array();
    for (size_t i = 0; i < paths->count; i++)
        if (!add_path(found, paths->items[i], recursive, err))
            return NULL;
    if (json_array_size(found))
        return take(found);
    const char *first = paths->count ? paths->items[0] : "-";
    err_set(err, ERR_INVALID, "found no object in %s",
            text_eq(first, "-") ? "standard input" : first);
    return NULL;
}
