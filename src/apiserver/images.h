/* images.h: /knap/v1/images, where images are imported, listed and removed. */
#pragma once

#include "apiserver/request.h"

/* Takes a request for that path, with any method. */
void images_handle(struct api_request *request);
