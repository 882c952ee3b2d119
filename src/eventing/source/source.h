/* source.h: the steps that the reconcilers of all sources share. */
#pragma once

#include "api/condition.h"
#include "cluster/controller.h"

#define CONDITION_SINK_PROVIDED "SinkProvided"
#define CONDITION_DEPLOYED "Deployed"
#define CONDITION_OIDC_IDENTITY "OIDCIdentityCreated"

/* "NS/NAME" of the pass's object. The caller frees it. */
char *source_key(const struct pass *pass);

/* Resolves spec.sink, and spec.delivery.deadLetterSink if there is one, into the status, and marks
 * SinkProvided. Unless both resolve, the status is left without sinkUri. */
bool source_resolve_sink(struct pass *pass, const struct conditions *set);

/* Marks a condition about OIDC as upstream does while that feature is off. */
void source_mark_no_oidc(const struct conditions *set, const char *type);

/* Adds to status.ceAttributes. */
void source_declare_event(json_t *source, const char *type, const char *event_source);
