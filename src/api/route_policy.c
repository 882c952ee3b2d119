#include "api/route_policy.h"

#include <strings.h>

#include "api/names.h"
#include "api/setting.h"
#include "base/text.h"

#define ROW(key, type, field)                                               \
    {                                                                       \
        key, SETTING_##type, .offset = offsetof(struct route_policy, field) \
    }

static const struct setting rows[] = {
    ROW(ANNOTATION_MODELS, TEXT, models),
    ROW(ANNOTATION_ROUTE_BY_MODEL, BOOL, by_model),
    ROW(ANNOTATION_API_KEY_SECRET, TEXT, api_key_secret),
    ROW(ANNOTATION_AFFINITY_HEADER, TEXT, affinity_header),
    ROW(ANNOTATION_AFFINITY_COOKIE, TEXT, affinity_cookie),
    {0},
};

bool route_policy_knows(const char *key)
{
    for (const struct setting *row = rows; row->key; row++)
        if (text_eq(key, row->key))
            return true;
    return false;
}

/* A key that only stops short is nearer than its missing letters make it. */
static size_t distance(const char *key, const char *known)
{
    return text_has_prefix(known, key) ? 1 : name_distance(key, known);
}

const char *route_policy_nearest(const char *key)
{
    const struct setting *best = rows;
    for (const struct setting *row = rows + 1; row->key; row++)
        if (distance(key, row->key) < distance(key, best->key))
            best = row;
    return best->key;
}

bool route_policy_next_model(struct slice *list, struct slice *name)
{
    while (list->len)
        if ((*name = slice_trim(slice_cut(list, ','))).len)
            return true;
    return false;
}

static const char *models_fault(const char *models)
{
    size_t count = 0;
    for (struct slice list = slice_of(models), name; route_policy_next_model(&list, &name);) {
        if (++count > MODELS_MAX)
            return "must list no more than 64 names";
        if (name.len > MODEL_NAME_MAX)
            return "must list names of no more than 256 bytes";
        for (size_t i = 0; i < name.len; i++)
            if ((unsigned char)name.data[i] <= ' ')
                return "must list names without white space, joined by commas";
    }
    return count ? NULL : "must list at least one name";
}

static const char *token_fault(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    return *name && !name[strspn(name, allowed)] && strlen(name) <= DNS_LABEL_MAX
               ? NULL
               : "must be a name of up to 63 letters, digits, '-', '_' and '.'";
}

/* The gateway adds to the header's value in a response, which these would not survive. */
static const char *header_fault(const char *name)
{
    static const char *const reserved[] = {"host", "connection", "upgrade", "te",        "trailer",
                                           "date", "location",   "cookie",  "set-cookie"};
    bool taken = strncasecmp(name, "content-", strlen("content-")) == 0 ||
                 strcasecmp(name, "transfer-encoding") == 0;
    for (size_t i = 0; i < countof(reserved); i++)
        taken |= strcasecmp(name, reserved[i]) == 0;
    return taken ? "must name a header of the app's own, such as Mcp-Session-Id"
                 : token_fault(name);
}

/* An empty value is checked too: it must not read as "no key is needed". */
static void check(const json_t *annotations, const char *key, const char *(*fault_of)(const char *),
                  struct err *err)
{
    const char *value = json_string_value(json_object_get(annotations, key));
    const char *fault = value ? fault_of(value) : NULL;
    if (fault)
        err_add_cause(err, key, "%s", fault);
}

bool route_policy_parse(const json_t *annotations, struct route_policy *policy, struct err *err)
{
    size_t causes = err->cause_count;
    *policy = (struct route_policy){0};
    settings_read(rows, annotations, policy, err);
    check(annotations, ANNOTATION_MODELS, models_fault, err);
    check(annotations, ANNOTATION_API_KEY_SECRET, name_fault_subdomain, err);
    check(annotations, ANNOTATION_AFFINITY_HEADER, header_fault, err);
    check(annotations, ANNOTATION_AFFINITY_COOKIE, token_fault, err);
    return err->cause_count == causes;
}
