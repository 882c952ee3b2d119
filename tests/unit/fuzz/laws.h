/* laws.h: what must hold for any input to knap's own parsers. libFuzzer and corpus_test.c share it.
 * A breach aborts. */
#pragma once

#include "base/slice.h"

struct fuzz_target {
    const char *name; /* also of its folder in tests/fuzz/corpus */
    void (*laws)(struct slice input);
};

/* Ends with a row without a name. */
extern const struct fuzz_target fuzz_targets[];

#define require(law) ((law) ? (void)0 : laws_breach(#law, __FILE__, __LINE__))
_Noreturn void laws_breach(const char *law, const char *file, int line);

/* Reads `input` as a structured event, a batch, a stored event, and "name:value" lines with a body
 * after an empty one. An event that is accepted must come back the same from every form. */
void laws_of_events(struct slice input);
/* A fault must have a position, and the index must not hide a match. */
void laws_of_cesql(struct slice input);

/* Whatever is read, as YAML or as JSON, is written so that it reads back the same. */
void laws_of_yaml(struct slice input);
/* What is decoded can be stored, and unknown fields change nothing. */
void laws_of_protobuf(struct slice input);
/* Two YAML documents, a target and a patch, in all three formats. The arguments stay as they are,
 * merging twice is merging once, and a JSON patch is the sum of its operations. */
void laws_of_patches(struct slice input);
/* YAML manifests that two managers apply in turn, through admission. What is admitted is admitted
 * again unchanged, and so is a repeated apply. Force never conflicts. */
void laws_of_apply(struct slice input);

/* Terms are joined by "and", and an index may trust selector_required. */
void laws_of_selectors(struct slice input);
/* Text outside actions is copied, and a branch that is not taken prints nothing. */
void laws_of_templates(struct slice input);
/* The next time matches the schedule by the zone's clocks, and no earlier one is skipped. */
void laws_of_cron(struct slice input);
/* An offset holds for as long as it is said to. */
void laws_of_zones(struct slice input);
/* The normal form is a fixed point, and is safe in a URL. */
void laws_of_image_refs(struct slice input);

/* A query, and after "\xff\xff\xff" a resolver's reply. Answers are well formed and fit. */
void laws_of_dns(struct slice input);
/* A content type on one line, then a body. The scanner agrees with jansson on valid JSON. */
void laws_of_model_fields(struct slice input);
/* A byte picks a valid request, and each three more overwrite a byte of it, so the corpus outlives
 * changes to the format. What the keeper accepts is the same after a round trip. */
void laws_of_keeper_requests(struct slice input);
