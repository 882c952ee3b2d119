#include "eventing/kafka/fleet.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "eventing/source/source.h"

enum {
    /* Each has a handful of threads. */
    CLIENTS_MAX = 256,
    RETRY_MS = 5000,
};

void fleet_stop(struct fleet *fleet)
{
    map_foreach(entry, &fleet->clients)
        kafka_client_stop(entry->value);
}

void fleet_fini(struct fleet *fleet)
{
    map_foreach(entry, &fleet->clients)
        kafka_client_free(entry->value);
    map_fini(&fleet->clients);
}

static void on_news(void *arg, struct kafka_client *client)
{
    struct fleet *fleet = arg;
    controller_enqueue(fleet->controller, client->ns, client->name);
}

bool fleet_dismiss(struct fleet *fleet, struct pass *pass)
{
    scoped(free_drop) char *key = source_key(pass);
    struct kafka_client *client = map_get(&fleet->clients, key);
    if (!client)
        return true;
    kafka_client_stop(client);
    if (!kafka_client_ended(client))
        return false;
    kafka_client_free(map_remove(&fleet->clients, key));
    return true;
}

static struct kafka_client *start(struct fleet *fleet, struct pass *pass,
                                  const struct kafka_role *role, const json_t *settings,
                                  struct err *err)
{
    if (fleet->clients.count >= CLIENTS_MAX) {
        err_set(err, ERR_UNAVAILABLE, "at most %d objects of this kind can run", CLIENTS_MAX);
        return NULL;
    }
    const struct kafka_client_options options = {
        .role = role,
        .plane = fleet->plane,
        .control = cluster_loop(pass->cluster),
        .ns = pass->ns,
        .name = pass->name,
        .settings = settings,
        .changed = on_news,
        .arg = fleet,
    };
    fleet->controller = pass->controller;
    return kafka_client_new(&options, err);
}

struct kafka_client *fleet_run(struct fleet *fleet, struct pass *pass,
                               const struct kafka_role *role, const json_t *settings,
                               struct kafka_state *state)
{
    scoped(free_drop) char *key = source_key(pass);
    struct kafka_client *client = map_get(&fleet->clients, key);
    if (client) {
        *state = kafka_client_state(client);
        if (!client->stop_sent && !state->spent && client->role == role &&
            json_equal(client->settings, settings))
            return client;
        if (!state->spent)
            *state = (struct kafka_state){CONDITION_UNKNOWN, "Reconnecting",
                                          .message = "Its earlier connection is being closed"};
        if (!fleet_dismiss(fleet, pass))
            return NULL;
    }
    scoped(err_fini) struct err err = {0};
    client = start(fleet, pass, role, settings, &err);
    if (!client) {
        *state = (struct kafka_state){.status = CONDITION_FALSE, .reason = "ClientFailed"};
        snprintf(state->message, sizeof state->message, "%s", err.message);
        pass_requeue_after(pass, RETRY_MS);
        return NULL;
    }
    map_put(&fleet->clients, key, client);
    *state = kafka_client_state(client);
    return client;
}
