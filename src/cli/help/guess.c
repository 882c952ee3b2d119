#include "cli/help/guess.h"

#include "api/names.h"
#include "base/text.h"

static bool is_swap(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return a[0] && b[0] && a[0] == b[1] && a[1] == b[0] && text_eq(a + 2, b + 2);
}

void guess_offer(struct guess *guess, const char *word)
{
    if (text_empty(word))
        return;
    size_t allowed = strlen(word) > 4 ? 2 : 1;
    size_t distance =
        strlen(word) > 1 && is_swap(guess->typed, word) ? 1 : name_distance(guess->typed, word);
    if (strlen(guess->typed) >= 3 && text_has_prefix(word, guess->typed))
        distance = MIN(distance, allowed);
    if (distance <= allowed && (!guess->best || distance < guess->distance)) {
        guess->best = word;
        guess->distance = distance;
    }
}
