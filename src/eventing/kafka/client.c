/* librdkafka reconnects by itself. It tells of each failure, but not of its end, and one broker's
 * failure may not matter. So an error only starts probes, which ask for the topics' metadata until
 * an answer comes. While all is well there are none. */
#include "eventing/kafka/client.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/delay.h"
#include "base/json.h"
#include "base/log.h"

enum {
    /* A probe that meets only silence gets longer, and is believed once it is the longest. */
    PROBE_FIRST_MS = 1000,
    PROBE_DOUBLINGS = 2,
    PROBE_PAUSE_MS = 500,
    TOPIC_PAUSE_MS = 2000,
    FAILURE_PAUSE_MS = 5000,
    /* A consumer that has not polled for five minutes is put out of its group. */
    POLL_MS = 60 * 1000,
    DESTROY_S = 10,
};

static const char *const common_properties[] = {
    /* clang-format off */
    "allow.auto.create.topics", "false",
    "log.connection.close", "false",
    "reconnect.backoff.max.ms", "3000",
    "socket.keepalive.enable", "true",
    "socket.nagle.disable", "true",
    NULL,
    /* clang-format on */
};

static void publish(struct kafka_client *client, const struct kafka_state *state)
{
    pthread_mutex_lock(&client->lock);
    client->state = *state;
    pthread_mutex_unlock(&client->lock);
    uv_async_send(client->notice);
}

struct kafka_state kafka_client_state(struct kafka_client *client)
{
    pthread_mutex_lock(&client->lock);
    struct kafka_state state = client->state;
    pthread_mutex_unlock(&client->lock);
    return state;
}

void kafka_client_report(struct kafka_client *client, enum condition_status status,
                         const char *reason, const char *fmt, ...)
{
    if (client->failed)
        return;
    struct kafka_state state = client->state;
    state.status = status;
    state.reason = reason;
    va_list args;
    va_start(args, fmt);
    vsnprintf(state.message, sizeof state.message, fmt, args);
    va_end(args);
    publish(client, &state);
}

void kafka_client_set_trouble(struct kafka_client *client, const char *trouble)
{
    struct kafka_state state = client->state;
    snprintf(state.trouble, sizeof state.trouble, "%s", trouble);
    publish(client, &state);
}

void kafka_client_fail(struct kafka_client *client, const char *reason, const char *message)
{
    if (client->failed)
        return;
    kafka_client_report(client, CONDITION_FALSE, reason, "%s", message);
    client->failed = true;
    delay_start(client->timer, FAILURE_PAUSE_MS);
}

void kafka_client_doubt(struct kafka_client *client)
{
    if (client->reachable && !client->failed) {
        client->reachable = false;
        delay_start(client->timer, 0);
    }
}

/* Keeps the error that says most. Its text loses the time that it took, so that the same failure
 * gives the same condition. */
static void note_error(struct kafka_client *client, rd_kafka_event_t *event)
{
    const char *text = rdkafka.event_error_string(event);
    if (rdkafka.event_error_is_fatal(event)) {
        kafka_client_fail(client, "ClientFailed", text);
        return;
    }
    if (rdkafka.event_error(event) != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || !*client->last_error)
        snprintf(client->last_error, sizeof client->last_error, "%s", text);
    char *timing = strstr(client->last_error, " (after ");
    if (timing)
        *timing = '\0';
    kafka_client_doubt(client);
}

static bool serve_event(struct kafka_client *client, int timeout_ms)
{
    rd_kafka_event_t *event = rdkafka.queue_poll(client->queue, timeout_ms);
    if (!event)
        return false;
    if (rdkafka.event_type(event) == RD_KAFKA_EVENT_ERROR)
        note_error(client, event);
    if (client->role->event)
        client->role->event(client, event);
    rdkafka.event_destroy(event);
    return true;
}

void kafka_client_wait(struct kafka_client *client, int timeout_ms)
{
    serve_event(client, timeout_ms);
}

static void serve_events(struct kafka_client *client)
{
    while (serve_event(client, 0))
        ;
}

static void on_wake(uv_async_t *wake)
{
    struct kafka_client *client = wake->data;
    serve_events(client);
    if (client->role->woken)
        client->role->woken(client);
}

void kafka_client_wake(struct kafka_client *client)
{
    uv_async_send(client->wake);
}

static void on_queue(rd_kafka_t *rk, void *client)
{
    (void)rk;
    kafka_client_wake(client);
}

void kafka_client_watch(struct kafka_client *client, rd_kafka_queue_t *queue, bool on)
{
    rdkafka.queue_cb_event_enable(queue, on ? on_queue : NULL, client);
}

/* Without a topic it asks only for the brokers. */
static rd_kafka_resp_err_t ask(struct kafka_client *client, const char *name, bool *answered)
{
    rd_kafka_topic_t *topic = name ? rdkafka.topic_new(client->rk, name, NULL) : NULL;
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code =
        rdkafka.metadata(client->rk, false, topic, &metadata,
                         PROBE_FIRST_MS << MIN(client->failed_probes, PROBE_DOUBLINGS));
    if (topic)
        rdkafka.topic_destroy(topic);
    *answered = !code;
    if (code)
        return code;
    code = name && metadata->topic_cnt ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_NO_ERROR;
    rdkafka.metadata_destroy(metadata);
    return code;
}

static void report_silence(struct kafka_client *client)
{
    serve_events(client);
    if (client->failed_probes++ < PROBE_DOUBLINGS && !*client->last_error)
        return;
    /* With a known cause there is nothing to wait longer for, but now and then a slow Kafka must
     * get its chance. */
    client->failed_probes %= PROBE_DOUBLINGS + 1;
    const json_t *servers =
        json_object_get(obj_get(client->settings, "properties"), "bootstrap.servers");
    kafka_client_report(client, CONDITION_FALSE, "KafkaUnreachable",
                        "Kafka at %.100s cannot be reached, and is tried again: %s",
                        json_string_value(servers),
                        *client->last_error ? client->last_error : "it does not answer");
}

static void report_topic(struct kafka_client *client, const char *topic, rd_kafka_resp_err_t code)
{
    if (code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        kafka_client_report(client, CONDITION_FALSE, "TopicUnavailable", "topic \"%s\": %s", topic,
                            rdkafka.err2str(code));
    else if (client->role->missing)
        client->role->missing(client, topic);
    else
        kafka_client_report(client, CONDITION_FALSE, "TopicNotFound", "topic \"%s\" does not exist",
                            topic);
}

/* Returns how long to wait for the next one. */
static int64_t probe(struct kafka_client *client)
{
    const json_t *topics = obj_get(client->settings, "topics");
    for (size_t i = 0; i < MAX(json_array_size(topics), 1); i++) {
        const char *topic = json_string_value(json_array_get(topics, i));
        bool answered;
        rd_kafka_resp_err_t code = ask(client, topic, &answered);
        if (!answered) {
            report_silence(client);
            return PROBE_PAUSE_MS;
        }
        if (code) {
            report_topic(client, topic, code);
            return TOPIC_PAUSE_MS;
        }
    }
    client->reachable = true;
    client->failed_probes = 0;
    *client->last_error = '\0';
    client->role->reached(client);
    return POLL_MS;
}

static void on_timer(void *arg)
{
    struct kafka_client *client = arg;
    if (client->failed) {
        struct kafka_state state = client->state;
        state.spent = true;
        publish(client, &state);
        return;
    }
    int64_t next_ms = client->reachable ? POLL_MS : probe(client);
    if (!client->failed)
        delay_start(client->timer, next_ms);
    serve_events(client);
}

static bool set_property(rd_kafka_conf_t *conf, const char *key, const char *value, struct err *err)
{
    char text[256];
    return rdkafka.conf_set(conf, key, value, text, sizeof text) == RD_KAFKA_CONF_OK ||
           err_set(err, ERR_INVALID, "%s", text);
}

static bool set_properties(rd_kafka_conf_t *conf, const char *const *pairs, struct err *err)
{
    for (; pairs && *pairs; pairs += 2)
        if (!set_property(conf, pairs[0], pairs[1], err))
            return false;
    return true;
}

static bool configure(const struct kafka_client *client, rd_kafka_conf_t *conf, struct err *err)
{
    rdkafka.conf_set_events(conf, RD_KAFKA_EVENT_ERROR | client->role->events);
    const json_t *properties = obj_get(client->settings, "properties");
    obj_each_key(key, properties)
        if (!set_property(conf, key, json_string_value(json_object_get(properties, key)), err))
            return false;
    return set_properties(conf, common_properties, err) &&
           set_properties(conf, client->role->properties, err);
}

static bool make_handle(struct kafka_client *client, struct err *err)
{
    if (!rdkafka_load(err))
        return false;
    rd_kafka_conf_t *conf = rdkafka_conf_new();
    char text[384];
    if (configure(client, conf, err)) {
        client->rk = rdkafka.new(client->role->type, conf, text, sizeof text);
        if (client->rk)
            return true;
        err_set(err, ERR_INVALID, "%s", text);
    }
    rdkafka.conf_destroy(conf);
    return false;
}

static uv_async_t *async_new(uv_loop_t *loop, uv_async_cb run, struct kafka_client *client)
{
    uv_async_t *async = xcalloc(1, sizeof *async);
    uv_async_init(loop, async, run);
    async->data = client;
    return async;
}

static void on_async_closed(uv_handle_t *async)
{
    free(async);
}

static void open_client(void *arg)
{
    struct kafka_client *client = arg;
    client->timer = delay_new(&client->thread.loop, on_timer, client);
    client->wake = async_new(&client->thread.loop, on_wake, client);
    scoped(err_fini) struct err err = {0};
    if (!make_handle(client, &err)) {
        kafka_client_fail(client, "ClientFailed", err.message);
        return;
    }
    bool consumes = client->role->type == RD_KAFKA_CONSUMER;
    if (consumes)
        rdkafka.poll_set_consumer(client->rk);
    client->queue = (consumes ? rdkafka.queue_get_consumer : rdkafka.queue_get_main)(client->rk);
    kafka_client_watch(client, client->queue, true);
    if (client->role->open)
        client->role->open(client);
    delay_start(client->timer, 0);
}

static void close_client(void *arg)
{
    struct kafka_client *client = arg;
    client->closing = true;
    if (client->rk) {
        if (client->role->close)
            client->role->close(client);
        kafka_client_watch(client, client->queue, false);
        rdkafka.queue_destroy(client->queue);
        if (!rdkafka_destroy(take(client->rk), DESTROY_S))
            log_warn("kafka", "librdkafka does not close the client of %s/%s, which is abandoned",
                     client->ns, client->name);
    }
    delay_free(take(client->timer));
    uv_close((uv_handle_t *)take(client->wake), on_async_closed);
    pthread_mutex_lock(&client->lock);
    client->ended = true;
    pthread_mutex_unlock(&client->lock);
    uv_async_send(client->notice);
}

static void on_notice(uv_async_t *notice)
{
    struct kafka_client *client = notice->data;
    client->changed(client->arg, client);
}

static void release(struct kafka_client *client)
{
    if (client->role->fini)
        client->role->fini(client);
    uv_close((uv_handle_t *)client->notice, on_async_closed);
    pthread_mutex_destroy(&client->lock);
    json_decref(client->settings);
    free(client->ns);
    free(client->name);
    free(client);
}

struct kafka_client *kafka_client_new(const struct kafka_client_options *options, struct err *err)
{
    struct kafka_client *client = xcalloc(1, options->role->size);
    *client = (struct kafka_client){
        .role = options->role,
        .plane = options->plane,
        .ns = xstrdup(options->ns),
        .name = xstrdup(options->name),
        .settings = json_deep_copy(options->settings),
        .notice = async_new(options->control, on_notice, client),
        .changed = options->changed,
        .arg = options->arg,
        .state = {CONDITION_UNKNOWN, "Connecting", .message = "It is connecting to Kafka"},
    };
    pthread_mutex_init(&client->lock, NULL);
    if (client->role->init)
        client->role->init(client);
    if (!loop_thread_start(&client->thread, "knap-kafka", err)) {
        release(client);
        return NULL;
    }
    mailbox_post(client->thread.mailbox, open_client, client);
    return client;
}

void kafka_client_stop(struct kafka_client *client)
{
    if (!client->stop_sent)
        mailbox_post(client->thread.mailbox, close_client, client);
    client->stop_sent = true;
}

bool kafka_client_ended(struct kafka_client *client)
{
    pthread_mutex_lock(&client->lock);
    bool ended = client->ended;
    pthread_mutex_unlock(&client->lock);
    return ended;
}

static void nothing(void *arg)
{
    (void)arg;
}

void kafka_client_free(struct kafka_client *client)
{
    kafka_client_stop(client);
    loop_thread_join(&client->thread, nothing, NULL);
    release(client);
}
