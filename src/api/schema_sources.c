#include "api/schema_tables.h"

const struct field ping_source_schema[] = {
    INLINE(0, object_head_fields), FIELD("spec", 0, OPAQUE), FIELD("status", 0, OPAQUE), {0}};
const struct field api_server_source_schema[] = {
    INLINE(0, object_head_fields), FIELD("spec", 0, OPAQUE), FIELD("status", 0, OPAQUE), {0}};
const struct field sink_binding_schema[] = {
    INLINE(0, object_head_fields), FIELD("spec", 0, OPAQUE), FIELD("status", 0, OPAQUE), {0}};
const struct field container_source_schema[] = {
    INLINE(0, object_head_fields), FIELD("spec", 0, OPAQUE), FIELD("status", 0, OPAQUE), {0}};
const struct field kafka_source_schema[] = {
    INLINE(0, object_head_fields), FIELD("spec", 0, OPAQUE), FIELD("status", 0, OPAQUE), {0}};
const struct field kafka_sink_schema[] = {
    INLINE(0, object_head_fields), FIELD("spec", 0, OPAQUE), FIELD("status", 0, OPAQUE), {0}};
