/* table.h: what a replica consists of, and what it reads. */
#pragma once

#include "cli/kubernetes/parts.h"

extern const struct part telemetry_part, gateway_part;

extern const struct part pods_part, autoscale_part, give_way_part, workload_part, serving_part;

extern const struct part binder_part, plane_part, exchange_part, topics_part, sources_part;
extern const struct part api_part;

extern const struct part plugins_part;

extern const struct part peers_part, election_part;

extern const struct part webhook_part;

/* Those of a stage start in this order, and stop in the reverse. */
extern const struct part *const kubernetes_parts[];
extern const size_t kubernetes_part_count;

/* Fills `kinds` with those that the halves need mirrored, and returns how many they are. */
size_t kubernetes_kinds(const struct kubernetes_options *options,
                        struct remote_kind kinds[KIND_COUNT]);

bool kubernetes_runs(const struct kubernetes_options *options, enum part_half half);
