#include "cli/simulate/simulate.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/exit.h"
#include "cli/files/documents.h"
#include "cli/output.h"
#include "cli/simulate/traffic.h"
#include "cli/simulate/trials.h"

#define DEFAULT_SET "scale-to-zero-pod-retention-period=1m,5m,15m,1h"

enum {
    START_MAX_MS = 3600 * 1000
};

struct simulate {
    struct flag_list files, sets;
    struct traffic traffic;
    json_t *trials;
    struct simulation_setting *settings; /* one for each trial */
    int64_t start_us;
    bool start_given;
};

static void simulate_fini(struct simulate *s)
{
    free(s->files.items);
    free(s->sets.items);
    traffic_fini(&s->traffic);
    json_decref(s->trials);
    free(s->settings);
}

static bool read_start(struct simulate *s, const char *text, struct err *err)
{
    int64_t ms = 0;
    if (text && (!duration_parse(text, &ms, err) || ms < 0 || ms > START_MAX_MS))
        return exit_usage(
            err, "--cold-start must be a duration of up to 1h, such as 45s, not \"%s\"", text);
    s->start_given = text != NULL;
    s->start_us = ms * 1000;
    return true;
}

static bool read_settings(struct simulate *s, bool recursive, struct err *err)
{
    const struct flag_list idle_times = {(const char *[]){DEFAULT_SET}, 1};
    s->trials = trials_new(s->sets.count ? &s->sets : &idle_times, err);
    if (!s->trials)
        return false;
    json_auto_t *documents = s->files.count ? documents_read_all(&s->files, recursive, err) : NULL;
    if (s->files.count && !documents)
        return false;
    json_auto_t *base = trials_base(documents, s->traffic.service, err);
    if (!base)
        return false;

    s->settings = xcalloc(json_array_size(s->trials), sizeof *s->settings);
    obj_each(trial, s->trials) {
        scoped(free_drop) char *name = trial_describe(trial);
        if (!trial_apply(base, trial, &s->settings[trial_index], err))
            return err_wrap(err, "%s", trial_index ? name : "the files' settings");
    }
    return true;
}

static bool read_log(struct simulate *s, const char *path, struct err *err)
{
    bool piped = text_eq(path, "-");
    FILE *log = piped ? stdin : fopen(path, "re");
    if (!log)
        return err_errno(err, "cannot open %s", path);
    bool ok = traffic_read(&s->traffic, log, err);
    if (!piped)
        fclose(log);
    if (!ok)
        return err_wrap(err, "%s", piped ? "standard input" : path);

    if (s->traffic.skipped)
        output_note("lines that are no requests were left out: %zu, starting with line %zu",
                    s->traffic.skipped, s->traffic.first_skipped);
    if (!s->start_given)
        s->start_us = s->traffic.cold_start_us;
    return s->start_us >= 0 ||
           exit_usage(err, "the log shows no cold start; say how long a pod needs to become ready, "
                           "as in --cold-start 45s");
}

static double seconds(int64_t us)
{
    return (double)us / 1e6;
}

static json_t *result_as_data(json_t *trial, const struct simulation_result *r)
{
    return json_pack(
        "{s:O, s:I, s:I, s:I, s:f, s:f, s:f, s:I, s:i, s:f}", "settings", trial, "coldStarts",
        (json_int_t)r->cold_starts, "waited", (json_int_t)r->waited, "timedOut",
        (json_int_t)r->timed_out, "meanWaitSeconds", seconds(r->mean_wait_us), "p99WaitSeconds",
        seconds(r->p99_wait_us), "longestWaitSeconds", seconds(r->longest_wait_us), "podStarts",
        (json_int_t)r->pod_starts, "peakPods", r->peak_pods, "podHours", r->pod_seconds / 3600);
}

/* To the millisecond below a second, and to the tenth above. */
static struct time_text brief(int64_t us)
{
    int64_t ms = (us + 500) / 1000;
    return duration_format(ms < 1000 ? ms : (ms + 50) / 100 * 100);
}

static json_t *result_as_row(const json_t *trial, const struct simulation_result *r)
{
    scoped(free_drop) char *name = trial_describe(trial);
    return json_pack("[s, I, I, s, s, s, I, i, o]", name, (json_int_t)r->cold_starts,
                     (json_int_t)r->waited, brief(r->mean_wait_us).text, brief(r->p99_wait_us).text,
                     brief(r->longest_wait_us).text, (json_int_t)r->timed_out, r->peak_pods,
                     json_sprintf("%.2f", r->pod_seconds / 3600));
}

static void run(struct simulate *s, enum output_format format)
{
    const struct traffic *traffic = &s->traffic;
    bool data = output_is_data(format);
    json_auto_t *results = json_array();
    obj_each(trial, s->trials) {
        s->settings[trial_index].start_us = s->start_us;
        struct simulation_result result =
            simulation_run(&s->settings[trial_index], traffic->requests, traffic->count);
        json_array_append_new(results, data ? result_as_data(trial, &result)
                                            : result_as_row(trial, &result));
    }

    int64_t span_us = simulation_span_us(traffic->requests, traffic->count);
    if (data) {
        json_auto_t *report = json_pack(
            "{s:I, s:f, s:f, s:O}", "requests", (json_int_t)traffic->count, "spanSeconds",
            seconds(span_us), "coldStartSeconds", seconds(s->start_us), "results", results);
        output_value(format, report);
        return;
    }
    printf("%zu request%s in %s. A pod starts in %s%s.\n\n", traffic->count,
           traffic->count == 1 ? "" : "s", brief(span_us).text, brief(s->start_us).text,
           s->start_given ? "" : ", by the log");
    json_array_insert_new(results, 0,
                          json_pack("[s, s, s, s, s, s, s, s, s]", "SETTINGS", "COLD STARTS",
                                    "WAITED", "MEAN WAIT", "P99 WAIT", "LONGEST", "TIMED OUT",
                                    "PEAK PODS", "POD-HOURS"));
    output_rows(&(struct output_table){0}, results);
}

bool command_simulate(int argc, char **argv, struct err *err)
{
    scoped(simulate_fini) struct simulate s = {0};
    bool recursive = false;
    const char *output = NULL, *start = NULL;
    const struct flag flags[] = {
        {"set", 0, "KEY=VALUES", "Try each of these values, joined by commas; may be repeated",
         .list = &s.sets},
        {"cold-start", 0, "DURATION", "How long a pod needs to become ready, if not as in the log",
         .text = &start},
        {"service", 0, "NAME", "The Service or revision, if the log has several",
         .text = &s.traffic.service},
        {"namespace", 'n', "NAME", "Its namespace", .text = &s.traffic.ns},
        DOCUMENTS_FLAGS(s.files, recursive),
        {"output", 'o', "FORMAT", OUTPUT_HELP_DATA, .text = &output},
    };
    const struct usage usage = {
        "simulate LOG|-",
        "Replays a request log through the autoscaler, under the defaults or the Service in -f,\n"
        "and under other settings. Without --set it tries four idle times. Needs no server.",
        flags, countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(output, &format, err))
        return false;
    if (argc != 1)
        return exit_usage(err, "name one request log, as in: knap simulate requests.log");
    for (size_t i = 0; i < s.files.count; i++)
        if (text_eq(argv[0], "-") && text_eq(s.files.items[i], "-"))
            return exit_usage(err, "the log and -f cannot both be standard input");
    if (!read_start(&s, start, err) || !read_settings(&s, recursive, err) ||
        !read_log(&s, argv[0], err))
        return false;
    run(&s, format);
    return true;
}
