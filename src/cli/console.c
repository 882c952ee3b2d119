/* knap console. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/output.h"

bool command_console(int argc, char **argv, struct err *err)
{
    struct client_flags common = {0};
    const struct flag flags[] = {CLIENT_FLAGS(common, "json or yaml, with the time of expiry")};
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
    if (!client_init(&client, &common, err))
        return false;
    const struct client_request request = {.method = "POST", .path = "/knap/v1/console-links"};
    json_auto_t *answer = client_call(&client, &request, err);
    if (!answer)
        return err_wrap(err, "cannot get a link from %s", client.config.server);
    scoped(free_drop) char *url =
        xasprintf("%s%s", client.config.server, obj_str(answer, "path") ?: "");
    json_auto_t *link =
        json_pack("{s:o, s:s*}", "url", obj_text(url), "expires", obj_str(answer, "expires"));
    if (output_is_data(format)) {
        output_value(format, link);
        return true;
    }
    output_styled(stdout, STYLE_PLAIN, url);
    putchar('\n');
    fflush(stdout);
    fputs("The certificate is signed by knap's own authority, so the browser asks first.\n",
          stderr);
    return true;
}
