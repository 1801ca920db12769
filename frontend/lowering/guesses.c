#include "frontend/lowering/guesses.h"

#include "base/writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static const char *const kinds[] = {"usual", "general"};

const char *form_name(struct arena *arena, const struct form_key *key)
{
    struct writer name = {.arena = arena};
    writer_printf(&name, "%s", kinds[key->is_general]);
    for (int i = 0; i < key->flips.count; i++)
        writer_printf(&name, "+%08" PRIx32, key->flips.items[i].guess);
    return writer_text(&name);
}

bool parse_form_name(struct arena *arena, const char *name, struct form_key *key)
{
    *key = (struct form_key){.is_general = name[0] == kinds[true][0]};
    for (const char *plus = strchr(name, '+'); plus; plus = strchr(plus + 1, '+'))
        list_push(arena, &key->flips, ((struct flip){(uint32_t)strtoul(plus + 1, NULL, 16), NULL}));
    return strcmp(form_name(arena, key), name) == 0;
}

static int find_flip(const struct form_key *key, uint32_t guess)
{
    for (int i = 0; i < key->flips.count; i++)
        if (key->flips.items[i].guess == guess)
            return i;
    return -1;
}

struct guess *add_guess(struct arena *arena, struct guesses *guesses, const char *site,
                        const struct flip **flip)
{
    struct guess guess = {.site = XXH32(site, strlen(site), 0)};
    uint32_t repeats = 0;
    for (int i = 0; i < guesses->made.count; i++)
        repeats += guesses->made.items[i].site == guess.site;
    guess.id = XXH32(site, strlen(site), repeats);
    const int place = find_flip(&guesses->key, guess.id);
    guess.is_flipped = place >= 0;
    *flip = guess.is_flipped ? &guesses->key.flips.items[place] : NULL;
    list_push(arena, &guesses->made, guess);
    return &guesses->made.items[guesses->made.count - 1];
}

/* The guesses up to the last flip that was asked for belong to the form's name. */
static int count_settled(const struct guesses *guesses)
{
    for (int i = guesses->made.count; i > 0 && guesses->asked_for > 0; i--) {
        const struct guess *guess = &guesses->made.items[i - 1];
        if (guess->is_flipped && find_flip(&guesses->key, guess->id) == guesses->asked_for - 1)
            return i;
    }
    return 0;
}

bool defines_form(const struct guesses *guesses, int first)
{
    return count_settled(guesses) > first;
}

static void drop_forced_flip(struct guesses *guesses, uint32_t guess)
{
    const int place = find_flip(&guesses->key, guess);
    if (place < guesses->asked_for)
        return;
    struct flip *flip = &guesses->key.flips.items[place];
    memmove(flip, flip + 1, (size_t)(--guesses->key.flips.count - place) * sizeof *flip);
}

bool retry_guesses(struct arena *arena, struct guesses *guesses, int first, const char *reason)
{
    const int settled = count_settled(guesses);
    const int last = guesses->made.count - 1;
    guesses->made.count = first;
    for (int i = last; i >= first && i >= settled; i--) {
        const struct guess *guess = &guesses->made.items[i];
        if (guess->is_flipped) {
            drop_forced_flip(guesses, guess->id);
        } else if (guess->message && !guess->is_assumption && guesses->retries_left > 0) {
            guesses->retries_left--;
            list_push(arena, &guesses->key.flips,
                      ((struct flip){guess->id, arena_printf(arena, "%s", reason)}));
            return true;
        }
    }
    return false;
}

bool other_form(struct arena *arena, const struct guesses *guesses, int position,
                struct form_key *other)
{
    const struct guess *made = guesses->made.items;
    *other =
        (struct form_key){.is_general = guesses->key.is_general || made[position].is_assumption};
    if (made[position].is_assumption)
        return true;
    if (made[position].is_flipped || position < count_settled(guesses))
        return false;
    for (int i = 0; i < guesses->asked_for; i++)
        list_push(arena, &other->flips, guesses->key.flips.items[i]);
    for (int i = 0; i <= position; i++)
        if ((made[i].is_flipped || i == position) && find_flip(other, made[i].id) < 0)
            list_push(arena, &other->flips, ((struct flip){made[i].id, NULL}));
    return true;
}
