/* client.h: one librdkafka handle, on a thread of its own, since making, asking and closing one all
 * block. It finds out whether Kafka and the topics are there, and leaves the rest to its role. */
#pragma once

#include "api/condition.h"
#include "base/loop_thread.h"
#include "eventing/kafka/librdkafka.h"

struct kafka_client;
struct plane;

struct kafka_state {
    enum condition_status status;
    const char *reason; /* static */
    char message[512];
    char trouble[512]; /* with one record, while the rest works */
    bool spent;        /* it cannot go on: replace it */
};

/* A role's struct starts with its client, and starts out zeroed. The functions run on the client's
 * thread unless they say otherwise, and each may be NULL. */
struct kafka_role {
    size_t size;
    rd_kafka_type_t type;
    int events;                    /* RD_KAFKA_EVENT_* to enable */
    const char *const *properties; /* keys and values in turn, then NULL */

    void (*init)(struct kafka_client *client); /* on the control loop, before the thread starts */
    void (*open)(struct kafka_client *client); /* once there is a handle */
    void (*missing)(struct kafka_client *client, const char *topic);
    void (*reached)(struct kafka_client *client); /* Kafka and the topics are there, or back */
    void (*event)(struct kafka_client *client, rd_kafka_event_t *event);
    void (*woken)(struct kafka_client *client);
    void (*close)(struct kafka_client *client); /* may block; only after `open` */
    void (*fini)(struct kafka_client *client);  /* on the control loop, once the thread has ended */
};

struct kafka_client_options {
    const struct kafka_role *role;
    struct plane *plane;
    uv_loop_t *control;
    const char *ns, *name;
    const json_t *settings; /* see settings.h */
    /* On the control loop: the state has changed, or the client has ended. */
    void (*changed)(void *arg, struct kafka_client *client);
    void *arg;
};

struct kafka_client {
    /* Constant, and its own copies. */
    const struct kafka_role *role;
    struct plane *plane;
    char *ns, *name;
    json_t *settings;

    bool stop_sent; /* the control loop's */

    /* The thread's. */
    struct loop_thread thread;
    rd_kafka_t *rk;
    rd_kafka_queue_t *queue;
    bool reachable, closing;

    /* Private. */
    uv_async_t *wake, *notice;
    void (*changed)(void *arg, struct kafka_client *client);
    void *arg;
    struct delay *timer;
    unsigned failed_probes;
    bool failed;
    char last_error[384];
    pthread_mutex_t lock;
    struct kafka_state state;
    bool ended;
};

/* For the control loop. Only the last one blocks, and not once the client has ended. */
struct kafka_client *kafka_client_new(const struct kafka_client_options *options, struct err *err);
struct kafka_state kafka_client_state(struct kafka_client *client);
void kafka_client_stop(struct kafka_client *client);
bool kafka_client_ended(struct kafka_client *client);
void kafka_client_free(struct kafka_client *client);

/* For roles, on the client's thread. */
void kafka_client_report(struct kafka_client *client, enum condition_status status,
                         const char *reason, const char *fmt, ...) printf_like(4, 5);
void kafka_client_set_trouble(struct kafka_client *client, const char *trouble);
/* Reports False for good. After a pause the client is spent. */
void kafka_client_fail(struct kafka_client *client, const char *reason, const char *message);
/* Has Kafka looked for again. */
void kafka_client_doubt(struct kafka_client *client);
/* Has the role woken when `queue` stops being empty, or no longer. */
void kafka_client_watch(struct kafka_client *client, rd_kafka_queue_t *queue, bool on);
/* Has the role woken on the loop's next turn. */
void kafka_client_wake(struct kafka_client *client);
/* Waits for one event and hands it to the role. For `close`. */
void kafka_client_wait(struct kafka_client *client, int timeout_ms);
