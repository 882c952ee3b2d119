/* install.h: the objects that run knap on Kubernetes. No I/O. */
#pragma once

#include <jansson.h>

#include "base/macro.h"

/* Nothing here is checked, so that a Helm chart can pass its placeholders. */
struct install {
    const char *image;
    const char *domain;       /* NULL: Routes are cluster-local until config-domain names one */
    const char *service_type; /* of the gateway */
    int64_t replicas;
    bool serving, eventing;
    bool config_maps;

    /* Whether each replica's event log is on a PersistentVolumeClaim, or else in an emptyDir. */
    bool claims;
    const char *storage_class; /* NULL: the cluster's default */
    const char *volume_size;
    bool openshift; /* which chooses the volume's group itself, and refuses any other */
};

/* A new array, in the order in which they are to be applied. */
json_t *install_objects(const struct install *install);
/* The same in two: the CRDs, which depend only on the halves, and the rest. */
json_t *install_definitions(const struct install *install);
json_t *install_parts(const struct install *install);

/* A new string: the text of a YAML file of a chart or a bundle. Takes `document`. */
json_t *install_file(json_t *document);
