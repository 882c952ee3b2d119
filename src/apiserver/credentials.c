#include "apiserver/credentials.h"

#include <ifaddrs.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include "api/names.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/encode.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cluster/token.h"
#include "http/certificate.h"

#define FILE_NAME "credentials.json"

enum {
    FORMAT_VERSION = 1,
    FILE_BYTES_MAX = 64 * 1024,
    /* From 1970 to 9999, since a first start may come before the clock is right. */
    AUTHORITY_FROM_MS = 3600 * 1000,
    AUTHORITY_DAYS = 2932000,
    SERVER_DAYS = 825, /* the longest that Apple's clients accept */
    TOKEN_BYTES = 32,
    NAMES_MAX = 64,
};

char *credentials_make_token(void)
{
    unsigned char secret[TOKEN_BYTES];
    struct buf token = {0};
    random_bytes(secret, sizeof secret);
    base64url_encode(&token, secret, sizeof secret);
    return buf_take(&token);
}

bool credentials_set_token(struct credentials *credentials, const char *dir, const char *token,
                           struct err *err)
{
    json_auto_t *stored =
        json_pack("{s:i, s:s, s:s, s:s}", "version", FORMAT_VERSION, "certificate",
                  credentials->authority.cert, "key", credentials->authority.key, "token", token);
    scoped(free_drop) char *path = xasprintf("%s/" FILE_NAME, dir);
    scoped(free_drop) char *text = obj_dump(stored);
    if (!file_replace(AT_FDCWD, path, slice_of(text), 0600, err))
        return false;
    free(credentials->token);
    credentials->token = xstrdup(token);
    return true;
}

static bool create(struct credentials *credentials, const char *dir, struct err *err)
{
    scoped(free_drop) char *token = credentials_make_token();
    return tls_make_authority_at("knap", AUTHORITY_FROM_MS, AUTHORITY_DAYS, &credentials->authority,
                                 err) &&
           credentials_set_token(credentials, dir, token, err);
}

/* *stored is JSON null if the file does not parse, and NULL if it is absent. */
static bool read_stored(const char *dir, json_t **stored, struct err *err)
{
    scoped(free_drop) char *path = xasprintf("%s/" FILE_NAME, dir);
    scoped(buf_fini) struct buf text = {0};
    if (!file_read(AT_FDCWD, path, FILE_BYTES_MAX, &text, err)) {
        if (err->code != ERR_NOT_FOUND)
            return false;
        err_fini(err);
        return true;
    }
    *stored = json_loadb(text.data, text.len, 0, NULL) ?: json_null();
    long long version = obj_int(*stored, "version", 0);
    return version <= FORMAT_VERSION ||
           err_set(err, ERR_UNSUPPORTED,
                   "%s has format %lld, but this knap reads up to %d; run a newer knap", path,
                   version, FORMAT_VERSION);
}

bool credentials_check_format(const char *dir, struct err *err)
{
    json_auto_t *stored = NULL;
    return read_stored(dir, &stored, err);
}

bool credentials_load(struct credentials *credentials, const char *dir, struct err *err)
{
    json_auto_t *stored = NULL;
    credentials->account_key = token_key_open(dir, err);
    if (!credentials->account_key || !read_stored(dir, &stored, err))
        return false;
    if (!stored)
        return create(credentials, dir, err);
    credentials->authority.cert = xstrdup(obj_str(stored, "certificate"));
    credentials->authority.key = xstrdup(obj_str(stored, "key"));
    credentials->token = xstrdup(obj_str(stored, "token"));
    if (!credentials->authority.cert || !credentials->authority.key ||
        text_empty(credentials->token))
        return err_set(err, ERR_MALFORMED,
                       "credentials.json in the data folder is damaged; remove it to get a new "
                       "token and kubeconfig");
    return true;
}

void credentials_fini(struct credentials *credentials)
{
    tls_identity_fini(&credentials->authority);
    tls_certificate_unref(take(credentials->certificate));
    free(take(credentials->token));
    token_key_free(take(credentials->account_key));
}

static bool is_wildcard(const union address *address)
{
    return text_in(address_format_ip(address).text, (const char *const[]){"0.0.0.0", "::", NULL});
}

/* Fills `out` with up to `room` of this machine's addresses, and returns how many. */
static size_t list_own_addresses(struct address_text *out, size_t room)
{
    struct ifaddrs *all;
    size_t count = 0;
    if (getifaddrs(&all) < 0)
        return 0;
    for (const struct ifaddrs *link = all; link && count < room; link = link->ifa_next) {
        if (!link->ifa_addr)
            continue;
        union address address = {.any.sa_family = link->ifa_addr->sa_family};
        if (address.any.sa_family != AF_INET && address.any.sa_family != AF_INET6)
            continue;
        memcpy(&address, link->ifa_addr, address_size(&address));
        out[count++] = address_format_ip(&address);
    }
    freeifaddrs(all);
    return count;
}

static bool renew_certificate(struct credentials *credentials, struct err *err)
{
    const union address *address = &credentials->address;
    struct address_text ips[NAMES_MAX] = {address_format_ip(address)};
    size_t ip_count = is_wildcard(address) ? list_own_addresses(ips, NAMES_MAX) : 1, count = 3;
    const char *names[NAMES_MAX + 5] = {"localhost", "127.0.0.1", "::1"};
    for (size_t i = 0; i < ip_count; i++)
        if (!text_in(ips[i].text, names))
            names[count++] = ips[i].text;
    char hostname[HOST_NAME_MAX + 1] = "";
    if (gethostname(hostname, sizeof hostname - 1) == 0 && !name_fault_host(hostname) &&
        !text_in(hostname, names))
        names[count] = hostname;

    scoped(tls_identity_fini) struct tls_identity server = {0};
    if (!tls_make_server(&credentials->authority, names, SERVER_DAYS, &server, err))
        return false;
    struct tls_certificate *certificate =
        tls_certificate_new(slice_of(server.cert), slice_of(server.key), err);
    if (!certificate)
        return false;
    tls_certificate_unref(credentials->certificate);
    credentials->certificate = certificate;
    return true;
}

static struct tls_certificate *pick_certificate(void *arg, struct slice name)
{
    (void)name;
    struct credentials *credentials = arg;
    int64_t from_ms = tls_certificate_not_before_ms(credentials->certificate);
    int64_t until_ms = tls_certificate_not_after_ms(credentials->certificate);
    int64_t now_ms = clock_wall_ms();
    scoped(err_fini) struct err err = {0};
    if ((now_ms < from_ms || now_ms > until_ms - (until_ms - from_ms) / 3) &&
        !renew_certificate(credentials, &err))
        log_warn("api", "cannot renew the API's certificate: %s", err.message);
    return credentials->certificate;
}

struct tls_context *credentials_tls(struct credentials *credentials, const union address *address,
                                    struct err *err)
{
    credentials->address = *address;
    return renew_certificate(credentials, err) ? tls_server_by_name(pick_certificate, credentials)
                                               : NULL;
}

bool credentials_is_admin(const struct credentials *credentials, struct slice token)
{
    return token.len == strlen(credentials->token) &&
           CRYPTO_memcmp(token.data, credentials->token, token.len) == 0;
}

char *credentials_kubeconfig(const struct credentials *credentials, const union address *address)
{
    union address reachable = *address;
    if (is_wildcard(address))
        address_from_ip(address->any.sa_family == AF_INET6 ? "::1" : "127.0.0.1",
                        address_port(address), &reachable);
    scoped(buf_fini) struct buf authority = {0};
    base64_encode(&authority, credentials->authority.cert, strlen(credentials->authority.cert));

    json_t *cluster =
        json_pack("{s:s, s:{s:s+, s:s}}", "name", "knap", "cluster", "server", "https://",
                  address_format(&reachable).text, "certificate-authority-data", authority.data);
    json_t *user =
        json_pack("{s:s, s:{s:s}}", "name", ADMIN_USER, "user", "token", credentials->token);
    json_t *context = json_pack("{s:s, s:{s:s, s:s, s:s}}", "name", "knap", "context", "cluster",
                                "knap", "user", ADMIN_USER, "namespace", "default");
    json_auto_t *config = json_pack("{s:s, s:s, s:s, s:[o], s:[o], s:[o]}", "apiVersion", "v1",
                                    "kind", "Config", "current-context", "knap", "clusters",
                                    cluster, "users", user, "contexts", context);
    struct buf text = {0};
    yaml_write(&text, config);
    return buf_take(&text);
}
