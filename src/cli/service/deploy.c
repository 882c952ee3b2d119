/* knap deploy. Progress goes to standard error, so that standard output is only the URL. */
#include <unistd.h>

#include "api/condition.h"
#include "api/object.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/uri.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/output.h"
#include "cli/resources.h"
#include "cli/service/edits.h"
#include "cli/service/survey.h"

enum {
    MAX_TRIES = 8,
    POLL_FIRST_MS = 20,
    POLL_MAX_MS = 1000,
    /* A Route goes on reporting the last failure for a moment after a change has mended it. */
    ROUTE_PATIENCE_MS = 2000,
};

struct deploy {
    struct client client;
    struct edits edits;
    struct config config;
    const char *name;
    enum output_format format;
    bool wait, dry_run;
    int64_t timeout_ms, started_ms, failing_since_ms;
    json_t *service, *explanation;
};

static void deploy_fini(struct deploy *d)
{
    json_decref(d->service);
    json_decref(d->explanation);
    config_fini(&d->config);
    edits_fini(&d->edits);
    client_fini(&d->client);
}

static bool try_write(struct deploy *d, struct err *err)
{
    json_auto_t *service = resource_get(&d->client, KIND_SERVICE, d->client.ns, d->name, err);
    bool exists = service;
    if (!exists && err->code == ERR_NOT_FOUND && !d->edits.image)
        return err_set(err, err->code, "%s\nTo create it, give --image.", err->message);
    if (!exists && err->code != ERR_NOT_FOUND)
        return false;
    if (obj_deleting(service))
        return err_set(err, ERR_INVALID, "%s is being deleted; deploy once it is gone", d->name);
    service = service ?: obj_new(KIND_SERVICE, d->client.ns, d->name);
    if (!edits_apply(&d->edits, service, clock_wall_ns(), err))
        return exit_with(EXIT_USAGE);

    const struct resource resource = resource_of_kind(KIND_SERVICE);
    scoped(buf_fini) struct buf path =
        resource_path(&resource, d->client.ns, exists ? d->name : NULL);
    uri_add_query(&path, "dryRun", d->dry_run ? "All" : NULL);
    const struct client_request request = {
        .method = exists ? "PUT" : "POST", .path = path.data, .body = service};
    d->service = client_call(&d->client, &request, err);
    if (d->service)
        output_note("Service %s %s in the namespace %s%s.", d->name,
                    !exists                                                 ? "created"
                    : obj_generation(d->service) == obj_generation(service) ? "unchanged"
                                                                            : "updated",
                    d->client.ns, d->dry_run ? " (dry run)" : "");
    return d->service;
}

static void show_progress(const struct deploy *d, const char *text)
{
    output_note("%6.1fs  %s", (double)(clock_mono_ms() - d->started_ms) / 1000, text);
}

static bool has_failed(struct deploy *d)
{
    if (!obj_failed(d->service)) {
        d->failing_since_ms = 0;
        return false;
    }
    if (condition_is_false(d->service, "ConfigurationsReady"))
        return true;
    bool settled = condition_is_true(d->service, "ConfigurationsReady");
    d->failing_since_ms = settled ? d->failing_since_ms ?: clock_mono_ms() : 0;
    return settled && clock_mono_ms() - d->failing_since_ms >= ROUTE_PATIENCE_MS;
}

/* Prints the cause of the wait whenever it changes. */
static bool await_ready(struct deploy *d, struct err *err)
{
    for (int64_t pause_ms = POLL_FIRST_MS;; pause_ms = MIN(pause_ms * 3 / 2, POLL_MAX_MS)) {
        json_decref(d->service);
        d->service = resource_get(&d->client, KIND_SERVICE, d->client.ns, d->name, err);
        if (!d->service || obj_ready(d->service))
            return d->service;
        json_auto_t *before = d->explanation;
        d->explanation = survey_explain(&d->client, d->service, &d->config, err);
        if (!d->explanation)
            return false;
        if (has_failed(d) || clock_mono_ms() - d->started_ms >= d->timeout_ms)
            return true;
        if (!text_eq(obj_str(before, "cause"), obj_str(d->explanation, "cause")))
            show_progress(d, obj_str(d->explanation, "cause"));
        usleep((useconds_t)pause_ms * 1000);
    }
}

static void show_traffic(const json_t *service)
{
    const json_t *traffic = obj_get(service, "status.traffic");
    const char *latest = obj_str(service, "status.latestReadyRevisionName");
    bool latest_serves = false;
    obj_each(target, traffic) {
        const char *name = obj_str(target, "revisionName"), *url = obj_str(target, "url");
        long long percent = obj_int(target, "percent", 0);
        latest_serves |= percent && text_eq(name, latest);
        output_note("%6lld%%  %s%s%s", percent, name ?: "", url ? "  " : "", url ?: "");
    }
    if (!latest_serves)
        output_note("%s has no share of the traffic; --traffic @latest=100 gives it all.",
                    latest ?: "The latest Revision");
}

static bool show_outcome(const struct deploy *d, struct err *err)
{
    if (obj_ready(d->service)) {
        show_progress(d, "Ready.");
        show_traffic(d->service);
        return true;
    }
    survey_print_cause(stderr, d->explanation);
    if (obj_failed(d->service))
        err_set(err, ERR_INVALID, "%s is not ready", d->name);
    else
        err_set(err, ERR_INVALID, "%s is not ready after %s; it goes on trying: `knap why %s`",
                d->name, duration_format(d->timeout_ms).text, d->name);
    return exit_with(EXIT_NOT_READY);
}

static bool run(struct deploy *d, struct err *err)
{
    d->started_ms = clock_mono_ms();
    for (int tries = 1; !try_write(d, err); tries++)
        if (err->code != ERR_CONFLICT || tries == MAX_TRIES)
            return false;
    bool waits = d->wait && !d->dry_run;
    if (waits && !await_ready(d, err))
        return false;
    bool ok = !waits || show_outcome(d, err);
    if (output_is_data(d->format)) {
        output_value(d->format, d->service);
    } else if (ok && waits) {
        output_styled(stdout, STYLE_GOOD, obj_str(d->service, "status.url"));
        putchar('\n');
    }
    return ok;
}

bool command_deploy(int argc, char **argv, struct err *err)
{
    scoped(deploy_fini) struct deploy d = {.wait = true};
    config_init(&d.config);
    struct edits *e = &d.edits;
    struct client_flags common = {0};
    const char *timeout = "10m";
    const struct flag flags[] = {
        {"image", 0, "REF", "The image; a new Service needs one", .text = &e->image},
        {"env", 'e', "NAME=VALUE", "Set a variable; NAME- removes one", .list = &e->env},
        {"port", 'p', "[h2c:]PORT", "Where the container listens, if not $PORT", .text = &e->port},
        {"min-scale", 0, "N", "The fewest pods", .text = &e->min_scale},
        {"max-scale", 0, "N", "The most pods; 0 is no limit", .text = &e->max_scale},
        {"target", 0, "N", "Requests per pod that scaling aims for", .text = &e->target},
        {"concurrency", 0, "N", "The most requests that a pod gets at a time; 0 is no limit",
         .text = &e->concurrency},
        {"traffic", 0, "TARGET=PERCENT", "The share of a Revision, a tag or @latest; 100 in all",
         .list = &e->traffic},
        {"no-traffic", 0, NULL, "Keep the traffic on the Revisions that have it",
         .on = &e->no_traffic},
        {"tag", 0, "TARGET=TAG", "Give a Revision or @latest a URL of its own", .list = &e->tags},
        {"untag", 0, "TAG", "Remove a tag", .list = &e->untags},
        {"wait", 0, NULL, "Wait until it is ready; =false does not", .on = &d.wait},
        {"timeout", 0, "DURATION", "Give up waiting after this long", .text = &timeout},
        {"dry-run", 0, NULL, "Have the server check it and store nothing", .on = &d.dry_run},
        CLIENT_FLAGS(common, "json or yaml: the Service, in place of its URL"),
    };
    const struct usage usage = {"deploy NAME [--image REF] [FLAGS]",
                                "Creates a Service, or changes what the flags name and keeps the "
                                "rest. Shows the progress,\nand ends with the URL.",
                                flags, countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(common.output, &d.format, err))
        return false;
    if (!duration_parse(timeout, &d.timeout_ms, err))
        return exit_usage(err, "--timeout: %s", err->message);
    if (argc == 2 && !kind_find_typed(argv[0]))
        return exit_usage(err, "an image follows --image, as in: knap deploy %s --image %s",
                          argv[0], argv[1]);
    d.name = survey_name(argc, argv, err);
    return d.name && client_init(&d.client, &common, err) && run(&d, err);
}
