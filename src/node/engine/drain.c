/* Retires a pod at the gateway. The gateway answers on any thread, perhaps after the engine is
 * gone, so its answer comes through a door that each side holds a reference to. */
#include "base/alloc.h"
#include "node/engine/state.h"

struct drain_door {
    pthread_mutex_t lock;
    struct engine *engine; /* NULL once it is closed */
    size_t references;
};

struct ticket {
    struct drain_door *door;
    char uid[UUID_SIZE];
    unsigned number; /* an earlier drain may have been taken back */
};

struct drain_door *drain_door_new(struct engine *engine)
{
    struct drain_door *door = xmalloc(sizeof *door);
    *door = (struct drain_door){PTHREAD_MUTEX_INITIALIZER, engine, 1};
    return door;
}

static void unlock_and_unref(struct drain_door *door)
{
    bool last = --door->references == 0;
    pthread_mutex_unlock(&door->lock);
    if (last)
        free(door);
}

void drain_door_close(struct drain_door *door)
{
    pthread_mutex_lock(&door->lock);
    door->engine = NULL;
    unlock_and_unref(door);
}

static void redeem(void *arg)
{
    scoped(free_drop) struct ticket *ticket = arg;
    pthread_mutex_lock(&ticket->door->lock);
    struct engine *engine = ticket->door->engine;
    unlock_and_unref(ticket->door);

    struct pod *pod = engine ? map_get(&engine->pods, ticket->uid) : NULL;
    if (pod && pod->draining && pod->drains == ticket->number)
        pod_drained(pod);
}

static void on_drained(void *arg)
{
    struct ticket *ticket = arg;
    struct drain_door *door = ticket->door;
    pthread_mutex_lock(&door->lock);
    if (door->engine) {
        mailbox_post(door->engine->thread.mailbox, redeem, ticket);
        pthread_mutex_unlock(&door->lock);
    } else {
        free(ticket);
        unlock_and_unref(door);
    }
}

void drain_start(struct pod *pod)
{
    struct engine *engine = pod->engine;
    struct ticket *ticket = xmalloc(sizeof *ticket);
    ticket->door = engine->door;
    ticket->number = ++pod->drains;
    memcpy(ticket->uid, pod->uid, sizeof ticket->uid);
    pthread_mutex_lock(&engine->door->lock);
    engine->door->references++;
    pthread_mutex_unlock(&engine->door->lock);
    engine->hooks.retire(engine->hooks.arg, pod_namespace(pod), pod_revision(pod), pod->name,
                         on_drained, ticket);
}
