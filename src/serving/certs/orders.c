#include "serving/certs/orders.h"

#include "api/names.h"
#include "base/alloc.h"
#include "base/map.h"
#include "base/text.h"
#include "serving/certs/status.h"
#include "serving/ingress.h"
#include "serving/reconcilers.h"

struct orders {
    struct controller *certificates;
    struct acme *acme;
    struct map entries; /* by "ns/name" */
};

struct entry {
    struct controller *certificates;
    char *ns, *name, *attempt;
    struct acme_order *order;
};

static void entry_free(void *arg)
{
    struct entry *entry = arg;
    if (!entry)
        return;
    acme_order_free(entry->order);
    free(entry->ns);
    free(entry->name);
    free(entry->attempt);
    free(entry);
}

static void on_changed(void *arg)
{
    struct entry *entry = arg;
    controller_enqueue(entry->certificates, entry->ns, entry->name);
}

static json_t *ingress_of(struct pass *pass, const json_t *certificate)
{
    const json_t *owner = obj_controller(certificate);
    if (!owner)
        return NULL;
    json_auto_t *ingress =
        pass_get(pass, KIND_INGRESS, pass->ns, child_name(obj_str(owner, "name") ?: "", "").text);
    return text_eq(obj_str(obj_controller(ingress), "uid"), obj_str(owner, "uid")) ? take(ingress)
                                                                                   : NULL;
}

/* All namespaces share the account, and a server remembers which hosts an account has proved. So
 * without this check one namespace could get a certificate for another's host unchallenged. */
static bool may_order(const json_t *certificate, const json_t *ingress, struct err *err)
{
    obj_each(item, obj_get(certificate, "spec.dnsNames")) {
        const char *name = json_string_value(item);
        if (text_has_prefix(name, "*."))
            return err_set(err, ERR_UNSUPPORTED,
                           "the HTTP-01 challenge cannot prove %s. Put a certificate for it into "
                           "Secret \"%s\"",
                           name, obj_str(certificate, "spec.secretName"));
        if (!ingress_public_paths(ingress, name) || !obj_ready(ingress))
            return err_set(err, ERR_UNAVAILABLE,
                           "ACME needs a Route or a DomainMapping that owns this Certificate and "
                           "serves %s",
                           name);
    }
    return true;
}

/* Returns whether the gateway answers them all. */
static bool publish(const struct acme_progress *progress, json_t *certificate,
                    const json_t *ingress)
{
    bool served = obj_ready(ingress);
    json_t *list = json_array();
    obj_each(challenge, progress->challenges) {
        const char *host = obj_str(challenge, "host");
        scoped(free_drop) char *path =
            xasprintf(ACME_CHALLENGE_PATH "%s", obj_str(challenge, "token"));
        served = served && obj_find(ingress_public_paths(ingress, host), "path", path);
        json_array_append_new(list, json_pack("{s:o, s:s, s:s, s:i}", "url",
                                              json_sprintf("http://%s%s", host, path),
                                              "serviceName", ACME_SERVICE, "serviceNamespace",
                                              obj_namespace(certificate), "servicePort", 80));
    }
    obj_set(certificate, "status.http01Challenges", list);
    status_set_note(certificate, NOTE_THUMBPRINT, progress->thumbprint);
    return served;
}

const struct acme_progress *orders_follow(struct orders *orders, struct pass *pass,
                                          json_t *certificate, struct issuer *issuer,
                                          const char *attempt, struct err *err)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", pass->ns, pass->name);
    json_auto_t *ingress = ingress_of(pass, certificate);
    struct entry *entry = map_get(&orders->entries, key);
    if (!entry || !text_eq(entry->attempt, attempt)) {
        orders_forget(orders, pass, certificate);
        if (!may_order(certificate, ingress, err))
            return NULL;
        entry = xmalloc(sizeof *entry);
        *entry = (struct entry){orders->certificates, xstrdup(pass->ns), xstrdup(pass->name),
                                xstrdup(attempt), NULL};
        entry->order = acme_order_new(orders->acme, &issuer->acme,
                                      obj_get(certificate, "spec.dnsNames"), on_changed, entry);
        map_put(&orders->entries, key, entry);
    }
    const struct acme_progress *progress = acme_order_progress(entry->order);
    if (progress->state == ACME_CHALLENGED && publish(progress, certificate, ingress))
        acme_order_proceed(entry->order);
    return progress;
}

void orders_forget(struct orders *orders, const struct pass *pass, json_t *certificate)
{
    scoped(free_drop) char *key = xasprintf("%s/%s", pass->ns, pass->name);
    entry_free(map_remove(&orders->entries, key));
    if (certificate) {
        obj_set(certificate, "status.http01Challenges", NULL);
        status_set_note(certificate, NOTE_THUMBPRINT, NULL);
    }
}

struct orders *orders_new(struct cluster *cluster, struct controller *certificates)
{
    struct orders *orders = xmalloc(sizeof *orders);
    *orders =
        (struct orders){.certificates = certificates, .acme = acme_new(cluster_loop(cluster))};
    return orders;
}

void orders_free(struct orders *orders)
{
    map_clear(&orders->entries, entry_free);
    acme_free(orders->acme);
    free(orders);
}
