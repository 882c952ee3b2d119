/* images.h: /knap/v1/images, which `knap image` calls.
 *
 *   GET                lists the images
 *   POST [?name=REF]   imports the archive that is the body
 *   DELETE ?name=REF   removes an image that no Revision and no pod uses
 *
 * Each answers with an ImageList of the images concerned, whose items are image_store_list's. */
#pragma once

#include "apiserver/request.h"

void images_handle(struct api_request *request);
