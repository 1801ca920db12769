/* Finds the outputs that `state` feeds back to inputs, and the shapes that those start with. */
#include "passes/passes.h"

#include "base/writer.h"
#include "ir/text.h"

#include <string.h>

enum {
    MOST_NAMES_SHOWN = 6
};

/* If `name` matches `pattern`, returns `other` with each star replaced by what the pattern's
 * matched. Both have as many stars. */
static const char *translate(struct arena *arena, const char *name, const char *pattern,
                             const char *other)
{
    const size_t fixed = strcspn(pattern, "*");
    if (!pattern[fixed])
        return strcmp(name, pattern) == 0 ? other : NULL;
    if (strncmp(name, pattern, fixed) != 0)
        return NULL;
    const size_t before = strcspn(other, "*");
    name += fixed;
    for (size_t taken = 0; taken <= strlen(name); taken++) {
        const char *rest = translate(arena, name + taken, pattern + fixed + 1, other + before + 1);
        if (rest)
            return arena_printf(arena, "%.*s%.*s%s", (int)before, other, (int)taken, name, rest);
    }
    return NULL;
}

static const char *list_names(struct arena *arena, const struct port *ports, int count)
{
    struct writer names = {.arena = arena};
    for (int i = 0; i < count && i < MOST_NAMES_SHOWN; i++)
        writer_printf(&names, "%s'%s'", i > 0 ? ", " : "", ports[i].name);
    writer_printf(&names, "%s", count == 0 ? "none" : count > MOST_NAMES_SHOWN ? ", ..." : "");
    return writer_text(&names);
}

static void move_to_end(struct port *ports, int count, int index)
{
    const struct port port = ports[index];
    memmove(&ports[index], &ports[index + 1], (size_t)(count - 1 - index) * sizeof *ports);
    ports[count - 1] = port;
}

static bool can_feed(const struct port *output, const struct port *input)
{
    if (output->type != input->type || output->shape.rank != input->shape.rank)
        return false;
    for (int d = 0; d < input->shape.rank; d++) {
        expr made = output->shape.dims[d];
        expr taken = input->shape.dims[d];
        if (made->min > taken->max || made->max < taken->min)
            return false;
    }
    return true;
}

static bool add_state(struct graph *g, int output, const char *name, struct error *err)
{
    const struct port *from = &g->outputs.items[output];
    int input = 0;
    while (input < g->inputs.count && strcmp(g->inputs.items[input].name, name) != 0)
        input++;
    if (input == g->inputs.count)
        return error_set(err, "there is no input '%s' for output '%s' to feed; the inputs are %s",
                         name, from->name, list_names(g->arena, g->inputs.items, g->inputs.count));
    if (input >= g->inputs.count - g->states.count)
        return error_set(err, "input '%s' is fed by another output already", name);
    const struct port *to = &g->inputs.items[input];
    if (!can_feed(from, to))
        return error_set(err,
                         "output '%s' is %s%s and input '%s' is %s%s; pair others, or leave the "
                         "dimension that grows open",
                         from->name, dtype_name(from->type), shape_to_text(g, &from->shape), name,
                         dtype_name(to->type), shape_to_text(g, &to->shape));
    move_to_end(g->inputs.items, g->inputs.count, input);
    move_to_end(g->outputs.items, g->outputs.count, output);
    list_push(g->arena, &g->states, (struct state){0});
    return true;
}

static bool apply_rule(struct graph *g, const struct state_rule *rule, struct error *err)
{
    const int before = g->states.count;
    for (int i = 0; i < g->outputs.count - g->states.count;) {
        const char *input =
            translate(g->arena, g->outputs.items[i].name, rule->output, rule->input);
        if (!input)
            i++;
        else if (!add_state(g, i, input, err))
            return false;
    }
    if (g->states.count > before)
        return true;
    return error_set(err, "no output matches '%s'; the outputs are %s", rule->output,
                     list_names(g->arena, g->outputs.items, g->outputs.count - before));
}

typedef bool (*dim_test)(struct graph *g, expr given, expr dim);

static bool is_same_size(struct graph *g, expr given, expr dim)
{
    return expr_rewrite(g, given, NULL, NULL) == expr_rewrite(g, dim, NULL, NULL);
}

/* Within a branch, a requirement leaves the two as they are outside it. */
static bool is_same_in_a_region(struct graph *g, expr given, expr dim)
{
    const expr equal =
        expr_equal(g, expr_rewrite(g, given, NULL, NULL), expr_rewrite(g, dim, NULL, NULL));
    for (int n = 0; n < g->nodes.count; n++)
        for (int i = 0; i < g->nodes.items[n]->requirements.count; i++)
            if (g->nodes.items[n]->requirements.items[i].holds == equal)
                return true;
    return false;
}

static bool has_same_label(struct graph *g, expr given, expr dim)
{
    return given->op == OP_SYMBOL && strcmp(symbol_label(g, given), symbol_label(g, dim)) == 0;
}

/* A dimension of an input that is no state, or NULL. */
static expr find_given_dim(struct graph *g, expr dim, dim_test matches)
{
    for (int i = 0; i < g->inputs.count - g->states.count; i++) {
        const struct shape *declared = &g->inputs.items[i].shape;
        for (int d = 0; d < declared->rank; d++)
            if (matches(g, declared->dims[d], dim))
                return declared->dims[d];
    }
    return NULL;
}

static bool follows_from_given_dims(struct graph *g, expr size)
{
    const struct expr_list parts = expr_parts(g, g->arena, &size, 1);
    for (int i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_SYMBOL &&
            find_given_dim(g, parts.items[i], is_same_size) != parts.items[i])
            return false;
    return true;
}

/* The size that an open dimension of a state starts with, or NULL if nothing tells. `after` is its
 * size after a run. One that runs add to starts at 0, even where it follows from the other inputs:
 * a mask that is too long must not make a past of zeros. */
static expr choose_start_size(struct graph *g, expr dim, expr after, bool *grows)
{
    const expr before = expr_rewrite(g, dim, NULL, NULL);
    if (expr_is_const(before))
        return before;
    const bool is_added_to = before != after && after->moment == 0 &&
                             (before != dim || !follows_from_given_dims(g, after)) &&
                             expr_proves_less_equal(g, before, after);
    static const dim_test tests[] = {is_same_size, is_same_in_a_region, has_same_label};
    for (int i = 0; !is_added_to && i < COUNT_OF(tests); i++)
        if (find_given_dim(g, dim, tests[i]))
            return find_given_dim(g, dim, tests[i]);
    if (!is_added_to && follows_from_given_dims(g, after))
        return after;
    *grows |= before != after;
    return before != after ? expr_index(g, 0) : NULL;
}

static void choose_start(struct graph *g, int index)
{
    struct state *state = &g->states.items[index];
    state->start = state_input(g, index)->shape;
    for (int d = 0; d < state->start.rank; d++) {
        expr *start = &state->start.dims[d];
        *start = choose_start_size(g, *start, state_output(g, index)->shape.dims[d], &state->grows);
        state->must_be_set |= !*start;
    }
}

bool pair_states(struct graph *g, const struct pass_options *options, struct error *err)
{
    for (int i = 0; i < options->state_rules.count; i++) {
        const struct state_rule *rule = &options->state_rules.items[i];
        if (!apply_rule(g, rule, err))
            return error_blame(err, "state",
                               arena_printf(g->arena, "%s=%s", rule->output, rule->input));
    }
    for (int i = 0; i < g->states.count; i++)
        choose_start(g, i);
    return true;
}
