/* knap why. */
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "cli/resources.h"
#include "cli/service/survey.h"

static void print_revision(const json_t *revision)
{
    long long pods = obj_int(revision, "pods", 0), ready = obj_int(revision, "readyPods", 0);
    putchar('\n');
    output_styled(stdout, STYLE_STRONG, obj_str(revision, "name"));
    printf(" has %lld%% of the traffic and %lld pod%s", (long long)obj_int(revision, "percent", 0),
           pods, pods == 1 ? "" : "s");
    if (ready != pods)
        printf(" (%lld ready)", ready);
    printf(".\n  %s\n", obj_str(revision, "count"));
    static const char *const notes[] = {"wait", "nap", "stop"};
    for (size_t i = 0; i < countof(notes); i++)
        if (obj_str(revision, notes[i]))
            printf("  %s\n", obj_str(revision, notes[i]));
    obj_each(setting, obj_get(revision, "settings"))
        printf("    %s: %s (%s)\n", obj_str(setting, "name"), obj_str(setting, "value"),
               obj_str(setting, "source"));
}

static void print_explanation(const json_t *explanation)
{
    const char *state = obj_str(explanation, "state");
    printf("%s ", obj_str(explanation, "name"));
    if (text_eq(state, "ready")) {
        output_styled(stdout, STYLE_GOOD, "is ready");
        fputs(" at ", stdout);
        output_styled(stdout, STYLE_PLAIN, obj_str(explanation, "url"));
    } else if (text_eq(state, "failed")) {
        output_styled(stdout, STYLE_BAD, "is not ready.");
    } else {
        output_styled(stdout, STYLE_WARNING, "is not ready yet.");
    }
    putchar('\n');
    survey_print_cause(stdout, explanation);
    obj_each(revision, obj_get(explanation, "revisions"))
        print_revision(revision);
}

bool command_why(int argc, char **argv, struct err *err)
{
    struct client_flags common = {0};
    const struct flag flags[] = {CLIENT_FLAGS(common, "json or yaml")};
    const struct usage usage = {"why ksvc/NAME",
                                "Says why a Service is not ready, why it has as many pods as it "
                                "has, and when the last\none stops.",
                                flags, countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(common.output, &format, err))
        return false;
    const char *name = survey_name(argc, argv, err);
    scoped(client_fini) struct client client = {0};
    if (!name || !client_init(&client, &common, err))
        return false;
    json_auto_t *service = resource_get(&client, KIND_SERVICE, client.ns, name, err);
    if (!service)
        return false;
    scoped(config_fini) struct config config = {0};
    config_init(&config);
    if (!survey_config(&client, &config))
        client_warn(&client, "the settings in knative-serving cannot be read, so this assumes the "
                             "defaults");
    json_auto_t *explanation = survey_explain(&client, service, &config, err);
    if (!explanation)
        return false;
    if (output_is_data(format))
        output_value(format, explanation);
    else
        print_explanation(explanation);
    return text_eq(obj_str(explanation, "state"), "ready") || exit_with(EXIT_NOT_READY);
}
