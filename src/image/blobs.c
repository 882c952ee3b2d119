#include "image/blobs.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/random.h"
#include "image/headroom.h"

enum {
    CUTOFF_POLL_NS = 100 * 1000 * 1000
};

struct claim {
    int leases;
    bool making;
};

struct blobs {
    int files, drafts;
    pthread_mutex_t lock;
    pthread_cond_t made;
    struct map claims; /* by digest */
};

static int open_folder(int dir, const char *path, struct err *err)
{
    if (!dir_make(dir, path, 0700, err))
        return -1;
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        err_errno(err, "cannot open %s", path);
    return fd;
}

struct blobs *blobs_open(int dir, struct err *err)
{
    if (!dir_remove(dir, "tmp", err))
        return NULL;
    scoped(fd_drop) int drafts = open_folder(dir, "tmp", err);
    scoped(fd_drop) int files = drafts < 0 ? -1 : open_folder(dir, "blobs", err);
    if (files < 0)
        return NULL;
    struct blobs *blobs = xcalloc(1, sizeof *blobs);
    blobs->files = take_fd(files);
    blobs->drafts = take_fd(drafts);
    pthread_mutex_init(&blobs->lock, NULL);
    pthread_cond_init(&blobs->made, NULL);
    return blobs;
}

void blobs_close(struct blobs *blobs)
{
    if (!blobs)
        return;
    fd_drop(&blobs->files);
    fd_drop(&blobs->drafts);
    map_clear(&blobs->claims, free);
    pthread_cond_destroy(&blobs->made);
    pthread_mutex_destroy(&blobs->lock);
    free(blobs);
}

int64_t blobs_size(struct blobs *blobs, const char *digest)
{
    struct stat st;
    return fstatat(blobs->files, digest_hex(digest), &st, 0) == 0 ? st.st_size : -1;
}

int blobs_open_one(struct blobs *blobs, const char *digest, struct err *err)
{
    int fd = openat(blobs->files, digest_hex(digest), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        err_errno(err, "cannot open the blob %s", digest);
    return fd;
}

bool blobs_sync(struct blobs *blobs, struct err *err)
{
    return fsync(blobs->files) == 0 || err_errno(err, "cannot sync the image store");
}

static bool collect_one(struct blobs *blobs, const char *digest, struct err *err)
{
    pthread_mutex_lock(&blobs->lock);
    bool ok = map_get(&blobs->claims, digest) ||
              unlinkat(blobs->files, digest_hex(digest), 0) == 0 ||
              err_errno(err, "cannot delete the blob %s", digest);
    pthread_mutex_unlock(&blobs->lock);
    return ok;
}

bool blobs_collect(struct blobs *blobs, const struct map *keep, struct err *err)
{
    int fd = openat(blobs->files, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        fd_drop(&fd);
        return err_errno(err, "cannot list the image store");
    }
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(listing));) {
        scoped(free_drop) char *digest = xasprintf("sha256:%s", entry->d_name);
        if (digest_valid(digest) && !map_get(keep, digest))
            ok = collect_one(blobs, digest, err);
    }
    closedir(listing);
    return ok;
}

struct draft *draft_new(struct blobs *blobs, struct err *err)
{
    struct draft *draft = xcalloc(1, sizeof *draft);
    draft->blobs = blobs;
    random_name(draft->name, sizeof draft->name - 1);
    draft->fd = openat(blobs->drafts, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft->fd < 0) {
        err_errno(err, "cannot write to the image store");
        free(draft);
        return NULL;
    }
    return draft;
}

void draft_free(struct draft *draft)
{
    if (!draft)
        return;
    fd_drop(&draft->fd);
    unlinkat(draft->blobs->drafts, draft->name, 0);
    hasher_fini(&draft->hasher);
    free(draft);
}

void draft_drop(struct draft **draft)
{
    draft_free(take(*draft));
}

bool draft_write(struct draft *draft, struct slice data, struct err *err)
{
    if (!headroom_check(draft->fd, draft->size, data.len, err))
        return false;
    if (!fd_write_all(draft->fd, data))
        return err_errno(err, "cannot write to the image store%s",
                         errno == ENOSPC ? " (make room, for example with `knap image rm`)" : "");
    hasher_add(&draft->hasher, data);
    draft->size += (int64_t)data.len;
    return true;
}

bool draft_rewind(struct draft *draft, struct err *err)
{
    if (ftruncate(draft->fd, 0) < 0 || lseek(draft->fd, 0, SEEK_SET) < 0)
        return err_errno(err, "cannot write to the image store");
    hasher_fini(&draft->hasher);
    draft->size = 0;
    return true;
}

void draft_seal(struct draft *draft)
{
    draft->digest = hasher_finish(&draft->hasher);
    hasher_fini(&draft->hasher);
    fd_drop(&draft->fd);
}

int draft_open(const struct draft *draft, struct err *err)
{
    int fd = openat(draft->blobs->drafts, draft->name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        err_errno(err, "cannot read from the image store");
    return fd;
}

/* With the lock held. */
static struct claim *lease_claim(struct lease *lease, const char *digest)
{
    struct claim *claim = map_get(&lease->digests, digest);
    if (claim)
        return claim;
    claim = map_get(&lease->blobs->claims, digest);
    if (!claim) {
        claim = xcalloc(1, sizeof *claim);
        map_put(&lease->blobs->claims, digest, claim);
    }
    claim->leases++;
    map_put(&lease->digests, digest, claim);
    return claim;
}

void lease_fini(struct lease *lease)
{
    pthread_mutex_lock(&lease->blobs->lock);
    map_foreach(entry, &lease->digests) {
        struct claim *claim = entry->value;
        if (--claim->leases == 0)
            free(map_remove(&lease->blobs->claims, entry->key));
    }
    pthread_mutex_unlock(&lease->blobs->lock);
    map_fini(&lease->digests);
}

bool lease_add_draft(struct lease *lease, struct draft *draft, struct err *err)
{
    struct blobs *blobs = lease->blobs;
    const char *digest = draft->digest.text;
    pthread_mutex_lock(&blobs->lock);
    lease_claim(lease, digest);
    pthread_mutex_unlock(&blobs->lock);
    if (blobs_size(blobs, digest) == draft->size)
        return true;

    scoped(fd_drop) int fd = draft_open(draft, err);
    if (fd < 0)
        return false;
    if (fsync(fd) < 0 || renameat(blobs->drafts, draft->name, blobs->files, digest_hex(digest)) < 0)
        return err_errno(err, "cannot store the blob %s", digest);
    return true;
}

bool lease_add_bytes(struct lease *lease, struct slice bytes, struct digest *digest,
                     struct err *err)
{
    scoped(draft_drop) struct draft *draft = draft_new(lease->blobs, err);
    if (!draft || !draft_write(draft, bytes, err))
        return false;
    draft_seal(draft);
    *digest = draft->digest;
    return lease_add_draft(lease, draft, err);
}

/* With the lock held. */
static bool await_turn(struct blobs *blobs, const struct claim *claim, const struct cutoff *cutoff,
                       struct err *err)
{
    while (claim->making) {
        if (!cutoff_check(cutoff, err))
            return false;
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += CUTOFF_POLL_NS;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_cond_clockwait(&blobs->made, &blobs->lock, CLOCK_MONOTONIC, &until);
    }
    return true;
}

bool lease_obtain(struct lease *lease, const char *digest, const struct cutoff *cutoff,
                  bool (*make)(void *arg, struct err *err), void *arg, struct err *err)
{
    struct blobs *blobs = lease->blobs;
    pthread_mutex_lock(&blobs->lock);
    struct claim *claim = lease_claim(lease, digest);
    bool ok = await_turn(blobs, claim, cutoff, err);
    if (ok && blobs_size(blobs, digest) < 0) {
        claim->making = true;
        pthread_mutex_unlock(&blobs->lock);
        ok = make(arg, err);
        pthread_mutex_lock(&blobs->lock);
        claim->making = false;
        pthread_cond_broadcast(&blobs->made);
    }
    pthread_mutex_unlock(&blobs->lock);
    return ok;
}
