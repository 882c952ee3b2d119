/* disk.h: a disk that can fail or lose power, as SQLite's default VFS. It works on real files, and
 * keeps beside each what a sync has made safe. */
#pragma once

#include <stdbool.h>

struct disk_plan {
    /* Both count writes and syncs from now; zero is never. */
    int power_ends_at;
    int fails_at; /* that one alone */
    int failure;  /* an SQLite error code */
    bool ignores_syncs;
};

/* Before the first file is opened, and after the last is closed. */
void disk_install(void);
void disk_remove(void);

void disk_follow(struct disk_plan plan);
/* Whether what the plan foresaw has happened. */
bool disk_struck(void);

/* Once the files are closed: leaves in each what was synced. With a `seed`, some of the later
 * writes get through too, as a real disk's may. */
void disk_restore_power(unsigned seed);
