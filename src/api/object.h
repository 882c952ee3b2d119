/* object.h: the metadata that all objects share. Readers take NULL, and what they return is
 * borrowed from the object, and NULL if absent, unless they say otherwise. */
#pragma once

#include "api/kind.h"
#include "base/json.h"

/* apiVersion, kind and metadata. `ns` is ignored for a kind that is not namespaced. */
json_t *obj_new(enum kind_id kind, const char *ns, const char *name);

/* These four give "" if absent. */
const char *obj_name(const json_t *object);
const char *obj_namespace(const json_t *object);
const char *obj_uid(const json_t *object);
const char *obj_resource_version(const json_t *object);

int64_t obj_generation(const json_t *object);
/* In wall-clock milliseconds; 0 if absent. */
int64_t obj_created_ms(const json_t *object);
bool obj_deleting(const json_t *object);
/* Whether status.observedGeneration has caught up with the generation. */
bool obj_observed(const json_t *object);

json_t *obj_labels(const json_t *object);
json_t *obj_annotations(const json_t *object);
const char *obj_label(const json_t *object, const char *key);
const char *obj_annotation(const json_t *object, const char *key);
/* A NULL value removes the key, and with the last key the map. */
void obj_set_label(json_t *object, const char *key, const char *value);
void obj_set_annotation(json_t *object, const char *key, const char *value);

/* The owner reference that has `controller: true`. */
json_t *obj_controller(const json_t *object);
bool obj_controlled_by(const json_t *object, const json_t *owner);
/* A new controlling reference to `owner`. */
json_t *obj_owner_reference(const json_t *owner);
/* Makes `owner` the only owner. */
void obj_set_controller(json_t *object, const json_t *owner);

bool obj_has_finalizer(const json_t *object, const char *finalizer);
/* Each returns whether it changed the object. */
bool obj_add_finalizer(json_t *object, const char *finalizer);
bool obj_remove_finalizer(json_t *object, const char *finalizer);

/* Appends the decoded value of `key` in a Secret or a ConfigMap (data, then binaryData). False if
 * there is no such key. */
bool obj_data_value(const json_t *object, const char *key, struct buf *out);
