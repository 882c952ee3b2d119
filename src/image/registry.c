/* A request first goes out with the last Authorization that worked, or none. A 401 brings a
 * challenge, which is answered with each login in turn. Token servers are as in "Token
 * Authentication Specification" and "OAuth2 Token Authentication" of the distribution project. */
#include "image/registry.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/encode.h"
#include "base/json.h"
#include "base/text.h"
#include "image/credentials.h"

#define ACCEPTED_MANIFESTS \
    MEDIA_OCI_INDEX ", " MEDIA_OCI_MANIFEST ", " MEDIA_DOCKER_INDEX ", " MEDIA_DOCKER_MANIFEST

enum {
    MAX_TOKEN_REPLY = 1 << 20,
    MAX_RESUMES = 5,
};

struct registry {
    struct image_ref ref;
    struct registry_access access;
    struct fetch_policy policy;
    struct fetcher *fetcher;
    bool plain, scheme_known;
    json_t *challenge;
    size_t login; /* the index of the one in use */
    char *authorization;
};

struct registry *registry_new(const struct image_ref *ref, const struct registry_access *access,
                              struct err *err)
{
    scoped(registry_drop) struct registry *r = xcalloc(1, sizeof *r);
    r->ref = *ref;
    r->access = *access;
    r->policy = (struct fetch_policy){r->ref.registry, access->insecure_registries,
                                      access->registry_ca, access->cutoff};
    r->fetcher = fetcher_new(&r->policy, err);
    return r->fetcher ? take(r) : NULL;
}

struct registry *registry_clone(const struct registry *registry, struct err *err)
{
    struct registry *r = registry_new(&registry->ref, &registry->access, err);
    if (!r)
        return NULL;
    r->plain = registry->plain;
    r->scheme_known = registry->scheme_known;
    r->challenge = json_deep_copy(registry->challenge);
    r->login = registry->login;
    r->authorization = xstrdup(registry->authorization);
    return r;
}

void registry_free(struct registry *registry)
{
    if (!registry)
        return;
    fetcher_free(registry->fetcher);
    json_decref(registry->challenge);
    free(registry->authorization);
    free(registry);
}

void registry_drop(struct registry **registry)
{
    registry_free(take(*registry));
}

/* "401 (authentication required)", with the registry's own words if it has any. */
static char *describe(const struct fetch_reply *reply)
{
    scoped(err_fini) struct err ignored = {0};
    json_auto_t *body = obj_parse(buf_slice(&reply->body), &ignored);
    const char *message = obj_str(json_array_get(obj_get(body, "errors"), 0), "message");
    return text_empty(message) ? xasprintf("%ld", reply->status)
                               : xasprintf("%ld (%.200s)", reply->status, message);
}

static bool is_denial(const struct fetch_reply *reply)
{
    return reply->status == 401 || reply->status == 403;
}

/* NULL if there is none at `index` that can be used. */
static const json_t *login_at(const struct registry *r, size_t index)
{
    const json_t *login = json_array_get(r->access.logins, index);
    return obj_get(login, "fault") ? NULL : login;
}

static bool fail_denied(const struct registry *r, const char *answer, struct err *err)
{
    const json_t *first = json_array_get(r->access.logins, 0);
    if (!first)
        return err_set(err, ERR_UNAUTHORIZED,
                       "%s answers %s: the repository is private or does not exist; check the "
                       "name, or add a Secret with a login for %s to imagePullSecrets",
                       r->ref.registry, answer, r->ref.registry);
    if (obj_get(first, "fault"))
        return err_set(err, ERR_UNAUTHORIZED, "%s answers %s, and the Secret \"%s\" %s",
                       r->ref.registry, answer, obj_str(first, "secret"), obj_str(first, "fault"));
    return err_set(
        err, ERR_UNAUTHORIZED,
        "%s answers %s to the login in the Secret \"%s\"%s; check its password, and that "
        "it may pull from %s",
        r->ref.registry, answer, obj_str(first, "secret"),
        login_at(r, 1) ? " and to the others" : "", r->ref.repository);
}

static bool fail_status(const struct registry *r, const struct fetch_reply *reply, struct err *err)
{
    scoped(free_drop) char *answer = describe(reply);
    const char *host = r->ref.registry;
    if (is_denial(reply) && !reply->foreign)
        return fail_denied(r, answer, err);
    if (reply->status == 404)
        return err_set(err, ERR_NOT_FOUND,
                       "%s does not have it, and answers %s; check the name and the tag, or push "
                       "it, or load it with `knap image import`",
                       host, answer);
    if (reply->foreign)
        return err_set(err, ERR_UNAVAILABLE, "%s redirects to a server that answers %s", host,
                       answer);
    if (reply->status == 429)
        return err_set(err, ERR_UNAVAILABLE,
                       "%s answers %s: too many requests; a pull secret may raise the limit", host,
                       answer);
    bool passing = reply->status == 408 || reply->status >= 500;
    return err_set(err, passing ? ERR_UNAVAILABLE : ERR_INVALID, "%s answers %s", host, answer);
}

static bool use_bearer(struct registry *r, const char *token, struct err *err)
{
    bool printable = !text_empty(token);
    for (const char *c = token; printable && *c; c++)
        printable = *c > ' ' && *c < 0x7f;
    if (!printable)
        return err_set(err, ERR_UNAVAILABLE, "the token for %s is missing or malformed",
                       r->ref.registry);
    r->authorization = xasprintf("Bearer %s", token);
    return true;
}

static void add_parameter(struct buf *query, const char *name, struct slice value)
{
    if (!value.len)
        return;
    buf_printf(query, "%s%s=", query->len ? "&" : "", name);
    percent_encode(query, value);
}

static char *token_query(const struct registry *r, const char *refresh_token)
{
    scoped(free_drop) char *own_scope = xasprintf("repository:%s:pull", r->ref.repository);
    struct slice scopes = slice_of(obj_str(r->challenge, "scope") ?: own_scope);
    struct buf query = {0};
    add_parameter(&query, "service", slice_of(obj_str(r->challenge, "service")));
    if (refresh_token) {
        add_parameter(&query, "scope", scopes);
        add_parameter(&query, "grant_type", SLICE("refresh_token"));
        add_parameter(&query, "client_id", SLICE("knap"));
        add_parameter(&query, "refresh_token", slice_of(refresh_token));
    } else {
        while (scopes.len)
            add_parameter(&query, "scope", slice_cut(&scopes, ' '));
    }
    return buf_take(&query);
}

static bool get_token(struct registry *r, const char *basic, const char *refresh_token,
                      struct err *err)
{
    const char *realm = obj_str(r->challenge, "realm") ?: "";
    scoped(free_drop) char *query = token_query(r, refresh_token);
    scoped(free_drop) char *url = xasprintf("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', query);
    struct fetch fetch = {
        .url = refresh_token ? realm : url,
        .form = refresh_token ? query : NULL,
        .authorization = refresh_token ? NULL : basic,
        .max_body = MAX_TOKEN_REPLY,
    };
    scoped(fetch_reply_fini) struct fetch_reply reply = {0};
    if (!fetch_run(r->fetcher, &fetch, &reply, err))
        return err_wrap(err, "asking for a token");
    scoped(free_drop) char *answer = describe(&reply);
    if (is_denial(&reply) || reply.status == 400) /* RFC 6749, 5.2 */
        return fail_denied(r, answer, err);
    if (reply.status != 200)
        return err_set(err, ERR_UNAVAILABLE, "the token server of %s answers %s", r->ref.registry,
                       answer);
    scoped(err_fini) struct err ignored = {0};
    json_auto_t *body = obj_parse(buf_slice(&reply.body), &ignored);
    const char *token = obj_str(body, "token");
    return use_bearer(r, text_empty(token) ? obj_str(body, "access_token") : token, err);
}

static bool log_in(struct registry *r, struct err *err)
{
    free(take(r->authorization));
    const json_t *login = login_at(r, r->login);
    const char *pair = obj_str(login, "basic");
    scoped(free_drop) char *basic = pair ? xasprintf("Basic %s", pair) : NULL;
    if (obj_str(login, "registrytoken"))
        return use_bearer(r, obj_str(login, "registrytoken"), err);
    if (text_eq(obj_str(r->challenge, "scheme"), "bearer"))
        return get_token(r, basic, obj_str(login, "identitytoken"), err);
    r->authorization = take(basic);
    return r->authorization || fail_denied(r, "401", err);
}

static bool next_login(struct registry *r)
{
    if (!login_at(r, r->login + 1))
        return false;
    r->login++;
    return true;
}

/* `fetch` has a path below the repository for its URL. TLS is tried first, even where plain HTTP
 * is allowed. */
static bool send_once(struct registry *r, struct fetch fetch, struct fetch_reply *reply,
                      struct err *err)
{
    const char *path = fetch.url, *host = r->ref.registry;
    if (text_eq(host, IMAGE_REF_DOCKER_HUB))
        host = "registry-1.docker.io";
    fetch.authorization = r->authorization;
    for (;;) {
        scoped(free_drop) char *url = xasprintf("%s://%s/v2/%s/%s", r->plain ? "http" : "https",
                                                host, r->ref.repository, path);
        fetch.url = url;
        if (fetch_run(r->fetcher, &fetch, reply, err)) {
            r->scheme_known = true;
            return true;
        }
        if (r->scheme_known || r->plain || !reply->no_tls || !fetch_allows_plain(&r->policy, host))
            return false;
        err_fini(err);
        r->plain = true;
    }
}

static void note_challenge(struct registry *r)
{
    scoped(free_drop) char *header = fetch_header(r->fetcher, "WWW-Authenticate");
    json_t *challenge = credentials_parse_challenge(header);
    if (!challenge)
        return;
    json_decref(r->challenge);
    r->challenge = challenge;
}

/* The first denial is met with the login in use, since its token may only have expired. A
 * challenge from another origin is never answered: it would decide where the login goes. */
static bool send_authorized(struct registry *r, const struct fetch *fetch,
                            struct fetch_reply *reply, struct err *err)
{
    for (bool fresh = false;; fresh = true) {
        if (!send_once(r, *fetch, reply, err))
            return false;
        if (!is_denial(reply) || reply->foreign)
            return true;
        note_challenge(r);
        if (!r->challenge || (fresh && !next_login(r)))
            return true;
        while (!log_in(r, err)) {
            if (err->code != ERR_UNAUTHORIZED || !next_login(r))
                return false;
            err_fini(err);
        }
    }
}

static char *manifest_path(const struct registry *r)
{
    return xasprintf("manifests/%s", *r->ref.digest ? r->ref.digest : r->ref.tag);
}

bool registry_get_manifest(struct registry *registry, struct buf *out, struct err *err)
{
    scoped(free_drop) char *path = manifest_path(registry);
    struct fetch fetch = {.url = path, .accept = ACCEPTED_MANIFESTS, .max_body = MANIFEST_MAX_SIZE};
    scoped(fetch_reply_fini) struct fetch_reply reply = {0};
    if (!send_authorized(registry, &fetch, &reply, err))
        return false;
    if (reply.status != 200)
        return fail_status(registry, &reply, err);

    struct digest digest = digest_of(buf_slice(&reply.body));
    if (*registry->ref.digest && !text_eq(digest.text, registry->ref.digest))
        return err_set(err, ERR_INVALID, "%s sent a manifest with the wrong digest, %s",
                       registry->ref.registry, digest.text);
    /* A portal or a maintenance page must not be pinned as if it were the image. */
    json_auto_t *manifest = obj_parse(buf_slice(&reply.body), err);
    if (!obj_get(manifest, "schemaVersion"))
        return err_set(err, ERR_UNAVAILABLE, "%s sent no manifest; is it a container registry?",
                       registry->ref.registry);
    buf_add_slice(out, buf_slice(&reply.body));
    return true;
}

bool registry_resolve(struct registry *registry, struct digest *digest, struct err *err)
{
    scoped(free_drop) char *path = manifest_path(registry);
    struct fetch fetch = {.url = path, .head = true, .accept = ACCEPTED_MANIFESTS};
    scoped(fetch_reply_fini) struct fetch_reply reply = {0};
    if (!send_authorized(registry, &fetch, &reply, err))
        return false;
    scoped(free_drop) char *header = fetch_header(registry->fetcher, "Docker-Content-Digest");
    const char *known = *registry->ref.digest ? registry->ref.digest : header;
    if (reply.status == 200 && digest_valid(known)) {
        memcpy(digest->text, known, sizeof digest->text);
        return true;
    }

    /* The header is optional, and only a GET says what is wrong. */
    scoped(buf_fini) struct buf manifest = {0};
    if (!registry_get_manifest(registry, &manifest, err))
        return false;
    *digest = digest_of(buf_slice(&manifest));
    return true;
}

struct download {
    const struct descriptor *wanted;
    struct draft *draft;
    bool started; /* the current answer has given a byte */
};

static bool on_blob_data(void *arg, long status, struct slice data, struct err *err)
{
    struct download *download = arg;
    struct draft *draft = download->draft;
    /* A server may ignore Range, and send it all again. */
    if (!download->started && status == 200 && !draft_rewind(draft, err))
        return false;
    download->started = true;
    if ((int64_t)data.len > download->wanted->size - draft->size)
        return err_set(err, ERR_INVALID,
                       "the registry sent more than the %" PRId64 " bytes that the manifest gives",
                       download->wanted->size);
    return draft_write(draft, data, err);
}

static bool transfer(struct registry *r, const struct descriptor *wanted, bool is_manifest,
                     struct draft *draft, struct err *err)
{
    scoped(free_drop) char *path =
        xasprintf("%s/%s", is_manifest ? "manifests" : "blobs", wanted->digest.text);
    for (int resumes = 0;; resumes++) {
        struct download download = {wanted, draft, false};
        struct fetch fetch = {
            .url = path,
            .accept = is_manifest ? ACCEPTED_MANIFESTS : NULL,
            .from_byte = draft->size,
            .sink = on_blob_data,
            .arg = &download,
        };
        scoped(fetch_reply_fini) struct fetch_reply reply = {0};
        if (send_authorized(r, &fetch, &reply, err))
            return reply.status == 200 || reply.status == 206 || fail_status(r, &reply, err);
        if (err->code != ERR_UNAVAILABLE || !download.started || resumes == MAX_RESUMES)
            return false;
        err_fini(err);
        if (draft->size == wanted->size)
            return true;
    }
}

bool registry_download(struct registry *registry, const struct descriptor *wanted, bool is_manifest,
                       struct draft *draft, struct err *err)
{
    if (!transfer(registry, wanted, is_manifest, draft, err))
        return err_wrap(err, "%s", wanted->digest.text);
    draft_seal(draft);
    if (draft->size != wanted->size || !text_eq(draft->digest.text, wanted->digest.text))
        return err_set(err, ERR_INVALID,
                       "%s is damaged in the registry: it sent %" PRId64 " of %" PRId64
                       " bytes, with the digest %s; push the image again",
                       wanted->digest.text, draft->size, wanted->size, draft->digest.text);
    return true;
}
