/* notify.h: tells the service manager, if there is one, how the server is doing: sd_notify(3). */
#pragma once

void notify_ready(void);
void notify_reloading(void);
void notify_stopping(void);
