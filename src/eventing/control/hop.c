#include "eventing/control/hop.h"

#include "api/object.h"
#include "base/text.h"

static void resolve_end(struct pass *pass, const json_t *spec, struct hop_end *end)
{
    if (spec)
        destination_resolve(pass, spec, &end->to, &end->err);
}

void hop_resolve(struct pass *pass, const json_t *member, const json_t *topic, struct hop *hop)
{
    static const char sink[] = "spec.delivery.deadLetterSink";
    *hop = (struct hop){.delivery =
                            obj_get(member, "spec.delivery") ?: obj_get(topic, "spec.delivery")};
    resolve_end(pass, obj_get(member, "spec.subscriber"), &hop->subscriber);
    resolve_end(pass, obj_get(member, "spec.reply"), &hop->reply);
    resolve_end(pass, obj_get(member, sink) ?: obj_get(topic, sink), &hop->dead_letter);
}

void hop_fini(struct hop *hop)
{
    struct hop_end *ends[] = {&hop->subscriber, &hop->reply, &hop->dead_letter};
    for (size_t i = 0; i < countof(ends); i++) {
        destination_fini(&ends[i]->to);
        err_fini(&ends[i]->err);
    }
}

bool hop_is_resolved(const struct hop *hop)
{
    return !hop->subscriber.err.code && !hop->reply.err.code && !hop->dead_letter.err.code;
}

const char *member_topic_name(const json_t *member)
{
    return obj_str(member, "spec.broker") ?: obj_str(member, "spec.channel.name") ?: "";
}

bool member_belongs(const json_t *member, const json_t *topic)
{
    if (!topic || !text_eq(member_topic_name(member), obj_name(topic)))
        return false;
    if (obj_get(member, "spec.broker"))
        return true;
    /* A Channel and the channel behind it have one name. */
    const struct kind *asked = reference_kind(obj_get(member, "spec.channel"));
    return asked == kind_get(KIND_IN_MEMORY_CHANNEL) ||
           (asked == kind_get(KIND_CHANNEL) && kind_of(obj_controller(topic)) == asked);
}
