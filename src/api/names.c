#include "api/names.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/encode.h"
#include "base/text.h"

enum {
    HASH_DIGITS = 32,
    HEAD_MAX = DNS_LABEL_MAX - HASH_DIGITS,
};

static void add_md5(struct buf *out, const char *text)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    size_t size;
    /* The hash only shortens names, so it is wanted on a FIPS system too. */
    if (!EVP_Q_digest(NULL, "MD5", "-fips", text, strlen(text), digest, &size))
        abort();
    hex_encode(out, digest, size);
}

struct name_text child_name(const char *parent, const char *suffix)
{
    struct name_text name;
    if (snprintf(name.text, sizeof name.text, "%s%s", parent, suffix) <= DNS_LABEL_MAX)
        return name;

    scoped(buf_fini) struct buf text = {0};
    if (strlen(suffix) < HEAD_MAX) {
        buf_add(&text, parent, HEAD_MAX - strlen(suffix));
        add_md5(&text, parent);
        buf_add_text(&text, suffix);
    } else {
        scoped(free_drop) char *whole = xasprintf("%s%s", parent, suffix);
        buf_add(&text, parent, strnlen(parent, HEAD_MAX));
        add_md5(&text, whole);
        buf_add(&text, suffix, DNS_LABEL_MAX - text.len);
        while (!isalnum((unsigned char)text.data[text.len - 1]))
            buf_truncate(&text, text.len - 1);
    }
    memcpy(name.text, text.data, text.len + 1);
    return name;
}

static const char too_long_label[] = "must be no more than 63 characters";
static const char too_long_name[] = "must be no more than 253 characters";

/* Letters and digits, with `inner` characters allowed between them. */
static bool is_word(struct slice word, const char *inner, bool upper_case)
{
    for (size_t i = 0; i < word.len; i++) {
        unsigned char c = word.data[i];
        if (islower(c) || isdigit(c) || (upper_case && isupper(c)))
            continue;
        if (i == 0 || i == word.len - 1 || !strchr(inner, c))
            return false;
    }
    return word.len > 0;
}

const char *name_fault_label(const char *name)
{
    if (slice_of(name).len > DNS_LABEL_MAX)
        return too_long_label;
    if (!is_word(slice_of(name), "-", false))
        return "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or "
               "'-', and must start and end with an alphanumeric character";
    return NULL;
}

const char *name_fault_label_1035(const char *name)
{
    if (slice_of(name).len > DNS_LABEL_MAX)
        return too_long_label;
    if (!is_word(slice_of(name), "-", false) || isdigit((unsigned char)*name))
        return "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start "
               "with an alphabetic character, and end with an alphanumeric character";
    return NULL;
}

/* Knative's conformance suite compares this message in full. */
static const char not_subdomain[] =
    "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or "
    "'.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used "
    "for validation is '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";

static const char *dotted_fault(struct slice rest, size_t label_max)
{
    if (rest.len > DNS_NAME_MAX)
        return too_long_name;
    if (rest.len == 0 || rest.data[rest.len - 1] == '.')
        return not_subdomain;
    while (rest.len) {
        struct slice label = slice_cut(&rest, '.');
        if (!is_word(label, "-", false))
            return not_subdomain;
        if (label.len > label_max)
            return "each part between dots must be no more than 63 characters";
    }
    return NULL;
}

const char *name_fault_subdomain(const char *name)
{
    return dotted_fault(slice_of(name), DNS_NAME_MAX);
}

const char *name_fault_rooted(const char *name)
{
    struct slice bare = slice_of(name);
    bare.len -= text_has_suffix(name, ".");
    return dotted_fault(bare, DNS_NAME_MAX);
}

const char *name_fault_host(const char *name)
{
    return dotted_fault(slice_of(name), DNS_LABEL_MAX);
}

const char *name_fault_qualified(const char *name)
{
    const char *slash = name ? strchr(name, '/') : NULL;
    if (slash && dotted_fault((struct slice){name, slash - name}, DNS_NAME_MAX))
        return "the prefix before '/' must be a lowercase RFC 1123 subdomain";
    struct slice rest = slice_of(slash ? slash + 1 : name);
    if (rest.len > DNS_LABEL_MAX)
        return "name part must be no more than 63 characters";
    if (!is_word(rest, "-_.", true))
        return "name part must consist of alphanumeric characters, '-', '_' or '.', and must start "
               "and end with an alphanumeric character";
    return NULL;
}

const char *name_fault_label_value(const char *value)
{
    if (slice_of(value).len > DNS_LABEL_MAX)
        return too_long_label;
    if (!text_empty(value) && !is_word(slice_of(value), "-_.", true))
        return "a valid label must be an empty string or consist of alphanumeric characters, '-', "
               "'_' or '.', and must start and end with an alphanumeric character";
    return NULL;
}

const char *name_fault_data_key(const char *key)
{
    if (text_empty(key) || text_eq(key, ".") || text_has_prefix(key, ".."))
        return "must not be empty or '.', or start with '..'";
    if (strlen(key) > DNS_NAME_MAX)
        return too_long_name;
    for (const char *c = key; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-_.", *c))
            return "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
    return NULL;
}

const char *name_fault_path_segment(const char *name)
{
    if (text_empty(name) || text_eq(name, ".") || text_eq(name, "..") || strpbrk(name, "/%"))
        return "must not be empty, '.' or '..', or contain '/' or '%'";
    return strlen(name) > DNS_NAME_MAX ? too_long_name : NULL;
}

size_t name_distance(const char *a, const char *b)
{
    size_t a_len = strnlen(a, DNS_NAME_MAX), b_len = strnlen(b, DNS_NAME_MAX);
    size_t row[DNS_NAME_MAX + 1];
    for (size_t j = 0; j <= b_len; j++)
        row[j] = j;
    for (size_t i = 0; i < a_len; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_len; j++) {
            size_t replaced = diagonal + (ascii_lower(a[i]) != ascii_lower(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b_len];
}
