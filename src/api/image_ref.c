/* The grammar is that of the OCI distribution specification. */
#include "api/image_ref.h"

#include <stdio.h>

#include "base/text.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define ALNUM DIGITS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    NAME_MAX_LENGTH = 255,
    TAG_MAX_LENGTH = 128,
    SHA256_DIGITS = 64,
};

/* How many bytes at the start are of `set`. */
static size_t span(struct slice s, const char *set)
{
    size_t n = 0;
    while (n < s.len && strchr(set, s.data[n]))
        n++;
    return n;
}

static bool is_digest(const char *text)
{
    struct slice digest = slice_of(text), prefix = SLICE("sha256:");
    return digest.len == prefix.len + SHA256_DIGITS && slice_has_prefix(digest, prefix) &&
           span(slice_skip(digest, prefix.len), DIGITS "abcdef") == SHA256_DIGITS;
}

static bool is_tag(struct slice tag)
{
    return span(tag, ALNUM "_") > 0 && span(tag, ALNUM "_.-") == tag.len &&
           tag.len <= TAG_MAX_LENGTH;
}

static bool is_registry(struct slice s)
{
    size_t host = span(s, ALNUM ".-");
    if (slice_has_prefix(s, SLICE("["))) {
        host = 1 + span(slice_skip(s, 1), DIGITS "abcdefABCDEF:");
        if (host == s.len || s.data[host++] != ']')
            return false;
    } else if (span(s, ALNUM) == 0) {
        return false;
    }
    uint64_t port;
    return host == s.len ||
           (s.data[host] == ':' && slice_to_u64(slice_skip(s, host + 1), UINT16_MAX, &port));
}

/* Words of lower-case letters and digits, joined by "/", ".", "_", "__" or dashes. */
static bool is_repository(struct slice s)
{
    for (;;) {
        size_t word = span(s, DIGITS LOWER);
        if (word == 0 || word == s.len)
            return word > 0;
        s = slice_skip(s, word);
        size_t joint = span(s, "-") ?: MIN(span(s, "_"), 2) ?: MIN(span(s, "./"), 1);
        s = slice_skip(s, joint);
    }
}

/* The first part is a registry if it looks like a host. */
static struct slice cut_registry(struct slice *name)
{
    struct slice rest = *name, first = slice_cut(&rest, '/');
    if (first.len == name->len ||
        !(memchr(first.data, '.', first.len) || memchr(first.data, ':', first.len) ||
          slice_eq(first, SLICE("localhost"))))
        return SLICE(IMAGE_REF_DOCKER_HUB);
    *name = rest;
    return slice_eq(first, SLICE("docker.io")) ? SLICE(IMAGE_REF_DOCKER_HUB) : first;
}

/* Returns what is wrong, or NULL. */
static const char *split(const char *text, struct image_ref *ref)
{
    const char *at = strchr(text, '@');
    struct slice name = {text, strcspn(text, "@")}, tag = at ? SLICE("") : SLICE("latest");
    if (strncmp(text, "ko://", strlen("ko://")) == 0)
        return "ko:// names source code, so build it first with `ko resolve`";
    if (strstr(text, "://"))
        return "it must not start with a scheme such as https://";
    if (at && !is_digest(at + 1))
        return "a digest is \"sha256:\" and 64 lower-case hex digits";

    const char *colon = memrchr(name.data, ':', name.len);
    if (colon && !memchr(colon, '/', name.len - (colon - text))) {
        tag = slice_skip(name, colon + 1 - text);
        name.len = colon - text;
        if (!is_tag(tag))
            return "a tag is up to 128 letters, digits, '_', '.' and '-'";
    }

    struct slice registry = cut_registry(&name);
    bool official =
        slice_eq(registry, SLICE(IMAGE_REF_DOCKER_HUB)) && !memchr(name.data, '/', name.len);
    /* In full, since that form is stored and read again. */
    if (registry.len + strlen(official ? "/library/" : "/") + name.len > NAME_MAX_LENGTH)
        return "with its registry, the name has more than 255 characters";
    if (!is_registry(registry))
        return "the registry must be a host, with or without a port";
    if (!is_repository(name))
        return "a repository is lower-case letters and digits, joined by '/', '.', '_' or '-'; "
               "replace any placeholder";

    snprintf(ref->registry, sizeof ref->registry, "%.*s", SLICE_ARG(registry));
    snprintf(ref->repository, sizeof ref->repository, "%s%.*s", official ? "library/" : "",
             SLICE_ARG(name));
    snprintf(ref->tag, sizeof ref->tag, "%.*s", SLICE_ARG(tag));
    snprintf(ref->digest, sizeof ref->digest, "%s", at ? at + 1 : "");
    return NULL;
}

bool image_ref_parse(const char *text, struct image_ref *ref, struct err *err)
{
    const char *fault = split(text ?: "", ref);
    return !fault ||
           err_set(err, ERR_INVALID, "\"%s\" is not an image reference: %s", text ?: "", fault);
}

struct image_ref_text image_ref_format(const struct image_ref *ref)
{
    struct image_ref_text out;
    snprintf(out.text, sizeof out.text, "%s/%s%c%s", ref->registry, ref->repository,
             *ref->digest ? '@' : ':', *ref->digest ? ref->digest : ref->tag);
    return out;
}
