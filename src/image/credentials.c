#include "image/credentials.h"

#include <fnmatch.h>

#include "api/object.h"
#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"

enum {
    MAX_LOGINS = 16
};

static const char *const docker_hub_names[] = {"docker.io", IMAGE_REF_DOCKER_HUB,
                                               "registry-1.docker.io", NULL};

/* As the kubelet has it: "*" stands within one label, and the ports must be the same. */
static bool host_matches(struct slice pattern, struct slice host)
{
    scoped(free_drop) char *whole = slice_dup(pattern);
    if (slice_eq_nocase(pattern, host))
        return true;
    if (slice_eq(host, SLICE(IMAGE_REF_DOCKER_HUB)) && text_in(whole, docker_hub_names))
        return true;
    struct slice pattern_name = slice_cut(&pattern, ':'), name = slice_cut(&host, ':');
    if (!slice_eq(pattern, host) || !strchr(whole, '*'))
        return false;
    while (pattern_name.len && name.len) {
        scoped(free_drop) char *glob = slice_dup(slice_cut(&pattern_name, '.'));
        scoped(free_drop) char *label = slice_dup(slice_cut(&name, '.'));
        if (fnmatch(glob, label, FNM_CASEFOLD) != 0)
            return false;
    }
    return !pattern_name.len && !name.len;
}

/* How closely a key such as "https://host/v1/" or "*.host/team" fits; 0 if it does not. */
static size_t key_fit(const char *key, const struct image_ref *ref)
{
    const char *scheme_end = strstr(key, "://");
    struct slice path = slice_of(scheme_end ? scheme_end + 3 : key);
    struct slice host = slice_cut(&path, '/');
    if (!host_matches(host, slice_of(ref->registry)))
        return 0;
    if (slice_has_prefix(path, SLICE("v1/")) || slice_has_prefix(path, SLICE("v2/")))
        path = slice_skip(path, 3);
    while (path.len && path.data[path.len - 1] == '/')
        path.len--;
    if (path.len && (!slice_has_prefix(slice_of(ref->repository), path) ||
                     (ref->repository[path.len] && ref->repository[path.len] != '/')))
        return 0;
    return 2 * path.len + (memchr(host.data, '*', host.len) ? 1 : 2);
}

static json_t *login_of(const json_t *entry, const char *secret, size_t fit)
{
    scoped(buf_fini) struct buf pair = {0}, basic = {0};
    const char *auth = obj_str(entry, "auth"), *user = obj_str(entry, "username");
    if (text_empty(auth) || !base64_decode(&pair, slice_of(auth))) {
        buf_truncate(&pair, 0);
        if (!text_empty(user))
            buf_printf(&pair, "%s:%s", user, obj_str(entry, "password") ?: "");
    }
    if (pair.len)
        base64_encode(&basic, pair.data, pair.len);

    json_t *login = json_pack("{s:s, s:I, s:s*}", "secret", secret, "fit", (json_int_t)fit, "basic",
                              basic.data);
    static const char *const tokens[] = {"identitytoken", "registrytoken"};
    for (size_t i = 0; i < countof(tokens); i++)
        if (!text_empty(obj_str(entry, tokens[i])))
            obj_set_str(login, tokens[i], obj_str(entry, tokens[i]));
    return login;
}

/* Takes `login`. */
static void insert_by_fit(json_t *logins, json_t *login)
{
    size_t at = 0;
    while (at < json_array_size(logins) &&
           obj_int(json_array_get(logins, at), "fit", 0) >= obj_int(login, "fit", 0))
        at++;
    json_array_insert_new(logins, at, login);
    json_array_remove(logins, MAX_LOGINS);
}

static void add_secret(json_t *logins, const json_t *secret, const struct image_ref *ref)
{
    scoped(buf_fini) struct buf text = {0};
    bool current = obj_data_value(secret, ".dockerconfigjson", &text);
    if (!current && !obj_data_value(secret, ".dockercfg", &text))
        return;
    /* The parser's error is left out, since it may quote a password. */
    scoped(err_fini) struct err ignored = {0};
    json_auto_t *config = obj_parse(buf_slice(&text), &ignored);
    const json_t *auths = current ? obj_get(config, "auths") : config;
    if (!json_is_object(auths)) {
        insert_by_fit(logins, json_pack("{s:s, s:s}", "secret", obj_name(secret), "fault",
                                        "is not a Docker config with \"auths\""));
        return;
    }
    obj_each_key(key, auths) {
        size_t fit = key_fit(key, ref);
        if (fit)
            insert_by_fit(logins, login_of(json_object_get(auths, key), obj_name(secret), fit));
    }
}

json_t *credentials_for(const json_t *secrets, const struct image_ref *ref)
{
    json_t *logins = json_array();
    obj_each(secret, secrets)
        add_secret(logins, secret, ref);
    return logins;
}

static char *read_name(const char **at)
{
    size_t len = strcspn(*at, " \t,=");
    char *name = xmemdup(*at, len);
    for (size_t i = 0; i < len; i++)
        name[i] = ascii_lower(name[i]);
    *at += len;
    return name;
}

static char *read_value(const char **at)
{
    const char *c = *at + strspn(*at, " \t");
    if (*c != '"') {
        size_t len = strcspn(c, " \t,");
        *at = c + len;
        return xmemdup(c, len);
    }
    struct buf value = {0};
    for (c++; *c && *c != '"'; c++) {
        if (*c == '\\' && c[1])
            c++;
        buf_add_char(&value, *c);
    }
    *at = *c ? c + 1 : c;
    return buf_take(&value);
}

json_t *credentials_parse_challenge(const char *header)
{
    static const char *const parameters[] = {"realm", "service", "scope", NULL};
    json_auto_t *challenges = json_array();
    json_t *challenge = NULL;
    for (const char *at = header ?: ""; *(at += strspn(at, " \t,"));) {
        scoped(free_drop) char *name = read_name(&at);
        at += strspn(at, " \t");
        if (*at == '=') {
            at++;
            scoped(free_drop) char *value = read_value(&at);
            if (challenge && text_in(name, parameters))
                obj_set_str(challenge, name, value);
        } else {
            challenge = json_object();
            obj_set_str(challenge, "scheme", name);
            json_array_append_new(challenges, challenge);
        }
    }
    return json_incref(obj_find(challenges, "scheme", "bearer")
                           ?: obj_find(challenges, "scheme", "basic"));
}
