/* pod_message.h: how the message in a Pod's status ends when its cause may pass with no edit.
 *
 * Kubernetes gives a shortage the same reason as a pod that can never fit, and an outage the same
 * as a missing image. The node knows which it is, and a Revision's conditions depend on it. */
#pragma once

/* Of PodScheduled, or of Ready for a pod that wakes from a nap, with the reason Unschedulable. */
#define POD_MESSAGE_AWAITS_PODS " It waits for other pods to come or go."

/* Of a container that waits with ErrImagePull or ImagePullBackOff. */
#define POD_MESSAGE_PULL_MAY_PASS "; this may pass, and the pull is tried again"
