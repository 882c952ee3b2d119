/* random.h: randomness from the kernel, fit for secrets. Safe on any thread. */
#pragma once

#include <stddef.h>

void random_bytes(void *out, size_t size);

/* Writes `count` characters of Kubernetes' name alphabet, which has no vowels, and a NUL. */
void random_name(char *out, size_t count);

enum {
    UUID_SIZE = 37
};

/* A version 4 UUID. */
void random_uuid(char out[UUID_SIZE]);
