/* knap image. The store belongs to the running server, so these go through its API. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/uri.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/exit.h"
#include "cli/flags.h"
#include "cli/output.h"

#define IMAGES_PATH "/knap/v1/images"

struct image_command {
    struct client client;
    enum output_format format;
    const char *name;
    json_t *items; /* the images that were listed, added or removed */
};

static void image_command_fini(struct image_command *c)
{
    client_fini(&c->client);
    json_decref(c->items);
}

static bool call(struct image_command *c, struct client_request request, const char *name,
                 struct err *err)
{
    scoped(buf_fini) struct buf path = {0};
    buf_add_text(&path, IMAGES_PATH);
    uri_add_query(&path, "name", name);
    request.path = path.data;
    json_auto_t *list = client_call(&c->client, &request, err);
    if (list)
        json_array_extend(c->items, obj_get(list, "items"));
    else if (err->code == ERR_NOT_FOUND && !strstr(err->message, "knap image"))
        err_set(err, ERR_UNSUPPORTED,
                "%s is not a standalone knap, so it keeps no images; push to a registry instead",
                c->client.config.server);
    return list;
}

static bool import_file(struct image_command *c, const char *path, struct err *err)
{
    bool piped = text_eq(path, "-");
    FILE *file = piped ? stdin : fopen(path, "rbe");
    if (!file)
        return err_errno(err, "cannot open %s", path);
    struct client_request request = {
        .method = "POST", .content_type = "application/x-tar", .upload = file, .endless = true};
    struct stat st;
    bool ok = fstat(fileno(file), &st) == 0 && S_ISDIR(st.st_mode)
                  ? err_set(err, ERR_INVALID,
                            "it is a folder; for an OCI layout, run: tar -C %s -c . | knap image "
                            "import -",
                            path)
                  : call(c, request, c->name, err);
    if (!piped)
        fclose(file);
    return ok || err_wrap(err, "%s", piped ? "standard input" : path);
}

static bool remove_image(struct image_command *c, const char *name, struct err *err)
{
    return call(c, (struct client_request){.method = "DELETE"}, name, err);
}

static json_t *size_cell(int64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 999.95 && unit + 1 < countof(units); unit++)
        size /= 1000;
    return json_sprintf("%.*f %s", unit ? 1 : 0, size, units[unit]);
}

static void print_table(const struct image_command *c)
{
    if (!json_array_size(c->items)) {
        output_note("No images found.");
        return;
    }
    json_auto_t *rows = json_pack("[[sssss]]", "NAME", "DIGEST", "SIZE", "SOURCE", "AGE");
    int digest_width = c->format == OUTPUT_WIDE ? 100 : (int)strlen("sha256:") + 12;
    obj_each(item, c->items) {
        int64_t now_ms = clock_wall_ms(), added_ms = now_ms;
        time_parse(obj_str(item, "added"), &added_ms);
        json_array_append_new(
            rows, json_pack("[sooss]", obj_str(item, "name") ?: "",
                            json_sprintf("%.*s", digest_width, obj_str(item, "digest") ?: ""),
                            size_cell(obj_int(item, "size", 0)), obj_str(item, "source") ?: "",
                            duration_format_age(now_ms - added_ms).text));
    }
    output_rows(&(struct output_table){0}, rows);
}

/* `outcome` is NULL for a list. */
static void print_items(const struct image_command *c, const char *outcome)
{
    if (output_is_data(c->format)) {
        output_objects(c->format, c->items, false);
        return;
    }
    if (!outcome && c->format != OUTPUT_NAME) {
        print_table(c);
        return;
    }
    obj_each(item, c->items) {
        if (c->format == OUTPUT_NAME)
            puts(obj_str(item, "name") ?: "");
        else
            printf("%s %s (%s)\n", obj_str(item, "name") ?: "", outcome,
                   obj_str(item, "digest") ?: "");
    }
}

static const struct verb {
    const char *name, *alias;
    const char *operand, *outcome;
    bool (*run)(struct image_command *c, const char *operand, struct err *err);
} verbs[] = {
    {"import", "load", "an archive, or - for standard input", "imported", import_file},
    {"rm", "remove", "an image", "removed", remove_image},
    {"list", "ls", NULL, NULL, NULL},
};

static bool check_operands(const struct image_command *c, const struct verb *verb, int count,
                           char **operands, struct err *err)
{
    if (!verb->operand && count)
        return exit_usage(err, "`knap image %s` takes no arguments", verb->name);
    if (verb->operand && (!count || !*operands[0]))
        return exit_usage(err, "`knap image %s` needs %s", verb->name, verb->operand);
    if (c->name && (verb->run != import_file || count > 1))
        return exit_usage(err, "--name goes with the import of one archive");
    return true;
}

static bool run(struct image_command *c, const struct verb *verb, int count, char **operands,
                struct err *err)
{
    if (!verb->run && !call(c, (struct client_request){0}, NULL, err))
        return false;
    bool ok = true;
    for (int i = 0; i < count; i++) {
        if (!verb->run(c, operands[i], err)) {
            output_error(err);
            ok = false;
        }
    }
    if (ok || json_array_size(c->items))
        print_items(c, verb->outcome);
    return ok;
}

bool command_image(int argc, char **argv, struct err *err)
{
    scoped(image_command_fini) struct image_command c = {.items = json_array()};
    struct client_flags common = {0};
    const struct flag flags[] = {
        {"name", 0, "REF", "For import: the image's name, if not the archive's", .text = &c.name},
        CLIENT_FLAGS(common, "json, yaml, name or wide"),
    };
    const struct usage usage = {
        "image import FILE|- [--name REF] | list | rm REF...",
        "Imports an OCI or `docker save` archive, or lists or removes the machine's images.", flags,
        countof(flags)};
    if (!flags_parse(&usage, &argc, argv, err) ||
        !output_format_parse(common.output, &c.format, err))
        return false;
    for (const struct verb *verb = verbs; argc && verb < verbs + countof(verbs); verb++)
        if (text_eq(argv[0], verb->name) || text_eq(argv[0], verb->alias))
            return check_operands(&c, verb, argc - 1, argv + 1, err) &&
                   client_init(&c.client, &common, err) && run(&c, verb, argc - 1, argv + 1, err);
    return exit_usage(err, "`knap image` takes import, list or rm");
}
