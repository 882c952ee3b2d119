/* A deep copy of a head in one block: the fields, and then all the text. */
#include "http/stream_private.h"

static void move_text(struct slice *text, char **at)
{
    if (!text->data)
        return;
    char *start = *at;
    *at = put_slice(start, *text);
    text->data = start;
}

void kept_head_init(struct kept_head *kept, struct http_loop *loop, const struct http_head *head)
{
    size_t count = head->fields.count;
    kept->size = count * sizeof(struct http_field) + head->method.len + head->authority.len +
                 head->target.len + head->upgrade.len;
    for (size_t i = 0; i < count; i++)
        kept->size += head->fields.items[i].name.len + head->fields.items[i].value.len;
    struct http_field *fields = kept->block = block_new(loop, kept->size);
    kept->head = *head;
    kept->head.fields.items = fields;

    char *at = (char *)(fields + count);
    move_text(&kept->head.method, &at);
    move_text(&kept->head.authority, &at);
    move_text(&kept->head.target, &at);
    move_text(&kept->head.upgrade, &at);
    for (size_t i = 0; i < count; i++) {
        fields[i] = head->fields.items[i];
        move_text(&fields[i].name, &at);
        move_text(&fields[i].value, &at);
    }
}

struct kept_head *kept_head_new(struct http_loop *loop, const struct http_head *head)
{
    struct kept_head *kept = block_new(loop, sizeof *kept);
    kept_head_init(kept, loop, head);
    return kept;
}

struct kept_head *kept_trailers_new(struct http_loop *loop, struct http_fields trailers)
{
    return trailers.count ? kept_head_new(loop, &(struct http_head){.fields = trailers}) : NULL;
}

void kept_head_free(struct http_loop *loop, struct kept_head *kept)
{
    if (!kept)
        return;
    block_free(loop, kept->block, kept->size);
    block_free(loop, kept, sizeof *kept);
}
