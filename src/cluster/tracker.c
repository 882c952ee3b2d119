#include "cluster/tracker.h"

#include "base/alloc.h"
#include "base/list.h"

struct target {
    struct list references;
    struct map *map;
    const char *key;
};

struct reference {
    struct list link; /* among those to its target */
    struct target *target;
    struct reference *next; /* of the same source */
    const char *source;
};

static void references_free(void *first)
{
    for (struct reference *reference = first, *next; reference; reference = next) {
        struct target *target = reference->target;
        next = reference->next;
        list_remove(&reference->link);
        free(reference);
        if (list_empty(&target->references))
            free(map_remove(target->map, target->key));
    }
}

void tracker_fini(struct tracker *tracker)
{
    map_clear(&tracker->sources, references_free);
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        map_fini(&tracker->targets[kind]);
}

void tracker_add(struct tracker *tracker, const char *source, enum kind_id kind, const char *target)
{
    struct reference *reference = xmalloc(sizeof *reference);
    struct target *to = map_get(&tracker->targets[kind], target);
    if (!to) {
        to = xmalloc(sizeof *to);
        list_init(&to->references);
        to->map = &tracker->targets[kind];
        to->key = map_put(to->map, target, to);
    }
    list_push_back(&to->references, &reference->link);
    reference->target = to;
    reference->next = map_get(&tracker->sources, source);
    reference->source = map_put(&tracker->sources, source, reference);
}

void tracker_forget(struct tracker *tracker, const char *source)
{
    references_free(map_remove(&tracker->sources, source));
}

void tracker_visit(const struct tracker *tracker, enum kind_id kind, const char *target,
                   void (*visit)(void *arg, const char *source), void *arg)
{
    struct target *to = map_get(&tracker->targets[kind], target);
    if (to)
        list_foreach(reference, &to->references, struct reference, link)
            visit(arg, reference->source);
}
