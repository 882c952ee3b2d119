#include "base/log_history.h"

#include <pthread.h>

#include "base/alloc.h"

struct line {
    int64_t wall_ns;
    char text[];
};

static struct ring {
    uint64_t count; /* of all lines so far */
    struct line *lines[LOG_HISTORY_LINES];
} rings[LOG_CHANNEL_COUNT];

static struct list cursors = {&cursors, &cursors};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool enabled;

void log_history_enable(void)
{
    enabled = true;
}

void log_history_add(enum log_channel channel, int64_t wall_ns, struct slice line)
{
    if (!enabled)
        return;
    size_t size = MIN(line.len, LOG_HISTORY_LINE_MAX);
    struct line *kept = xcalloc(1, sizeof *kept + size + 1);
    kept->wall_ns = wall_ns;
    memcpy(kept->text, line.data, size);

    pthread_mutex_lock(&lock);
    struct ring *ring = &rings[channel];
    struct line **slot = &ring->lines[ring->count++ % LOG_HISTORY_LINES];
    free(*slot);
    *slot = kept;
    list_foreach(cursor, &cursors, struct log_cursor, link)
        if (cursor->channel == channel && cursor->wake)
            cursor->wake(cursor->arg);
    pthread_mutex_unlock(&lock);
}

void log_cursor_open(struct log_cursor *cursor, int64_t tail_lines)
{
    pthread_mutex_lock(&lock);
    uint64_t count = rings[cursor->channel].count;
    cursor->next = tail_lines < 0 ? 0 : count - MIN(count, (uint64_t)tail_lines);
    list_push_back(&cursors, &cursor->link);
    pthread_mutex_unlock(&lock);
}

void log_cursor_close(struct log_cursor *cursor)
{
    pthread_mutex_lock(&lock);
    list_remove(&cursor->link);
    pthread_mutex_unlock(&lock);
}

bool log_cursor_next(struct log_cursor *cursor, struct buf *line, int64_t *wall_ns)
{
    pthread_mutex_lock(&lock);
    const struct ring *ring = &rings[cursor->channel];
    if (ring->count - cursor->next > LOG_HISTORY_LINES)
        cursor->next = ring->count - LOG_HISTORY_LINES;
    bool found = cursor->next < ring->count;
    if (found) {
        const struct line *kept = ring->lines[cursor->next++ % LOG_HISTORY_LINES];
        buf_add_text(line, kept->text);
        *wall_ns = kept->wall_ns;
    }
    pthread_mutex_unlock(&lock);
    return found;
}
