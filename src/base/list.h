/* list.h: an intrusive, circular, doubly linked list. One type is both the head and the link. */
#pragma once

#include "base/macro.h"

struct list {
    struct list *prev, *next;
};

static inline void list_init(struct list *list)
{
    list->prev = list->next = list;
}

/* Of a head: it has no items. Of a link: it is in no list. */
static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_push_back(struct list *head, struct list *link)
{
    link->prev = head->prev;
    link->next = head;
    head->prev->next = link;
    head->prev = link;
}

static inline void list_push_front(struct list *head, struct list *link)
{
    list_push_back(head->next, link);
}

/* Leaves the link initialised, so removing it twice is harmless. */
static inline void list_remove(struct list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    list_init(link);
}

/* Appends the items of `from` to `head`, and leaves `from` empty. */
static inline void list_move_all(struct list *head, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->prev = head->prev;
    from->prev->next = head;
    head->prev->next = from->next;
    head->prev = from->prev;
    list_init(from);
}

static inline void *list_item_(const struct list *head, struct list *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

/* The first item, or NULL. */
#define list_first(head, type, member) \
    ((type *)list_item_(head, (head)->next, offsetof(type, member)))

/* Declares `item` and visits each one. The body may remove or free `item`, but no other. */
#define list_foreach(item, head, type, member)                                                 \
    for (__typeof__(type) *(item) = list_first(head, type, member), *item##_next_ = NULL;      \
         (item) &&                                                                             \
         (item##_next_ = list_item_(head, (item)->member.next, offsetof(type, member)), true); \
         (item) = item##_next_)
