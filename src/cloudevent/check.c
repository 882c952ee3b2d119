/* The rules of the CloudEvents specification, "Context Attributes". Where Knative is more lenient
 * about a URI or a media type, so is this, since producers rely on it. */
#include <ctype.h>

#include "base/encode.h"
#include "base/utf8.h"
#include "cloudevent/value.h"

bool ce_refuse(struct err *err, struct slice name, const char *fault)
{
    char shown[64];
    size_t len = MIN(name.len, sizeof shown);
    for (size_t i = 0; i < len; i++)
        shown[i] = name.data[i] >= ' ' && name.data[i] <= '~' ? name.data[i] : '?';
    return err_set(err, ERR_MALFORMED, "attribute \"%.*s\" %s", (int)len, len ? shown : "", fault);
}

bool ce_value_valid(struct slice value)
{
    for (size_t i = 0, len; i < value.len; i += len) {
        unsigned char c = (unsigned char)value.data[i];
        if (c >= ' ' && c <= '~')
            len = 1;
        else if (c < 0x80)
            len = c == '\t';
        else
            len = utf8_sequence(slice_skip(value, i));
        if (!len)
            return false;
    }
    return true;
}

static bool is_version(struct slice text)
{
    return slice_eq(text, SLICE("1.0")) || slice_eq(text, SLICE("0.3"));
}

/* How many bytes at the start are letters, digits or among `others`. */
static size_t word_span(struct slice text, const char *others)
{
    size_t i = 0;
    while (i < text.len && (isalnum((unsigned char)text.data[i]) || strchr(others, text.data[i])))
        i++;
    return i;
}

static bool has_scheme(struct slice text)
{
    size_t len = word_span(text, "+-.");
    return len < text.len && text.data[len] == ':' && isalpha((unsigned char)text.data[0]);
}

/* Characters that should be escaped may stand bare, but for a space in the host. */
static bool is_uri_reference(struct slice text)
{
    bool first_segment = true, in_host = false;
    for (size_t i = 0; i < text.len && text.data[i] != '?'; i++) {
        struct slice rest = slice_skip(text, i);
        switch (*rest.data) {
        case '%':
            if (rest.len < 3 || hex_digit(rest.data[1]) < 0 || hex_digit(rest.data[2]) < 0)
                return false;
            break;
        case ':':
            if (first_segment && !has_scheme(text))
                return false;
            break;
        case '/':
        case '#':
            in_host = first_segment && slice_has_prefix(rest, SLICE("//"));
            i += in_host;
            first_segment = false;
            break;
        case ' ':
            if (in_host)
                return false;
            break;
        }
    }
    return true;
}

static bool is_absolute_uri(struct slice text)
{
    return has_scheme(text) && is_uri_reference(text);
}

/* A token, perhaps a slash and another, then nothing or parameters. */
static bool is_media_type(struct slice text)
{
    static const char in_token[] = "+-.!#$%&'*^_`|~";
    struct slice type = slice_trim(slice_cut(&text, ';'));
    size_t len = word_span(type, in_token);
    if (len == 0 || len == type.len)
        return len != 0;
    struct slice subtype = slice_skip(type, len + 1);
    return type.data[len] == '/' && subtype.len && word_span(subtype, in_token) == subtype.len;
}

static const struct core_rule {
    bool required;
    bool (*valid)(struct slice text);
    const char *fault;
} core_rules[CE_CORE_COUNT] = {
    [CE_SPECVERSION] = {true, is_version, "must be 1.0 or 0.3"},
    [CE_ID] = {true, NULL, NULL},
    [CE_SOURCE] = {true, is_uri_reference, "must be a URI reference"},
    [CE_TYPE] = {true, NULL, NULL},
    [CE_DATACONTENTTYPE] = {false, is_media_type, "must be a media type, such as application/json"},
    [CE_DATASCHEMA] = {false, is_absolute_uri, "must be an absolute URI"},
    [CE_TIME] = {false, ce_time_valid, "must be an RFC 3339 time, such as 2024-05-01T12:00:00Z"},
};

static const char bad_bytes[] = "must be UTF-8 without control characters";

static const char *core_fault(const struct core_rule *rule, struct slice value)
{
    if (!value.data)
        return rule->required ? "is missing" : NULL;
    if (!ce_value_valid(value))
        return bad_bytes;
    if (!slice_trim(value).len)
        return "is empty";
    return rule->valid && !rule->valid(value) ? rule->fault : NULL;
}

static const char *extension_fault(const struct ce_attribute *extension)
{
    struct slice name = extension->name;
    if (!name.len)
        return "has no name";
    for (size_t i = 0; i < name.len; i++)
        if ((name.data[i] < 'a' || name.data[i] > 'z') && !isdigit((unsigned char)name.data[i]))
            return "may have only letters and digits in its name";
    if (slice_eq(name, SLICE("data")))
        return "has the name that is kept for the payload";
    return ce_value_valid(extension->value) ? NULL : bad_bytes;
}

bool ce_check(const struct ce_event *event, struct err *err)
{
    static const char too_long[] = "takes the attributes past 48 KiB in all";
    _Static_assert(CE_MAX_ATTRIBUTE_BYTES == 48 * 1024 && CE_MAX_EXTENSIONS == 100, "see below");
    size_t bytes = 0;
    for (enum ce_core core = 0; core < CE_CORE_COUNT; core++) {
        bytes += event->core[core].len;
        const char *fault = bytes > CE_MAX_ATTRIBUTE_BYTES
                                ? too_long
                                : core_fault(&core_rules[core], event->core[core]);
        if (fault)
            return ce_refuse(err, ce_core_name(event, core), fault);
    }
    for (size_t i = 0; i < event->extension_count; i++) {
        const struct ce_attribute *extension = &event->extensions[i];
        bytes += extension->name.len + extension->value.len;
        const char *fault = i == CE_MAX_EXTENSIONS ? "is one more than the 100 extensions allowed"
                            : bytes > CE_MAX_ATTRIBUTE_BYTES ? too_long
                                                             : extension_fault(extension);
        if (fault)
            return ce_refuse(err, extension->name, fault);
    }
    return true;
}

bool ce_finish(struct ce_event *event, struct err *err)
{
    if (ce_is_v03(event)) {
        event->core[CE_DATASCHEMA] = ce_get(event, SLICE("schemaurl")).value;
        ce_remove(event, SLICE("schemaurl"));
    }
    if (!ce_check(event, err))
        return false;
    if (event->core[CE_TIME].data)
        event->core[CE_TIME] = ce_time_in_utc(event, event->core[CE_TIME]);
    return true;
}
