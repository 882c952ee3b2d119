/* knap events: its flags, and which verb takes which. */
#include "cli/events/events.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define SUBSCRIBER "trigger", "subscription"

static const char *const for_all[] = {"broker",     "channel", "namespace", "output",
                                      "kubeconfig", "context", "account",   NULL};

static const struct verb {
    const char *name;
    bool (*run)(struct events *events, struct err *err);
    const char *const *flags; /* beside for_all */
} verbs[] = {
    {"send", events_send,
     NAMES("type", "source", "id", "subject", "extension", "content-type", "data", "data-file",
           "filename")},
    {"tail", events_tail, NAMES(SUBSCRIBER, "since", "until", "last", "no-follow")},
    {"trace", events_trace, NAMES(SUBSCRIBER, "since", "until")},
    {"failed", events_failed, NAMES(SUBSCRIBER, "since", "until")},
    {"replay", events_replay, NAMES(SUBSCRIBER, "since", "until", "id", "failed")},
    {"discard", events_discard, NAMES(SUBSCRIBER, "since", "until", "id", "failed")},
    {"backlog", events_backlog, NAMES(SUBSCRIBER)},
};

static void events_fini(struct events *events)
{
    replicas_fini(&events->replicas);
    client_fini(&events->client);
    free(events->extensions.items);
}

static bool is_given(const struct flag *flag)
{
    return flag->on     ? *flag->on
           : flag->text ? *flag->text != NULL
           : flag->list ? flag->list->count > 0
                        : *flag->number >= 0;
}

/* A flag that was ignored, or that an unset shell variable left empty, would widen a replay. */
static bool check_flags(const struct verb *verb, const struct usage *usage, struct err *err)
{
    for (const struct flag *flag = usage->flags; flag < usage->flags + usage->flag_count; flag++) {
        if (!is_given(flag))
            continue;
        if (!text_in(flag->name, verb->flags) && !text_in(flag->name, for_all))
            return exit_usage(err, "`knap events %s` does not take --%s", verb->name, flag->name);
        if (flag->text && !**flag->text && !text_eq(flag->name, "data"))
            return exit_usage(err, "--%s is empty", flag->name);
    }
    return true;
}

static bool parse_moment(const char *flag, const char *text, int64_t *wall_ms, struct err *err)
{
    const int64_t latest_ms = INT64_MAX / 1000000; /* that still has a count of nanoseconds */
    int64_t ago_ms;
    if (!text)
        return true;
    if (duration_parse(text, &ago_ms, err) && ago_ms >= 0)
        *wall_ms = clock_wall_ms() - ago_ms;
    else if (!time_parse(text, wall_ms))
        return exit_usage(err,
                          "--%s takes a duration such as 90m, or a time with its zone such as "
                          "2024-05-01T12:00:00Z, not \"%s\"",
                          flag, text);
    err_fini(err);
    *wall_ms = MIN(MAX(*wall_ms, 1), latest_ms);
    return true;
}

static bool read_operands(struct events *events, const struct verb *verb, int count, char **words,
                          struct err *err)
{
    if (verb->run != events_trace)
        return !count || exit_usage(err,
                                    "`knap events %s` takes no \"%s\"; name a Broker with "
                                    "--broker",
                                    verb->name, words[0]);
    events->id = words[0];
    return (count == 1 && *words[0]) || exit_usage(err, "`knap events trace` needs an event's id");
}

static bool run(struct events *events, const struct verb *verb, const struct client_flags *common,
                struct err *err)
{
    events->json = text_eq(common->output, "json");
    if (common->output && !events->json)
        return exit_usage(err, "-o takes only json here");
    if ((events->broker || events->trigger) && (events->channel || events->subscription))
        return exit_usage(err, "--broker and --trigger do not go with --channel or --subscription");
    return parse_moment("since", events->since, &events->since_ms, err) &&
           parse_moment("until", events->until, &events->until_ms, err) &&
           client_init(&events->client, common, err) &&
           replicas_find(&events->replicas, &events->client, events->account, err) &&
           verb->run(events, err);
}

bool command_events(int argc, char **argv, struct err *err)
{
    scoped(events_fini) struct events e = {.last = -1};
    struct client_flags common = {0};
    const struct flag flags[] = {
        {"broker", 'b', "NAME", "The Broker, if not the only one or \"default\"",
         .text = &e.broker},
        {"channel", 0, "NAME", "A channel in place of a Broker", .text = &e.channel},
        {"trigger", 0, "NAME", "Only this Trigger's events", .text = &e.trigger},
        {"subscription", 0, "NAME", "Only this Subscription's events", .text = &e.subscription},
        {"since", 0, "TIME", "Only events stored since, such as 90m or 2024-05-01T12:00:00Z",
         .text = &e.since},
        {"until", 0, "TIME", "Only events stored before", .text = &e.until},
        {"id", 0, "ID", "For send: the id, if not a new UUID. Else only this event", .text = &e.id},
        {"failed", 0, NULL, "For replay and discard: the failed events", .on = &e.failed},
        {"last", 0, "COUNT", "For tail: start this many events back, if not 10", .number = &e.last},
        {"no-follow", 0, NULL, "For tail: stop at the end of the log", .on = &e.no_follow},
        {"type", 't', "TYPE", "For send: the type", .text = &e.type},
        {"source", 0, "URI", "For send: the source, if not knap-events", .text = &e.source},
        {"subject", 0, "TEXT", "For send: the subject", .text = &e.subject},
        {"extension", 'e', "NAME=VALUE", "For send: another attribute", .list = &e.extensions},
        {"data", 'd', "TEXT", "For send: the payload", .text = &e.data},
        {"data-file", 0, "FILE", "For send: the payload from a file, or -", .text = &e.data_file},
        {"content-type", 0, "TYPE", "For send: the payload's type, if not what it looks like",
         .text = &e.content_type},
        {"filename", 'f', "FILE", "For send: an event or a batch in JSON, or -", .text = &e.file},
        REPLICAS_ACCOUNT_FLAG(e.account),
        CLIENT_FLAGS(common, "json, one object per line"),
    };
    const struct usage usage = {
        "events send | tail | trace ID | failed | replay | discard | backlog",
        "Sends events to a Broker or a channel, shows what became of them, and delivers them "
        "again.",
        flags, countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err))
        return false;
    for (const struct verb *verb = verbs; argc && verb < verbs + countof(verbs); verb++)
        if (text_eq(argv[0], verb->name))
            return check_flags(verb, &usage, err) &&
                   read_operands(&e, verb, argc - 1, argv + 1, err) && run(&e, verb, &common, err);
    return exit_usage(err,
                      "`knap events` takes send, tail, trace, failed, replay, discard or backlog");
}
