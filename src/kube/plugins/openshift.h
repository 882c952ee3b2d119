/* openshift.h: where the cluster has OpenShift's Route kind, gives each external host that the
 * gateway serves a Route to it. For the leader's control loop, on a remote cluster. */
#pragma once

struct cluster;
struct openshift;

struct openshift *openshift_new(struct cluster *cluster);
void openshift_free(struct openshift *openshift);
