#include "node/net/resolv.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

enum {
    DNS_PORT = 53,
    FILE_MAX = 64 * 1024,
};

static void parse_line(struct resolv *resolv, char *line)
{
    static const char blanks[] = " \t\r";
    char *rest = NULL;
    line[strcspn(line, "#;")] = '\0';
    const char *keyword = strtok_r(line, blanks, &rest);
    if (text_eq(keyword, "nameserver") && resolv->server_count < countof(resolv->servers)) {
        resolv->server_count += address_from_ip(strtok_r(NULL, blanks, &rest) ?: "", DNS_PORT,
                                                &resolv->servers[resolv->server_count]);
    } else if (text_eq(keyword, "search") || text_eq(keyword, "domain")) {
        json_array_clear(resolv->search); /* the last line wins */
        for (const char *domain; (domain = strtok_r(NULL, blanks, &rest));)
            if (!text_eq(domain, "."))
                json_array_append_new(resolv->search, obj_text(domain));
    }
}

struct resolv resolv_parse(struct slice text)
{
    struct resolv resolv = {.search = json_array()};
    while (text.len) {
        scoped(free_drop) char *line = slice_dup(slice_cut(&text, '\n'));
        parse_line(&resolv, line);
    }
    if (resolv.server_count == 0)
        resolv.server_count = address_from_ip("127.0.0.1", DNS_PORT, &resolv.servers[0]);
    return resolv;
}

struct resolv resolv_read(const char *path)
{
    scoped(buf_fini) struct buf text = {0};
    scoped(err_fini) struct err unreadable = {0};
    file_read(AT_FDCWD, path, FILE_MAX, &text, &unreadable);
    return resolv_parse(buf_slice(&text));
}

void resolv_fini(struct resolv *resolv)
{
    json_decref(take(resolv->search));
}
