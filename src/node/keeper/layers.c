#include "node/keeper/layers.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "image/layer.h"
#include "image/libarchive.h"
#include "node/keeper/pod.h"

enum {
    MAX_AT_ONCE = 4,
    MAX_WAITING = 4096,
};

struct unpack {
    struct list link;
    struct keep *keep;
    char *diff_id, *draft;
    int blob;
    struct errand *errand; /* NULL while it waits its turn */
    struct buf calls;
};

/* The archive comes from a stranger, so the errand gives up the rest of the file system. */
static bool unpack_draft(void *arg, struct wire *result, struct err *err)
{
    (void)result;
    const struct unpack *unpack = arg;
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    scoped(fd_drop) int home = open(".", flags);
    scoped(fd_drop) int layers = open("layers", flags);
    if (!libarchive_load(err))
        return false;
    if (home < 0 || layers < 0 || mkdir(unpack->draft, 0700) < 0 || chdir(unpack->draft) < 0 ||
        chroot(".") < 0 || mkdir("fs", 0755) < 0)
        return err_errno(err, "cannot make a folder for the layer");
    scoped(fd_drop) int draft = open(".", flags);
    scoped(fd_drop) int root = open("fs", flags);
    if (!layer_unpack(unpack->blob, root, unpack->diff_id, NULL, err))
        return false;
    return (fsync(draft) == 0 &&
            renameat(home, unpack->draft, layers, keeper_layer_name(unpack->diff_id)) == 0 &&
            fsync(layers) == 0) ||
           err_errno(err, "cannot store the layer");
}

static void unpack_free(struct unpack *unpack)
{
    list_remove(&unpack->link);
    fd_drop(&unpack->blob);
    buf_fini(&unpack->calls);
    free(unpack->diff_id);
    free(unpack->draft);
    free(unpack);
}

static void start_waiting(struct keep *keep);

static void on_unpacked(void *arg, const struct errand_end *end)
{
    struct unpack *unpack = arg;
    struct keep *keep = unpack->keep;
    const uint64_t *calls = (const void *)unpack->calls.data;
    for (size_t i = 0; i < unpack->calls.len / sizeof *calls; i++)
        keep_answer(keep, calls[i], end->failure);
    if (end->failure)
        keep_discard(keep, 0, unpack->draft);
    unpack_free(unpack);
    start_waiting(keep);
}

static void start_waiting(struct keep *keep)
{
    int turn = 0;
    list_foreach(unpack, &keep->unpacks, struct unpack, link) {
        if (turn++ == MAX_AT_ONCE)
            break;
        const struct errand_spec spec = {.work = unpack_draft,
                                         .done = on_unpacked,
                                         .arg = unpack,
                                         .keep = &unpack->blob,
                                         .keep_count = 1};
        if (!unpack->errand)
            unpack->errand = errand_start(&keep->reaper, &spec);
    }
}

bool kept_layers_unpack(struct keep *keep, struct keep_order *order, struct err *err)
{
    const struct keeper_request *request = &order->request;
    size_t waiting = 0;
    list_foreach(unpack, &keep->unpacks, struct unpack, link) {
        if (text_eq(unpack->diff_id, request->name)) {
            buf_add(&unpack->calls, &request->call, sizeof request->call);
            return true;
        }
        waiting++;
    }
    scoped(free_drop) char *path = xasprintf("layers/%s", keeper_layer_name(request->name));
    struct stat st;
    if (stat(path, &st) == 0) {
        keep_answer(keep, request->call, NULL);
        return true;
    }
    if (order->message.fd_count != 1 || fstat(order->message.fds[0], &st) < 0 ||
        !S_ISREG(st.st_mode))
        return err_set(err, ERR_INVALID, "a layer must come as a regular file");
    if (waiting >= MAX_WAITING)
        return err_set(err, ERR_UNAVAILABLE, "too many layers wait to be unpacked");

    struct unpack *unpack = xcalloc(1, sizeof *unpack);
    unpack->keep = keep;
    unpack->diff_id = xstrdup(request->name);
    unpack->draft = keep_trash_name(keep);
    unpack->blob = take_fd(order->message.fds[0]);
    buf_add(&unpack->calls, &request->call, sizeof request->call);
    list_push_back(&keep->unpacks, &unpack->link);
    start_waiting(keep);
    return true;
}

void kept_layers_stop(struct keep *keep)
{
    list_foreach(unpack, &keep->unpacks, struct unpack, link) {
        if (unpack->errand)
            errand_kill(unpack->errand);
        else
            unpack_free(unpack);
    }
}

static bool in_use(struct keep *keep, const char *diff_id)
{
    list_foreach(pod, &keep->pods, struct kept_pod, link)
        list_foreach(container, &pod->containers, struct kept_container, link)
            if (text_in(diff_id, container->spec->layers))
                return true;
    return false;
}

/* Layers leave by a rename, so that no container can start on one that is half removed. */
bool kept_layers_prune(struct keep *keep, struct keep_order *order, struct err *err)
{
    scoped(free_drop) char *bin = keep_trash_name(keep);
    DIR *layers = mkdir(bin, 0700) == 0 ? opendir("layers") : NULL;
    if (!layers)
        return err_errno(err, "cannot list the layers");
    for (const struct dirent *entry; (entry = readdir(layers));) {
        scoped(free_drop) char *diff_id = xasprintf("sha256:%s", entry->d_name);
        scoped(free_drop) char *to = xasprintf("%s/%s", bin, entry->d_name);
        if (keeper_layer_name(diff_id) && !text_in(diff_id, order->request.list) &&
            !in_use(keep, diff_id))
            renameat(dirfd(layers), entry->d_name, AT_FDCWD, to);
    }
    closedir(layers);
    keep_discard(keep, order->request.call, bin);
    return true;
}
