/* key.h: keeps the replicas' shared key in a Secret and in a TLS context. Whichever replica finds
 * no Secret makes one, so deleting it changes the key. For the control loop. */
#pragma once

struct cluster;
struct tls_context;

struct peer_key *peer_key_new(struct cluster *cluster, struct tls_context *tls);
/* Takes NULL. */
void peer_key_free(struct peer_key *key);
