#include "cli/kubeconfig.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/encode.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/files/documents.h"

enum {
    MAX_FILE_SIZE = 16 << 20
};

/* `files` below is an array of {path, config}, in the order of their precedence. */

/* A cluster, a user or a context. */
struct section {
    const json_t *fields;
    const char *name, *path;
};

void kubeconfig_fini(struct kubeconfig *config)
{
    free(config->server);
    free(config->tls_server_name);
    free(config->proxy_url);
    buf_fini(&config->ca);
    buf_fini(&config->certificate);
    buf_fini(&config->key);
    free(config->authorization);
    free(config->ns);
    *config = (struct kubeconfig){0};
}

static bool add_file(json_t *files, const char *path, struct err *err)
{
    scoped(buf_fini) struct buf text = {0};
    if (!file_read(AT_FDCWD, path, MAX_FILE_SIZE, &text, err)) {
        if (errno == EACCES)
            err_set(err, err->code, "%s; run this as its owner, for example with sudo",
                    err->message);
        return false;
    }
    json_auto_t *documents = documents_parse(buf_slice(&text), NULL, err);
    if (!documents)
        return err_wrap(err, "%s", path);
    json_t *config = json_array_get(documents, 0);
    const char *kind = obj_str(config, "kind");
    if (json_array_size(documents) > 1 || (config && !json_is_object(config)) ||
        (kind && !text_eq(kind, "Config")))
        return err_set(err, ERR_MALFORMED,
                       "%s is not a kubeconfig, which is one YAML document "
                       "of kind Config",
                       path);
    json_array_append_new(files,
                          json_pack("{s:o, s:O*}", "path", obj_text(path), "config", config));
    return true;
}

static bool add_listed_files(json_t *files, const char *list, struct err *err)
{
    for (struct slice rest = slice_of(list); rest.len;) {
        scoped(free_drop) char *path = slice_dup(slice_cut(&rest, ':'));
        if (!add_file(files, path, err) && err->code != ERR_NOT_FOUND)
            return false;
        err_fini(err);
    }
    return json_array_size(files) ||
           err_set(err, ERR_NOT_FOUND,
                   "KUBECONFIG is %s, but there is no such file; `knap serve` writes "
                   "DATA-DIR/kubeconfig once it is ready",
                   list);
}

const char *kubeconfig_default_data_dir(void)
{
    static char own[PATH_MAX];
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (geteuid() == 0 || getenv("KUBERNETES_SERVICE_HOST"))
        return SYSTEM_DATA_DIR;
    if (text_has_prefix(data, "/"))
        snprintf(own, sizeof own, "%s/knap", data);
    else
        snprintf(own, sizeof own, "%s/.local/share/knap", home ?: "");
    return own;
}

static bool add_files(json_t *files, const char *path, struct err *err)
{
    if (!text_empty(path))
        return add_file(files, path, err);
    if (!text_empty(getenv("KUBECONFIG")))
        return add_listed_files(files, getenv("KUBECONFIG"), err);
    scoped(free_drop) char *own = xasprintf("%s/.kube/config", getenv("HOME") ?: "");
    scoped(free_drop) char *served = xasprintf("%s/kubeconfig", kubeconfig_default_data_dir());
    if (add_file(files,
                 access(own, F_OK) == 0      ? own
                 : access(served, F_OK) == 0 ? served
                                             : KUBECONFIG_OF_SERVE,
                 err))
        return true;
    if (err->code == ERR_NOT_FOUND)
        err_set(err, ERR_NOT_FOUND,
                "there is no kubeconfig; start `knap serve`, and set KUBECONFIG to the file "
                "DATA-DIR/kubeconfig that it writes");
    return false;
}

/* `what` is "cluster", "user" or "context". */
static bool find_section(const json_t *files, const char *what, const char *name,
                         struct section *section, struct err *err)
{
    scoped(free_drop) char *list = xasprintf("config.%ss", what);
    scoped(buf_fini) struct buf known = {0};
    obj_each(file, files) {
        obj_each(item, obj_get(file, list)) {
            const char *other = obj_str(item, "name") ?: "";
            if (text_eq(other, name)) {
                *section = (struct section){obj_get(item, what), name, obj_str(file, "path")};
                return true;
            }
            buf_printf(&known, "%s%s", known.len ? ", " : "", other);
        }
    }
    const char *path = obj_str(json_array_get(files, 0), "path");
    if (!known.len)
        return err_set(err, ERR_INVALID, "%s defines no %s; check KUBECONFIG", path, what);
    if (text_empty(name))
        return err_set(err, ERR_INVALID, "%s selects no %s%s (it has %s)", path, what,
                       text_eq(what, "context") ? "; set current-context or pass --context" : "",
                       known.data);
    return err_set(err, ERR_INVALID, "%s has no %s \"%s\" (it has %s)", path, what, name,
                   known.data);
}

static bool bad_field(const struct section *section, const char *field, struct err *err)
{
    return err_wrap(err, "%s: %s of \"%s\"", section->path, field, section->name);
}

/* Gives NULL for an absent or empty field, and refuses one that YAML read as something else. */
static bool read_text(const struct section *section, const char *field, char **text,
                      struct err *err)
{
    const json_t *value = obj_get(section->fields, field);
    if (value && !json_is_string(value)) {
        err_set(err, ERR_MALFORMED, "must be a string; put it in quotes");
        return bad_field(section, field, err);
    }
    struct slice trimmed = slice_trim(slice_of(json_string_value(value)));
    *text = trimmed.len ? slice_dup(trimmed) : NULL;
    return true;
}

/* A relative path starts at the kubeconfig's folder. */
static bool read_named_file(const struct section *section, const char *field, struct buf *out,
                            struct err *err)
{
    scoped(free_drop) char *path = NULL;
    if (!read_text(section, field, &path, err))
        return false;
    if (!path)
        return true;
    scoped(free_drop) char *copy = xstrdup(section->path);
    scoped(free_drop) char *whole =
        *path == '/' ? xstrdup(path) : xasprintf("%s/%s", dirname(copy), path);
    return file_read(AT_FDCWD, whole, MAX_FILE_SIZE, out, err) || bad_field(section, field, err);
}

/* From FIELD-data, or else from the file that FIELD names. */
static bool read_pem(const struct section *section, const char *field, struct buf *out,
                     struct err *err)
{
    scoped(free_drop) char *data_field = xasprintf("%s-data", field);
    scoped(free_drop) char *data = NULL;
    if (!read_text(section, data_field, &data, err))
        return false;
    if (!data)
        return read_named_file(section, field, out, err);
    if (base64_decode(out, slice_of(data)) && out->len && strstr(out->data, "-----BEGIN "))
        return true;
    err_set(err, ERR_MALFORMED,
            "must be PEM in base64; `kubectl config view` needs --raw for that");
    return bad_field(section, data_field, err);
}

static bool read_cluster(const struct section *cluster, struct kubeconfig *config, struct err *err)
{
    scoped(free_drop) char *server = NULL;
    if (!read_text(cluster, "server", &server, err))
        return false;
    if (!server) {
        err_set(err, ERR_INVALID, "is missing");
        return bad_field(cluster, "server", err);
    }
    int len = (int)strlen(server);
    while (len > 0 && server[len - 1] == '/')
        len--;
    config->server = xasprintf("%s%.*s", strstr(server, "://") ? "" : "https://", len, server);
    config->skip_verify = obj_bool(cluster->fields, "insecure-skip-tls-verify", false);
    return read_text(cluster, "tls-server-name", &config->tls_server_name, err) &&
           read_text(cluster, "proxy-url", &config->proxy_url, err) &&
           read_pem(cluster, "certificate-authority", &config->ca, err);
}

static bool read_token(const struct section *user, struct kubeconfig *config, struct err *err)
{
    scoped(free_drop) char *inline_token = NULL;
    scoped(buf_fini) struct buf file = {0};
    if (!read_text(user, "token", &inline_token, err) ||
        !read_named_file(user, "tokenFile", &file, err))
        return false;
    struct slice token = file.len ? slice_trim(buf_slice(&file)) : slice_of(inline_token);
    for (size_t i = 0; i < token.len; i++) {
        if ((unsigned char)token.data[i] < ' ') {
            err_set(err, ERR_MALFORMED, "must be on one line");
            return bad_field(user, "token", err);
        }
    }
    if (token.len)
        config->authorization = xasprintf("Bearer %.*s", SLICE_ARG(token));
    return true;
}

static bool read_user(const struct section *user, struct kubeconfig *config, struct err *err)
{
    if (!read_pem(user, "client-certificate", &config->certificate, err) ||
        !read_pem(user, "client-key", &config->key, err) || !read_token(user, config, err))
        return false;
    if (config->certificate.len && !config->key.len) {
        err_set(err, ERR_INVALID, "is missing, and client-certificate needs it");
        return bad_field(user, "client-key", err);
    }
    /* Going on without these would act as someone other than the kubeconfig means. */
    static const char *const unsupported[] = {"as", "exec", "auth-provider", "username"};
    for (size_t i = 0; i < countof(unsupported); i++) {
        if (obj_get(user->fields, unsupported[i]) &&
            (i == 0 || (!config->authorization && !config->certificate.len))) {
            err_set(err, ERR_UNSUPPORTED,
                    "not supported; use a token (`kubectl create token` makes one) or a client "
                    "certificate");
            return bad_field(user, unsupported[i], err);
        }
    }
    return true;
}

bool kubeconfig_load(struct kubeconfig *config, const char *path, const char *context_name,
                     struct err *err)
{
    json_auto_t *files = json_array();
    if (!add_files(files, path, err))
        return false;
    obj_each(file, files)
        if (text_empty(context_name))
            context_name = obj_str(file, "config.current-context");

    struct section context = {0}, cluster = {0}, user = {0};
    if (!find_section(files, "context", context_name, &context, err) ||
        !read_text(&context, "namespace", &config->ns, err) ||
        !find_section(files, "cluster", obj_str(context.fields, "cluster"), &cluster, err) ||
        !read_cluster(&cluster, config, err))
        return false;
    config->ns = config->ns ?: xstrdup("default");

    /* As with kubectl, credentials never travel without TLS. */
    const char *user_name = obj_str(context.fields, "user");
    if (text_empty(user_name) || !text_has_prefix(config->server, "https://"))
        return true;
    return find_section(files, "user", user_name, &user, err) && read_user(&user, config, err);
}
