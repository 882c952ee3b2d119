/* knap console. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "cli/replicas.h"
#include "kube/install/names.h"

#define FORWARDED_PORT "16443"

bool command_console(int argc, char **argv, struct err *err)
{
    struct client_flags common = {0};
    const char *account = NULL;
    const struct flag flags[] = {REPLICAS_ACCOUNT_FLAG(account),
                                 CLIENT_FLAGS(common, "json or yaml, with the time of expiry")};
    const struct usage usage = {"console",
                                "Prints a link to the console. Whoever has the link can see every "
                                "Service and its logs,\nand move its traffic, for 12 hours.",
                                flags, countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(common.output, &format, err))
        return false;
    if (argc > 0)
        return exit_usage(err, "console takes only flags, not \"%s\"", argv[0]);
    scoped(client_fini) struct client client = {0};
    scoped(replicas_fini) struct replicas replicas = {0};
    if (!client_init(&client, &common, err) || !replicas_find(&replicas, &client, account, err))
        return false;
    const struct client_request request = {.method = "POST", .path = "/knap/v1/console-links"};
    json_auto_t *answer = replicas_call(&replicas, 0, request, err);
    if (!answer)
        return err_wrap(err, "cannot get a link from %s", client.config.server);
    /* A browser has no credentials for the API server, so it cannot take the way of this call. */
    const char *pod = replicas_name(&replicas, 0);
    scoped(free_drop) char *forward =
        pod ? xasprintf("kubectl port-forward -n " SYSTEM_NAMESPACE " %s " FORWARDED_PORT ":%d",
                        pod, INSTALL_PORT_API)
            : NULL;
    scoped(free_drop) char *url =
        xasprintf("%s%s", pod ? "https://127.0.0.1:" FORWARDED_PORT : client.config.server,
                  obj_str(answer, "path") ?: "");
    json_auto_t *link = json_pack("{s:o, s:s*, s:s*}", "url", obj_text(url), "expires",
                                  obj_str(answer, "expires"), "forward", forward);
    if (output_is_data(format)) {
        output_value(format, link);
        return true;
    }
    output_styled(stdout, STYLE_PLAIN, url);
    putchar('\n');
    fflush(stdout);
    if (forward)
        fprintf(stderr, "It opens while this runs: %s\n", forward);
    fputs("The certificate is signed by knap's own authority, so the browser asks first.\n",
          stderr);
    return true;
}
