/* layers.h: the unpacked layers. One is at layers/HEX/fs once it is whole and on disk. */
#pragma once

#include "node/keeper/keep.h"

bool kept_layers_unpack(struct keep *keep, struct keep_order *order, struct err *err);
bool kept_layers_prune(struct keep *keep, struct keep_order *order, struct err *err);

/* Abandons what is being unpacked. */
void kept_layers_stop(struct keep *keep);
