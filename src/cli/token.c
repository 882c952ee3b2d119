/* knap token. */
#include <stdio.h>

#include "base/text.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/output.h"

bool command_token(int argc, char **argv, struct err *err)
{
    struct client_flags common = {0};
    const struct flag flags[] = {CLIENT_FLAGS(common, "json or yaml, with the new kubeconfig")};
    const struct usage usage = {"token rotate",
                                "Replaces the administrator's token. The old one stops working at "
                                "once, and the server\nrewrites the kubeconfig in its data folder.",
                                flags, countof(flags)};
    enum output_format format;
    if (!flags_parse(&usage, &argc, argv, err) || !output_data_parse(common.output, &format, err))
        return false;
    if (argc != 1 || !text_eq(argv[0], "rotate"))
        return exit_usage(err, "write: knap token rotate");
    scoped(client_fini) struct client client = {0};
    if (!client_init(&client, &common, err))
        return false;
    const struct client_request request = {.method = "POST", .path = "/knap/v1/token"};
    json_auto_t *answer = client_call(&client, &request, err);
    if (!answer && err->code == ERR_NOT_FOUND)
        return err_set(err, ERR_UNSUPPORTED, "%s is not a standalone knap, so it has no such token",
                       client.config.server);
    if (answer && output_is_data(format))
        output_value(format, answer);
    else if (answer)
        puts("The old token no longer works. The kubeconfig in the server's data folder has the "
             "new one:\nreplace every copy of that file.");
    return answer;
}
