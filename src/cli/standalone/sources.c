#include "eventing/source/sources.h"

#include "apiserver/rbac.h"
#include "apiserver/user.h"
#include "cli/standalone/parts.h"
#include "eventing/kafka/kafka.h"

static bool allows(struct cluster *cluster, const struct source_access *wish)
{
    json_auto_t *user = user_of_account(wish->account_ns, wish->account);
    const struct access access = {
        .verb = wish->verb,
        .group = wish->kind->group,
        .resource = wish->kind->plural,
        .ns = wish->ns,
    };
    return rbac_allows(cluster, user, &access);
}

bool standalone_start_sources(struct standalone *s, const struct standalone_options *options,
                              struct err *err)
{
    (void)options;
    (void)err;
    s->sources = sources_new(&(struct sources_options){
        .cluster = s->cluster,
        .plane = s->plane,
        .api_url = "https://kubernetes.default.svc",
        .allows = allows,
    });
    s->kafka = kafka_new(s->cluster, s->plane);
    return true;
}
