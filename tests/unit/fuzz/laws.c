#include "fuzz/laws.h"

#include <stdio.h>
#include <stdlib.h>

#include "http/transcript.h"

const struct fuzz_target fuzz_targets[] = {
    {"h1", transcript_check},
    {"event", laws_of_events},
    {"cesql", laws_of_cesql},
    {"yaml", laws_of_yaml},
    {"protobuf", laws_of_protobuf},
    {"patch", laws_of_patches},
    {"apply", laws_of_apply},
    {"selector", laws_of_selectors},
    {"template", laws_of_templates},
    {"cron", laws_of_cron},
    {"zone", laws_of_zones},
    {"image", laws_of_image_refs},
    {"dns", laws_of_dns},
    {"model", laws_of_model_fields},
    {"keeper", laws_of_keeper_requests},
    {0},
};

void laws_breach(const char *law, const char *file, int line)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, law);
    abort();
}
