#include "eventing/plane/station.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "eventing/plane/entrance.h"
#include "eventing/plane/topics.h"
#include "http/client.h"

struct station *station_new(const struct plane_host *host, struct directory *directory)
{
    struct station *station = xmalloc(sizeof *station);
    *station = (struct station){
        .refs = 1, .host = *host, .directory = directory, .born_ms = clock_mono_ms()};
    pthread_mutex_init(&station->lock, NULL);
    pthread_cond_init(&station->started, NULL);
    list_init(&station->lodgers);
    return station;
}

struct station *station_ref(struct station *station)
{
    station->refs++;
    return station;
}

void station_unref(struct station *station)
{
    if (--station->refs)
        return;
    pthread_cond_destroy(&station->started);
    pthread_mutex_destroy(&station->lock);
    free(station);
}

struct station *station_start(struct plane *plane, unsigned number, struct gateway_loop *loop,
                              uv_loop_t *uv, struct http_loop *http)
{
    struct station *station = plane->stations[number];
    station->uv = uv;
    station->http = http;
    pthread_mutex_lock(&station->lock);
    station->loop = loop;
    pthread_cond_broadcast(&station->started);
    pthread_mutex_unlock(&station->lock);
    return station;
}

bool station_post(struct station *station, void (*run)(void *arg), void *arg)
{
    pthread_mutex_lock(&station->lock);
    while (!station->loop && !station->stopped)
        pthread_cond_wait(&station->started, &station->lock);
    bool open = !station->stopped;
    if (open)
        station->host.post(station->loop, run, arg);
    pthread_mutex_unlock(&station->lock);
    return open;
}

const struct map *station_entrances(struct station *station)
{
    struct directory *directory = station->directory;
    if (station->version == directory->version)
        return &station->entrances;
    map_clear(&station->entrances, entrance_unref);
    pthread_mutex_lock(&directory->lock);
    station->version = directory->version;
    map_foreach(entry, &directory->entrances)
        map_put(&station->entrances, entry->key, entrance_ref(entry->value));
    pthread_mutex_unlock(&directory->lock);
    return &station->entrances;
}

struct eventlog_port *station_port(struct station *station)
{
    if (station->port)
        return station->port;
    pthread_mutex_lock(&station->directory->lock);
    struct eventlog *log = station->directory->log;
    pthread_mutex_unlock(&station->directory->lock);
    return station->port = log ? eventlog_port_open(log, station->uv) : NULL;
}

struct http_client *station_client(struct station *station)
{
    return station->client = station->client ?: http_client_new(station->http);
}

void station_relax(struct station *station)
{
    if (--station->busy == 0 && station->drained)
        take(station->drained)(station->drained_arg);
}

void station_drain(struct station *station, void (*done)(void *arg), void *arg)
{
    station->draining = true;
    station->drained = done;
    station->drained_arg = arg;
    station->busy++;
    list_foreach(lodger, &station->lodgers, struct lodger, link)
        if (lodger->drain)
            lodger->drain(lodger);
    station_relax(station);
}

bool station_has_requests(const struct station *station)
{
    return station->arriving > 0;
}

void station_stop(struct station *station)
{
    pthread_mutex_lock(&station->lock);
    station->stopped = true;
    pthread_mutex_unlock(&station->lock);
    station->drained = NULL;
    list_foreach(lodger, &station->lodgers, struct lodger, link)
        lodger->stop(lodger);
    http_client_free(take(station->client));
    eventlog_port_close(take(station->port));
    map_clear(&station->entrances, entrance_unref);
}
