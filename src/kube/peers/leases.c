#include "kube/peers/leases.h"

#include "api/keys.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/delay.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/lease.h"
#include "cluster/remote/link.h"

#define LEADER_LEASE "knap"
#define MEMBER_PREFIX "knap-replica-"
#define ANNOTATION_ADDRESS "knap.dev/address"

enum {
    EAGER_MS = 500,
    CALL_TIMEOUT_MS = 4000,
    ANSWER_MAX = 4 * 1024 * 1024,
};

/* `answer` is NULL if `err` is set. */
typedef void step_fn(struct leases *leases, const json_t *answer, const struct err *err);

struct leases {
    struct leases_hooks hooks;
    const char *name;
    char *identity, *own_lease;
    struct address_text address;
    struct link *link;
    struct election election;
    struct delay *next_round, *timeout, *deadline;
    bool registered; /* its own Lease may exist */
    bool failing;

    /* The round under way. */
    bool busy, hurried;
    struct leases_wish wish;
    int64_t began_ms, renewed_ms, sent_ms;
    char *stale_lease, *stale_version;
    struct http_stream *stream;
    step_fn *next;
};

static void end_round(struct leases *l, const json_t *answer, const struct err *err)
{
    (void)answer;
    bool failing = err->code && err->code != ERR_CONFLICT && err->code != ERR_EXISTS;
    if (failing && !l->failing)
        log_warn("peers", "cannot keep the Leases in " SYSTEM_NAMESPACE ": %s", err->message);
    else if (l->failing && !failing)
        log_info("peers", "the Leases are kept again");
    l->failing = failing;
    l->busy = false;
    free(take(l->stale_lease));
    free(take(l->stale_version));
    int64_t period_ms = l->wish.eager || failing ? EAGER_MS : LEASE_RENEW_MS;
    delay_start(l->next_round, l->hurried ? 0 : MAX(l->began_ms + period_ms - clock_mono_ms(), 0));
    l->hooks.changed(l->hooks.arg, l->wish);
}

static void end_call(struct leases *l, const json_t *answer, const struct err *err)
{
    http_stream_close(take(l->stream));
    delay_stop(l->timeout);
    if (err->code == ERR_UNAVAILABLE || err->code == ERR_UNAUTHORIZED)
        link_reset(l->link);
    l->next(l, answer, err);
}

static void on_timeout(void *leases)
{
    scoped(err_fini) struct err err = {0};
    err_set(&err, ERR_UNAVAILABLE, "the API server does not answer in time");
    end_call(leases, NULL, &err);
}

static void on_answer(void *leases, struct http_stream *stream, const struct http_body *body)
{
    scoped(err_fini) struct err err = {0};
    json_auto_t *answer = link_read_answer(stream, body, &err).body;
    end_call(leases, answer, &err);
}

/* `name` and `body` may be NULL. */
static void call(struct leases *l, const char *method, const char *name, const json_t *body,
                 step_fn *next)
{
    scoped(buf_fini) struct buf path = {0}, text = {0};
    scoped(err_fini) struct err err = {0};
    link_add_path(&path, KIND_LEASE, SYSTEM_NAMESPACE, name);
    if (body)
        obj_write(&text, body);
    l->next = next;
    l->sent_ms = clock_mono_ms();
    l->stream = link_send(
        l->link,
        &(struct link_request){.method = method, .path = path.data, .body = buf_slice(&text)},
        &err);
    if (!l->stream) {
        end_round(l, NULL, &err);
        return;
    }
    http_stream_collect(l->stream, ANSWER_MAX, on_answer, l);
    delay_start(l->timeout, CALL_TIMEOUT_MS);
}

static void on_deadline(void *arg)
{
    struct leases *l = arg;
    if (leases_leads(l)) /* the loop's clock lags */
        delay_start(l->deadline, 1);
    else
        l->hooks.changed(l->hooks.arg, (struct leases_wish){.member = true});
}

static void on_bid(struct leases *l, const json_t *lease, const struct err *err)
{
    if (lease) {
        election_win(&l->election, lease, l->sent_ms);
        delay_start(l->deadline, MAX(l->election.leads_until_ms - clock_mono_ms(), 0));
    }
    if (!lease || !l->stale_lease) {
        end_round(l, NULL, err);
        return;
    }
    json_auto_t *options =
        json_pack("{s:{s:s}}", "preconditions", "resourceVersion", l->stale_version);
    call(l, "DELETE", l->stale_lease, options, end_round);
}

static bool read_member(const json_t *object, struct roster_lease *lease)
{
    scoped(err_fini) struct err err = {0};
    *lease = (struct roster_lease){.name = obj_str(object, "spec.holderIdentity"),
                                   .version = obj_resource_version(object)};
    return text_has_prefix(obj_name(object), MEMBER_PREFIX) &&
           text_eq(obj_name(object) + strlen(MEMBER_PREFIX), lease->name) && lease->name &&
           address_parse(obj_annotation(object, ANNOTATION_ADDRESS) ?: "", &lease->address, &err);
}

static void tell_members(struct leases *l, const json_t *items)
{
    scoped(free_drop) struct roster_lease *members =
        xcalloc(json_array_size(items) + 1, sizeof *members);
    size_t count = 0;
    obj_each(item, items)
        count += read_member(item, &members[count]);
    const struct roster_lease *stale =
        l->hooks.listed(l->hooks.arg, members, count, l->renewed_ms, l->sent_ms);
    if (stale) {
        l->stale_lease = xasprintf(MEMBER_PREFIX "%s", stale->name);
        l->stale_version = xstrdup(stale->version);
    }
}

static void on_list(struct leases *l, const json_t *list, const struct err *err)
{
    if (!list) {
        end_round(l, NULL, err);
        return;
    }
    const json_t *items = obj_get(list, "items");
    election_observe(&l->election, obj_find(items, "metadata.name", LEADER_LEASE), clock_mono_ms());
    tell_members(l, items);
    json_auto_t *lease = l->wish.candidate
                             ? election_bid(&l->election, clock_mono_ms(), clock_wall_ms())
                             : election_resign(&l->election);
    if (!lease)
        end_round(l, NULL, err);
    else if (l->election.exists)
        call(l, "PUT", LEADER_LEASE, lease, l->wish.candidate ? on_bid : end_round);
    else
        call(l, "POST", NULL, lease, on_bid);
}

static json_t *own_lease(const struct leases *l)
{
    json_t *lease = lease_new(SYSTEM_NAMESPACE, l->own_lease, l->name, clock_wall_ms());
    obj_set_annotation(lease, ANNOTATION_ADDRESS, l->address.text);
    return lease;
}

static void on_written(struct leases *l, const json_t *lease, const struct err *err)
{
    if (!lease) {
        end_round(l, NULL, err);
        return;
    }
    l->renewed_ms = l->sent_ms;
    call(l, "GET", NULL, NULL, on_list);
}

static void on_patched(struct leases *l, const json_t *lease, const struct err *err)
{
    if (err->code != ERR_NOT_FOUND) {
        on_written(l, lease, err);
        return;
    }
    json_auto_t *fresh = own_lease(l);
    call(l, "POST", NULL, fresh, on_written);
}

static void on_deleted(struct leases *l, const json_t *answer, const struct err *err)
{
    l->registered = !answer && err->code != ERR_NOT_FOUND;
    if (l->registered)
        end_round(l, NULL, err);
    else
        call(l, "GET", NULL, NULL, on_list);
}

static void begin_round(void *arg)
{
    struct leases *l = arg;
    l->busy = true;
    l->hurried = false;
    l->began_ms = clock_mono_ms();
    l->renewed_ms = 0;
    l->wish = l->hooks.wish(l->hooks.arg);
    if (l->wish.member) {
        json_auto_t *lease = own_lease(l);
        l->registered = true;
        call(l, "PATCH", l->own_lease, lease, on_patched);
    } else if (l->registered) {
        call(l, "DELETE", l->own_lease, NULL, on_deleted);
    } else {
        call(l, "GET", NULL, NULL, on_list);
    }
}

/* The address tells apart two pods of one name, as after a forced delete. A container that was
 * restarted is the same holder, and so leads again at once. */
struct leases *leases_new(uv_loop_t *loop, const struct remote_access *access, const char *name,
                          const union address *address, const struct leases_hooks *hooks,
                          struct err *err)
{
    struct link *link = link_new(loop, access, err);
    if (!link)
        return NULL;
    struct leases *l = xmalloc(sizeof *l);
    *l = (struct leases){
        .hooks = *hooks,
        .name = name,
        .identity = xasprintf("%s_%s", name, address_format_ip(address).text),
        .own_lease = xasprintf(MEMBER_PREFIX "%s", name),
        .address = address_format(address),
        .link = link,
        .next_round = delay_new(loop, begin_round, l),
        .timeout = delay_new(loop, on_timeout, l),
        .deadline = delay_new(loop, on_deadline, l),
    };
    l->election =
        (struct election){.ns = SYSTEM_NAMESPACE, .name = LEADER_LEASE, .identity = l->identity};
    delay_start(l->next_round, 0);
    return l;
}

void leases_free(struct leases *l)
{
    if (!l)
        return;
    http_stream_close(l->stream);
    link_free(l->link);
    delay_free(l->next_round);
    delay_free(l->timeout);
    delay_free(l->deadline);
    election_fini(&l->election);
    free(l->stale_lease);
    free(l->stale_version);
    free(l->identity);
    free(l->own_lease);
    free(l);
}

void leases_hurry(struct leases *l)
{
    l->hurried = true;
    if (!l->busy)
        delay_start(l->next_round, 0);
}

bool leases_leads(const struct leases *l)
{
    return election_leads(&l->election, clock_mono_ms());
}

char *leases_leader(const struct leases *l)
{
    const char *holder = election_holder(&l->election);
    return holder ? xmemdup(holder, strcspn(holder, "_")) : NULL;
}
