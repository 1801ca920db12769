/* Records what one form of a model supposes, where the model leaves it open. See ir/form.h.
 *
 * A *guess* decides something that a rank depends on, such as whether a squeezed dimension is 1. It
 * follows the typical sizes unless the form *flips* it, so each guess can double the forms.
 *
 * An *assumption* only makes code faster, such as that two sizes in a broadcast are equal. A
 * *general* form makes no assumptions, so one such form serves the runs that break any of them. */
#ifndef FRONTEND_LOWERING_GUESSES_H
#define FRONTEND_LOWERING_GUESSES_H

#include "ir/form.h"

struct flip {
    uint32_t guess;
    const char *reason; /* why the usual side is refused, or NULL if the form was asked for */
};

/* Tells one form from the others. Its name is such as "usual" or "general+1b2c3d4e". */
struct form_key {
    bool is_general;
    LIST(struct flip) flips; /* in the order that the lowering meets them */
};

struct guess {
    uint32_t site;       /* a hash of the node's name */
    uint32_t id;         /* a hash of `site` and of how many guesses it made before */
    const char *message; /* of its guard, if it has one */
    bool is_assumption;
    bool is_flipped;
    bool is_rare; /* few runs need the other side */
};

struct guesses {
    struct form_key key;
    int asked_for;           /* how many flips were requested; refusals caused the rest */
    LIST(struct guess) made; /* in the graph as it stands */
    bool has_assumed;        /* at any time */
    int retries_left;
};

const char *form_name(struct arena *arena, const struct form_key *key);
bool parse_form_name(struct arena *arena, const char *name, struct form_key *key);

/* Records a guess, whose `message` the caller then sets. `*flip` is NULL unless it is flipped. */
struct guess *add_guess(struct arena *arena, struct guesses *guesses, const char *site,
                        const struct flip **flip);
/* After a refusal, flips the last guess from position `first` on that may still be flipped, so that
 * the caller can lower that part again. Returns false if there is none. Either way, it drops those
 * guesses. */
bool retry_guesses(struct arena *arena, struct guesses *guesses, int first, const char *reason);
/* Whether the guess that sets this form apart was made from position `first` on. */
bool defines_form(const struct guesses *guesses, int first);
/* The form for runs that fail the guess at `position`. False if an earlier form names it. */
bool other_form(struct arena *arena, const struct guesses *guesses, int position,
                struct form_key *other);

#endif
