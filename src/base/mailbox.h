/* mailbox.h: runs functions on another thread's event loop, in the order they were posted. */
#pragma once

#include <uv.h>

struct mailbox;

/* Call on the loop's thread, or before the loop runs. The mailbox keeps the loop alive. */
struct mailbox *mailbox_new(uv_loop_t *loop);

/* Safe on any thread. `run` is never called inline, and owns `arg`. */
void mailbox_post(struct mailbox *mailbox, void (*run)(void *arg), void *arg);

/* Call on the loop's thread, once no other thread can post. Messages that still wait are run
 * before the memory goes, so none leaks. */
void mailbox_close(struct mailbox *mailbox);
