#include "http/group.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/list.h"

struct http_group {
    pthread_mutex_t lock; /* for the list, and the members' inboxes */
    struct list members;
};

struct member {
    struct http_group *group;
    struct list link;
    atomic_size_t conn_count;
    struct buf inbox; /* of struct accepted; the limit on descriptors bounds it */
    uv_async_t wake;
    void (*adopt)(void *arg, const struct accepted *accepted);
    void *arg;
};

struct http_group *http_group_new(void)
{
    struct http_group *group = xmalloc(sizeof *group);
    pthread_mutex_init(&group->lock, NULL);
    list_init(&group->members);
    return group;
}

void http_group_free(struct http_group *group)
{
    if (!group)
        return;
    assert(list_empty(&group->members));
    pthread_mutex_destroy(&group->lock);
    free(group);
}

static void empty_inbox(struct member *member)
{
    pthread_mutex_lock(&member->group->lock);
    scoped(buf_fini) struct buf inbox = member->inbox;
    member->inbox = (struct buf){0};
    pthread_mutex_unlock(&member->group->lock);

    const struct accepted *items = (const struct accepted *)inbox.data;
    for (size_t i = 0; i < inbox.len / sizeof *items; i++)
        member->adopt(member->arg, &items[i]);
}

static void on_wake(uv_async_t *wake)
{
    empty_inbox(wake->data);
}

struct member *group_join(struct http_group *group, uv_loop_t *uv,
                          void (*adopt)(void *arg, const struct accepted *accepted), void *arg)
{
    struct member *member = xcalloc(1, sizeof *member);
    member->group = group;
    member->adopt = adopt;
    member->arg = arg;
    uv_async_init(uv, &member->wake, on_wake);
    member->wake.data = member;

    pthread_mutex_lock(&group->lock);
    list_push_back(&group->members, &member->link);
    pthread_mutex_unlock(&group->lock);
    return member;
}

static void on_closed(uv_handle_t *wake)
{
    free(wake->data);
}

void group_leave(struct member *member)
{
    pthread_mutex_lock(&member->group->lock);
    list_remove(&member->link);
    pthread_mutex_unlock(&member->group->lock);
    empty_inbox(member);
    uv_close((uv_handle_t *)&member->wake, on_closed);
}

bool group_hand_over(struct member *member, const struct accepted *accepted)
{
    pthread_mutex_lock(&member->group->lock);
    struct member *least = member;
    list_foreach(other, &member->group->members, struct member, link)
        if (other->conn_count < least->conn_count)
            least = other;
    least->conn_count++;
    if (least != member) {
        buf_add(&least->inbox, accepted, sizeof *accepted);
        uv_async_send(&least->wake);
    }
    pthread_mutex_unlock(&member->group->lock);
    return least != member;
}

void group_count_closed(struct member *member)
{
    member->conn_count--;
}
