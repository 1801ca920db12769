/* A lowering's guesses and assumptions, and the guards that back them. See guesses.h. */
#include "frontend/lowering/op.h"

#include "ir/text.h"

#include <string.h>

enum {
    COMMON_LIST = 6,
    LONGEST_LIST = 2 * MAX_RANK /* pads */
};

static const char *guard_message(struct op *op, const char *what, expr holds)
{
    return arena_printf(op->g->arena, "%s: %s, and this form of the model needs %s", op->context,
                        what, expr_to_text(op->g, holds));
}

static bool guess_side(struct op *op, expr condition, bool usual, bool is_rare, const char *what)
{
    struct graph *g = op->g;
    condition = refresh(g, condition);
    if (expr_is_const(condition))
        return !expr_is(condition, 0);
    const char *site = arena_printf(g->arena, "%s %s", op->context,
                                    op->output_count > 0 ? op->proto->output[0] : "");
    const struct flip *flip = NULL;
    struct guess *guess = add_guess(g->arena, op->lowering->guesses, site, &flip);
    const bool side = usual != guess->is_flipped;
    guess->is_rare = is_rare;
    const expr holds = side ? condition : expr_not(g, condition);
    if (flip && flip->reason) {
        op_require(op, holds, "%s must hold, or else %s", expr_to_text(g, holds), flip->reason);
    } else {
        guess->message = guard_message(op, what, holds);
        graph_require(g, holds, guess->message);
    }
    return side;
}

bool op_guess(struct op *op, expr condition, const char *what)
{
    return guess_side(op, condition, typical_size(op->g, condition) != 0, false, what);
}

bool op_guess_true(struct op *op, expr condition, const char *what)
{
    return guess_side(op, condition, true, true, what);
}

void op_guess_length(struct op *op, expr length, int likeliest)
{
    for (int n = -1; n <= LONGEST_LIST; n++) {
        const int tried = n < 0 ? likeliest : n;
        if (n != likeliest && guess_side(op, equals(op->g, length, tried), true, n >= COMMON_LIST,
                                         "a list's length may vary"))
            return;
    }
}

static const char *add_assumption(struct op *op, const char *what, expr holds)
{
    struct guesses *guesses = op->lowering->guesses;
    const struct guess assumption = {.message = guard_message(op, what, holds),
                                     .is_assumption = true};
    list_push(op->g->arena, &guesses->made, assumption);
    guesses->has_assumed = true;
    return assumption.message;
}

bool op_assume(struct op *op, expr holds, const char *what)
{
    holds = refresh(op->g, holds);
    if (expr_is_const(holds) || op->lowering->guesses->key.is_general)
        return expr_is(holds, 1);
    return graph_require(op->g, holds, add_assumption(op, what, holds));
}

bool op_assume_equal(struct op *op, expr a, expr b, const char *what)
{
    struct graph *g = op->g;
    const expr holds = expr_equal(g, refresh(g, a), refresh(g, b));
    if (expr_is_const(holds) || op->lowering->guesses->key.is_general)
        return expr_is(holds, 1);
    return graph_require_equal(g, a, b, add_assumption(op, what, holds));
}

struct expr_list symbols_in(struct graph *g, const expr *sizes, int count)
{
    struct expr_list parts = expr_parts(g, g->arena, sizes, count);
    int kept = 0;
    for (int i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_SYMBOL)
            parts.items[kept++] = parts.items[i];
    parts.count = kept;
    return parts;
}

bool is_listed(struct expr_list list, expr x)
{
    for (int n = 0; n < list.count; n++)
        if (list.items[n] == x)
            return true;
    return false;
}

static bool share_a_name(const struct graph *g, expr a, expr b)
{
    return a->moment == 0 && b->moment == 0 && strcmp(symbol_label(g, a), symbol_label(g, b)) == 0;
}

/* The only one of `theirs` that has the symbol's name and is not among `ours`, or NULL. */
static expr find_namesake(const struct op *op, expr symbol, struct expr_list ours,
                          struct expr_list theirs)
{
    expr namesake = NULL;
    for (int i = 0; i < theirs.count; i++) {
        if (!share_a_name(op->g, symbol, theirs.items[i]) || is_listed(ours, theirs.items[i]))
            continue;
        if (namesake)
            return NULL;
        namesake = theirs.items[i];
    }
    return namesake;
}

static struct expr_list present_symbols(struct graph *g, const expr *sizes, int count)
{
    expr *fresh = arena_array(g->arena, (size_t)count, sizeof *fresh);
    for (int i = 0; i < count; i++)
        fresh[i] = refresh(g, sizes[i]);
    return symbols_in(g, fresh, count);
}

void op_trust_names(struct op *op, const expr *a, int a_count, const expr *b, int b_count)
{
    if (op->lowering->guesses->key.is_general)
        return;
    const struct expr_list ours = present_symbols(op->g, a, a_count);
    const struct expr_list theirs = present_symbols(op->g, b, b_count);
    for (int i = 0; i < ours.count; i++) {
        const expr symbol = ours.items[i];
        const expr namesake =
            is_listed(theirs, symbol) ? NULL : find_namesake(op, symbol, ours, theirs);
        if (namesake && find_namesake(op, namesake, theirs, ours))
            op_assume_equal(op, symbol, namesake, "two inputs' dimensions have one name");
    }
}

struct checkpoint op_checkpoint(const struct op *op)
{
    const struct lowering *lowering = op->lowering;
    return (struct checkpoint){lowering->fetched.count, lowering->counters.count,
                               lowering->guesses->made.count};
}

void op_leave_region(struct op *op, struct checkpoint outside)
{
    op->lowering->fetched.count = outside.fetched;
    op->lowering->counters.count = outside.counters;
}

void op_abandon_region(struct op *op, struct checkpoint outside)
{
    op_leave_region(op, outside);
    op->lowering->guesses->made.count = outside.guesses;
}
