#include "cluster/feed.h"

#include "api/config.h"
#include "api/object.h"
#include "base/alloc.h"
#include "cluster/alarm.h"
#include "cluster/backend.h"

/* A topic is a kind, or this. */
#define TOPIC_CONFIG KIND_COUNT

struct cluster_subscription {
    struct list link;
    struct feed *feed;
    uint64_t since; /* the number of the last notice that it does not get */
    void (*on_change)(void *arg, const struct cluster_change *change);
    void (*on_config)(void *arg);
    void *arg;
};

struct notice {
    struct list link;
    uint64_t number;
    enum kind_id topic;
    json_t *before, *after;
    struct config *replaced;
};

struct feed {
    struct list topics[TOPIC_CONFIG + 1];
    struct list notices;
    uint64_t posted;
    struct list *cursor; /* during a delivery, the subscription whose turn is next */
    struct alarm *alarm;
};

static void notice_free(struct notice *notice)
{
    list_remove(&notice->link);
    json_decref(notice->before);
    json_decref(notice->after);
    if (notice->replaced)
        config_fini(notice->replaced);
    free(notice->replaced);
    free(notice);
}

static void deliver(struct feed *feed, const struct notice *notice)
{
    const json_t *object = notice->after ?: notice->before;
    struct cluster_change change = {notice->topic, obj_namespace(object), obj_name(object),
                                    notice->before, notice->after};
    struct list *head = &feed->topics[notice->topic];
    for (feed->cursor = head->next; feed->cursor != head;) {
        const struct cluster_subscription *subscription =
            container_of(feed->cursor, struct cluster_subscription, link);
        feed->cursor = feed->cursor->next;
        if (subscription->since >= notice->number)
            continue;
        if (subscription->on_change)
            subscription->on_change(subscription->arg, &change);
        else
            subscription->on_config(subscription->arg);
    }
}

/* What subscribers write meanwhile waits for the next turn. */
static void on_due(void *arg)
{
    struct feed *feed = arg;
    uint64_t last = feed->posted;
    struct notice *notice;
    while ((notice = list_first(&feed->notices, struct notice, link)) && notice->number <= last) {
        deliver(feed, notice);
        notice_free(notice);
    }
}

void feed_flush(struct feed *feed)
{
    alarm_stop(feed->alarm);
    on_due(feed);
}

struct feed *feed_new(struct cluster *cluster)
{
    struct feed *feed = xcalloc(1, sizeof *feed);
    for (size_t i = 0; i < countof(feed->topics); i++)
        list_init(&feed->topics[i]);
    list_init(&feed->notices);
    feed->alarm = alarm_new(cluster, on_due, feed);
    return feed;
}

void feed_free(struct feed *feed)
{
    list_foreach(notice, &feed->notices, struct notice, link)
        notice_free(notice);
    alarm_free(feed->alarm);
    free(feed);
}

static void post(struct feed *feed, struct notice content)
{
    struct notice *notice = xmalloc(sizeof *notice);
    *notice = content;
    notice->number = ++feed->posted;
    list_push_back(&feed->notices, &notice->link);
    if (!alarm_armed(feed->alarm))
        alarm_start(feed->alarm, 0);
}

void feed_post(struct feed *feed, enum kind_id kind, json_t *before, json_t *after)
{
    if (!list_empty(&feed->topics[kind]))
        post(feed, (struct notice){
                       .topic = kind, .before = json_incref(before), .after = json_incref(after)});
}

void feed_post_config(struct feed *feed, struct config *replaced)
{
    post(feed, (struct notice){.topic = TOPIC_CONFIG, .replaced = replaced});
}

static struct cluster_subscription *subscribe(struct feed *feed, enum kind_id topic, void *arg)
{
    struct cluster_subscription *subscription = xmalloc(sizeof *subscription);
    *subscription = (struct cluster_subscription){.feed = feed, .since = feed->posted, .arg = arg};
    list_push_back(&feed->topics[topic], &subscription->link);
    return subscription;
}

struct cluster_subscription *
cluster_subscribe(struct cluster *cluster, enum kind_id kind,
                  void (*on_change)(void *arg, const struct cluster_change *change), void *arg)
{
    struct cluster_subscription *subscription = subscribe(cluster->feed, kind, arg);
    subscription->on_change = on_change;
    return subscription;
}

struct cluster_subscription *cluster_subscribe_config(struct cluster *cluster,
                                                      void (*on_config)(void *arg), void *arg)
{
    struct cluster_subscription *subscription = subscribe(cluster->feed, TOPIC_CONFIG, arg);
    subscription->on_config = on_config;
    return subscription;
}

void cluster_unsubscribe(struct cluster_subscription *subscription)
{
    if (!subscription)
        return;
    if (subscription->feed->cursor == &subscription->link)
        subscription->feed->cursor = subscription->link.next;
    list_remove(&subscription->link);
    free(subscription);
}
