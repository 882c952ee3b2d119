#include "node/keeper/identity.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "node/keeper/within.h"

enum {
    MAX_DATABASE_BYTES = 8 << 20,
    MAX_GROUPS = 1024,
};

/* A line of either file: "name:password:id:...". */
struct entry {
    struct slice name, rest;
    uint32_t id;
};

/* An image need not have these files. */
static struct slice read_database(const char *root, const char *path, struct buf *text)
{
    scoped(fd_drop) int dir = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped(fd_drop) int fd = open_within(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, true);
    scoped(err_fini) struct err ignored = {0};
    struct stat st;
    if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
        fd_read_all(fd, MAX_DATABASE_BYTES, text, &ignored);
    return buf_slice(text);
}

static bool parse_id(struct slice text, uint32_t *id)
{
    uint64_t number;
    if (!slice_to_u64(text, INT32_MAX, &number))
        return false;
    *id = number;
    return true;
}

static bool next_entry(struct slice *database, struct entry *entry)
{
    while (database->len) {
        entry->rest = slice_trim(slice_cut(database, '\n'));
        entry->name = slice_cut(&entry->rest, ':');
        slice_cut(&entry->rest, ':');
        if (parse_id(slice_cut(&entry->rest, ':'), &entry->id))
            return true;
    }
    return false;
}

/* `key` is a number or a name. A number needs no entry, and then has no name. */
static bool find_entry(struct slice database, const char *key, struct entry *entry)
{
    uint32_t id = 0;
    bool numeric = parse_id(slice_of(key), &id);
    while (next_entry(&database, entry))
        if (numeric ? entry->id == id : slice_eq(entry->name, slice_of(key)))
            return true;
    *entry = (struct entry){SLICE(""), SLICE(""), id};
    return numeric;
}

static void add_group(struct identity *identity, uint32_t gid)
{
    const uint32_t *groups = (const void *)identity->groups.data;
    size_t count = identity->groups.len / sizeof gid;
    for (size_t i = 0; i < count; i++)
        if (groups[i] == gid)
            return;
    if (count < MAX_GROUPS)
        buf_add(&identity->groups, &gid, sizeof gid);
}

static void add_memberships(struct identity *identity, struct slice groups, struct slice user)
{
    for (struct entry group; user.len && next_entry(&groups, &group);)
        while (group.rest.len)
            if (slice_eq(slice_cut(&group.rest, ','), user))
                add_group(identity, group.id);
}

bool identity_resolve(struct identity *identity, const char *root,
                      const struct keeper_pod_spec *pod,
                      const struct keeper_container_spec *container, struct err *err)
{
    scoped(buf_fini) struct buf passwd_text = {0};
    scoped(buf_fini) struct buf group_text = {0};
    struct slice users = read_database(root, "etc/passwd", &passwd_text);
    struct slice groups = read_database(root, "etc/group", &group_text);
    const char *key = text_empty(container->user) ? "0" : container->user;
    struct entry user, group;
    if (!find_entry(users, text_eq(key, "root") ? "0" : key, &user))
        return err_set(err, ERR_INVALID,
                       "user \"%s\" is not in the image's /etc/passwd: add it, or set runAsUser",
                       key);
    if (container->non_root && user.id == 0)
        return err_set(err, ERR_FORBIDDEN,
                       "runAsNonRoot is set, but the container would run as root: set runAsUser, "
                       "or a USER in the image");
    *identity = (struct identity){.uid = user.id};
    parse_id(slice_cut(&user.rest, ':'), &identity->gid);
    if (!text_empty(container->group)) {
        if (!find_entry(groups, container->group, &group))
            return err_set(err, ERR_INVALID,
                           "group \"%s\" is not in the image's /etc/group: add it, or set "
                           "runAsGroup",
                           container->group);
        identity->gid = group.id;
    }
    slice_cut(&user.rest, ':');
    struct slice home = slice_cut(&user.rest, ':');
    identity->home = slice_dup(home.len ? home : SLICE("/"));

    add_group(identity, identity->gid);
    if (pod->has_fs_group)
        add_group(identity, pod->fs_group);
    for (size_t i = 0; i < container->group_count; i++)
        add_group(identity, container->groups[i]);
    add_memberships(identity, groups, user.name);
    return true;
}

void identity_fini(struct identity *identity)
{
    buf_fini(&identity->groups);
    free(take(identity->home));
}
