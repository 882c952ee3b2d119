#include "base/random.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void random_bytes(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((char *)out + done, size - done, 0);
        if (got < 0 && errno != EINTR) {
            perror("knap: getrandom");
            abort();
        }
        done += got < 0 ? 0 : (size_t)got;
    }
}

void random_name(char *out, size_t count)
{
    static const char alphabet[] = "bcdfghjklmnpqrstvwxz2456789";
    random_bytes(out, count);
    for (size_t i = 0; i < count; i++)
        out[i] = alphabet[(unsigned char)out[i] % (sizeof alphabet - 1)];
    out[count] = '\0';
}

void random_uuid(char out[UUID_SIZE])
{
    uint16_t w[8];
    random_bytes(w, sizeof w);
    snprintf(out, UUID_SIZE, "%04x%04x-%04x-%04x-%04x-%04x%04x%04x", w[0], w[1], w[2],
             (w[3] & 0x0fff) | 0x4000, (w[4] & 0x3fff) | 0x8000, w[5], w[6], w[7]);
}
