#include "cli/command.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/help/guess.h"
#include "cli/output.h"
#include "cli/simulate/simulate.h"

static bool command_version(int argc, char **argv, struct err *err)
{
    const char *output = NULL;
    const struct flag flags[] = {{"output", 'o', "FORMAT", OUTPUT_HELP_DATA, .text = &output}};
    const struct usage usage = {"version", "Prints knap's version.", flags, countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(output, &format, err))
        return false;
    json_auto_t *version = json_pack("{s:s}", "version", KNAP_VERSION);
    if (output_is_data(format))
        output_value(format, version);
    else
        puts("knap " KNAP_VERSION);
    return true;
}

const struct command commands[] = {
    {"serve", "Run the API, the gateway and the pods on this machine", command_serve,
     .examples = "sudo knap serve\n"
                 "sudo knap serve --listen 0.0.0.0:80 --data-dir /srv/knap\n"},
    {"deploy", "Create or update a Service, and wait for its URL", command_deploy,
     .examples = "knap deploy hello --image ghcr.io/knative/helloworld-go --env TARGET=World\n"
                 "knap deploy hello --min-scale 1 --max-scale 5\n"
                 "knap deploy hello --image example.com/hello:v2 --no-traffic --tag @latest=next\n"
                 "knap deploy hello --traffic @latest=10 --traffic hello-00001=90\n",
     .operands = OPERANDS_SERVICE},
    {"why", "Explain a Service's readiness and its number of pods", command_why,
     .examples = "knap why ksvc/hello\n"
                 "knap why hello -o json\n",
     .operands = OPERANDS_SERVICE},
    {"logs", "Print the logs of a Service or a pod", command_logs,
     .examples = "knap logs hello -f\n"
                 "knap logs revision/hello-00002 --since 10m --prefix\n"
                 "knap logs -l app=db -c postgres --tail 20\n",
     .operands = OPERANDS_SERVICE},
    {"console", "Print a link to the web console", command_console,
     .examples = "knap console\nknap console -o json\n"},
    {"apply", "Create or update objects from YAML or JSON", command_apply,
     .examples = "knap apply -f service.yaml\n"
                 "knap apply -R -f manifests/\n"
                 "kustomize build . | knap apply -f -\n"},
    {"check", "Find the faults in YAML or JSON, without a server", command_check,
     .examples = "knap check -f service.yaml\n"
                 "knap check -R -f manifests/ -o json\n"},
    {"get", "List, show or watch objects", command_get,
     .examples = "knap get ksvc\n"
                 "knap get ksvc/hello -o yaml\n"
                 "knap get pods -l serving.knative.dev/service=hello -w\n",
     .operands = OPERANDS_OBJECTS},
    {"delete", "Delete objects", command_delete,
     .examples = "knap delete ksvc hello\n"
                 "knap delete -f service.yaml\n",
     .operands = OPERANDS_OBJECTS},
    {"events", "Send, follow, trace or replay events", command_events,
     .examples = "knap events send --type order.paid --data '{\"id\": 7}'\n"
                 "knap events tail --broker default\n"
                 "knap events trace 5f0c9a1e\n"
                 "knap events replay --failed --trigger billing\n",
     .verbs = "send tail trace failed replay discard backlog"},
    {"image", "Import, list or remove images", command_image,
     .examples = "docker save hello:v1 | knap image import -\n"
                 "knap image list\n",
     .verbs = "import list rm"},
    {"simulate", "Replay a request log under other autoscaling settings", command_simulate,
     .examples = "knap simulate requests.log --service llm\n"
                 "knap simulate requests.log -f llm.yaml --set window=1m,5m --set min-scale=0,1\n"
                 "knap simulate arrivals.csv --cold-start 45s -o json\n"},
    {"install", "Print the manifests that run knap on Kubernetes", command_install,
     .examples = "knap install --image example.com/knap:1 --domain apps.example.com | "
                 "kubectl apply -f -\n"
                 "knap install --image example.com/knap:1 --serving-only --replicas 3\n"},
    {"token", "Replace the administrator's token", command_token, .examples = "knap token rotate\n",
     .verbs = "rotate"},
    {"backup", "Copy a standalone knap's data, also while it serves", command_backup,
     .examples = "sudo knap backup /srv/backups/monday\n"
                 "sudo knap backup --data-dir /srv/knap --all-images /mnt/usb/knap\n"},
    {"restore", "Fill a data folder from a backup", command_restore,
     .examples = "sudo knap restore /srv/backups/monday\n"},
    {"completion", "Print the completion script of a shell", command_completion,
     .examples = "source <(knap completion bash)\n"
                 "knap completion zsh > \"${fpath[1]}/_knap\"\n"
                 "knap completion fish > ~/.config/fish/completions/knap.fish\n",
     .verbs = "bash zsh fish"},
    {"sidecar", "Proxy for one pod of a Revision on Kubernetes", command_sidecar,
     .examples = "knap sidecar --app-port 8080 --concurrency 1\n"},
    {"man", "Print the manual page", command_man, .examples = "knap man | man -l -\n"},
    {"version", "Print the version", command_version, .examples = "knap version -o json\n"},
    {"help", "List the commands, or describe one", command_help, .examples = "knap help deploy\n",
     .operands = OPERANDS_COMMAND},
    {0},
};

/* What kubectl, kn and docker call the same thing. */
static const char *const synonyms[][2] = {
    {"run", "deploy"},   {"service", "deploy"}, {"create", "apply"}, {"describe", "why"},
    {"status", "why"},   {"validate", "check"}, {"lint", "check"},   {"list", "get"},
    {"ls", "get"},       {"ps", "get"},         {"rm", "delete"},    {"start", "serve"},
    {"scale", "deploy"},
};

const struct command *command_find(const char *name, struct err *err)
{
    struct guess guess = {.typed = name};
    for (const struct command *command = commands; command->name; command++) {
        if (text_eq(name, command->name))
            return command;
        guess_offer(&guess, command->name);
    }
    for (size_t i = 0; i < countof(synonyms); i++)
        if (text_eq(name, synonyms[i][0]))
            guess.best = synonyms[i][1];
    if (*name == '-')
        exit_usage(err, "the command comes before its flags, as in: knap get ksvc %s", name);
    else if (guess.best)
        exit_usage(err, "unknown command \"%s\"; did you mean \"%s\"?", name, guess.best);
    else
        exit_usage(err, "unknown command \"%s\"; `knap help` lists the commands", name);
    return NULL;
}
