/* config_maps.h: what each of Serving's ConfigMaps holds. Private to api. */
#pragma once

#include "api/config.h"
#include "api/setting.h"

/* One ConfigMap that is being read. */
struct config_reading {
    struct config *config;
    const json_t *data; /* may be NULL */
    json_t *held;       /* an array that keeps values alive for the config */
    struct err *err;
};

struct config_map {
    const char *name;
    size_t offset, size; /* its part of struct config */
    const struct setting *settings;
    /* Reads what rows cannot, and checks keys against each other. */
    void (*finish)(struct config_reading *reading);
};

extern const struct config_map config_maps[CONFIG_MAP_COUNT];

/* Overlays a zeroed `config`. As upstream, a value that means nothing keeps the default. */
void features_read(const json_t *data, struct config_features *config);
/* The key of a flag that has such a value, or NULL. */
const char *features_find_unread(const json_t *data);
json_t *features_first_start(void);

/* The annotations that take the place of a setting. A bad one is a cause, with its key as path. */
void config_check_annotations(const json_t *annotations, struct err *err);
bool config_knows_annotation(const char *key);
