#include "gateway/policy.h"

#include <openssl/crypto.h>

#include "api/object.h"
#include "api/route_policy.h"
#include "base/alloc.h"

bool policy_compile(const json_t *annotations, struct policy **policy, struct err *err)
{
    struct route_policy asked;
    if (!route_policy_parse(annotations, &asked, err))
        return err_at(err, "metadata.annotations");
    *policy = NULL;
    if (!asked.models && !asked.by_model && !asked.api_key_secret && !asked.affinity_header &&
        !asked.affinity_cookie)
        return true;
    *policy = xmalloc(sizeof **policy);
    **policy = (struct policy){
        .models = xstrdup(asked.models),
        .by_model = asked.by_model,
        .affinity_header = xstrdup(asked.affinity_header),
        .affinity_cookie = xstrdup(asked.affinity_cookie),
        .key_secret = xstrdup(asked.api_key_secret),
    };
    return true;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->key_count; i++)
        free(policy->keys[i]);
    free(policy->keys);
    free(policy->key_secret);
    free(policy->affinity_cookie);
    free(policy->affinity_header);
    free(policy->models);
    free(policy);
}

void policy_read_keys(struct policy *policy, const json_t *secret)
{
    const json_t *data = obj_get(secret, "data");
    policy->keys = xcalloc(json_object_size(data), sizeof *policy->keys);
    obj_each_key(name, data) {
        scoped(buf_fini) struct buf value = {0};
        obj_data_value(secret, name, &value);
        struct slice key = slice_trim(buf_slice(&value)); /* a file tends to end in a newline */

        /* No header can carry a NUL, and what precedes one must not pass for the key. */
        if (key.len && !memchr(key.data, '\0', key.len))
            policy->keys[policy->key_count++] = slice_dup(key);
    }
}

/* The time that it takes tells at most the length of a key. */
static bool is_key(const struct policy *policy, struct slice offered)
{
    bool found = false;
    for (size_t i = 0; i < policy->key_count; i++)
        found |= strlen(policy->keys[i]) == offered.len &&
                 CRYPTO_memcmp(policy->keys[i], offered.data, offered.len) == 0;
    return found;
}

/* RFC 6750, section 2.1. */
static struct slice bearer_token(struct http_fields fields)
{
    struct slice value = http_fields_get(fields, SLICE("Authorization"));
    return value.len && slice_eq_nocase(slice_cut(&value, ' '), SLICE("Bearer")) ? slice_trim(value)
                                                                                 : SLICE("");
}

enum policy_verdict policy_check_key(const struct policy *policy, struct http_fields fields)
{
    if (!policy || !policy->key_secret)
        return POLICY_PASS;
    if (!policy->key_count)
        return POLICY_NO_KEYS;
    struct slice bearer = bearer_token(fields), plain = http_fields_get(fields, SLICE("X-Api-Key"));
    if (!bearer.len && !plain.len)
        return POLICY_KEY_ABSENT;
    return is_key(policy, bearer) || is_key(policy, plain) ? POLICY_PASS : POLICY_KEY_WRONG;
}

bool policy_has_model(const struct policy *policy, struct slice name)
{
    struct slice list = slice_of(policy ? policy->models : NULL);
    for (struct slice model; route_policy_next_model(&list, &model);)
        if (slice_eq(model, name))
            return true;
    return false;
}
