/* Prepares and writes a contraction of few rows, alone or as one variant among others. */
#include "codegen/templates/dispatch.h"

#include "codegen/templates/blocked/operands.h"
#include "codegen/templates/matvec/matvec.h"

static void add_matvec(const struct generator *gen, const struct contraction *c,
                       struct launches *list, expr applies)
{
    const struct weight_layout layout = find_weight_layout(gen->g, gen->target, c);
    const bool obeys =
        is_forced(gen, TEMPLATE_MATVEC) && matvec_fits(gen->target, &layout, gen->forced);
    const struct schedule s =
        obeys ? *gen->forced : choose_matvec_schedule(gen->g, gen->target, c, &layout);
    list->last = (struct joinable){.launch = write_matvec(gen, c, &layout, &s),
                                   .applies = applies,
                                   .matvec = arena_copy(gen->g->arena, c, sizeof *c)};
    add_launch(gen, list, list->last.launch, applies);
}

/* A tuned schedule of another template says nothing about sizes far from the typical. */
static expr find_sizes(const struct generator *gen, const struct node *node, struct contraction *c)
{
    expr applies = view_as_matvec(gen->g, node, gen->target, c);
    const bool is_overruled = gen->forced && gen->forced->kind != TEMPLATE_MATVEC &&
                              (!gen->is_tuned || typical_size(gen->g, applies));
    return is_overruled ? expr_bool(gen->g, false) : applies;
}

bool write_lone_matvec(const struct generator *gen, const struct node *node, struct launches *list)
{
    struct contraction c;
    expr applies = find_sizes(gen, node, &c);
    if (!expr_is(applies, 1))
        return false;
    prepare_matvec(gen->g, gen->target, &c);
    add_matvec(gen, &c, list, applies);
    return true;
}

void add_matvec_variant(const struct generator *gen, const struct node *node,
                        const struct contraction *prepared, struct launches *list)
{
    struct graph *g = gen->g;
    struct contraction c;
    expr applies = find_sizes(gen, node, &c);
    if (expr_is(applies, 0))
        return;
    restrict_launches(g, list->steps, list->count, expr_not(g, applies));
    /* Weights that were packed at load exist in no other form. Those of each run, it can skip. */
    if ((c.b.packs_at_load || has_quantised_weights(g, &c)) && c.b.element != prepared->b.element)
        c = *prepared;
    else
        list->needs_helpers = expr_not(g, applies);
    add_matvec(gen, &c, list, applies);
}
