/* admitting.h: what the tests of admission share. */
#pragma once

#include "unit.h"

#include "api/admit.h"
#include "api/keys.h"
#include "api/object.h"

/* Paths, and manifests with one part left open. */
#define TEMPLATE "spec.template."
#define POD_PATH TEMPLATE "spec."
#define FIRST POD_PATH "containers[0]."

#define POD(fields) "spec: {template: {spec: {containers: [{image: i}], " fields "}}}"
#define CONTAINERS(items) "spec: {template: {spec: {containers: [" items "]}}}"
#define CONTAINER(fields) CONTAINERS("{image: i, " fields "}")
#define VOLUME(source, mount)                              \
    "spec: {template: {spec: {volumes: [{name: v, " source \
    "}], containers: [{image: i, volumeMounts: [{name: v, mountPath: /v}, " mount "]}]}}}"
#define METADATA(fields) \
    "spec: {template: {metadata: {" fields "}, spec: {containers: [{image: i}]}}}"
#define TRAFFIC(items) "spec: {template: {spec: {containers: [{image: i}]}}, traffic: [" items "]}"
#define DEPLOYMENT(pod)                                                                     \
    "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: " \
    "{containers: [{name: c, image: i}], " pod "}}}"

/* Each test starts with the settings of a first start. */
extern struct config admitting_config;
int admitting_start(void **state);
int admitting_stop(void **state);
#define ADMITTING_TEST(name) cmocka_unit_test_setup_teardown(name, admitting_start, admitting_stop)

void admitting_configure(const char *name, const char *yaml);

/* An object named "app" in the system namespace, with `yaml` merged in. */
json_t *admitting_make(enum kind_id kind, const char *yaml);
/* A strict write: by "ann" if it is a create, and otherwise by "bob". */
struct admit_request admitting_request(json_t *object, const json_t *old);

/* Each returns the admitted object. `want` has the paths of all causes in order, with spaces
 * between them, and is empty if the write must pass. */
json_t *admitting_create(enum kind_id kind, const char *yaml, const char *want);
json_t *admitting_update(const json_t *old, const char *yaml, const char *want);
