/* OpenCL lets a quotient of floats be off by 2.5 units in its last place, so floor(41 / 41) may be
 * 0, and a square root by 3. The few for which that matters become exact operations. */
#include "passes/decisions.h"
#include "passes/passes.h"

/* A softmax's quotient is no more exact than its exponential, and templates look for it as it is.
 */
static bool must_be_exact(const struct expr_map *decisive, expr e)
{
    const bool is_rough = e->op == OP_SQRT || (e->op == OP_DIV && e->args[0]->op != OP_EXP);
    return is_rough && e->type == TYPE_F32 && expr_map_get(decisive, e);
}

static expr make_exact(struct graph *g, expr e, const expr *args, void *decisive)
{
    /* The host computes such sizes, and it rounds correctly. */
    if (e->type == TYPE_INDEX && expr_suits_host(e))
        return e;
    if (!must_be_exact(decisive, e))
        return NULL;
    return e->op == OP_SQRT ? expr_unary(g, OP_EXACT_SQRT, args[0])
                            : expr_binary(g, OP_EXACT_DIV, args[0], args[1]);
}

static void divide_exactly_in(struct graph *g, const struct decisions *d, struct node *node)
{
    struct arena scratch = {.heap = g->arena->heap};
    struct expr_map decisive = decisive_parts(g, &scratch, d, node);
    const struct expr_list parts = node_parts_briefly(g, node);
    bool has_work = false;
    for (int i = 0; i < parts.count; i++)
        has_work |= must_be_exact(&decisive, parts.items[i]);
    if (has_work)
        node_rewrite(g, node, make_exact, &decisive);
    arena_free(&scratch);
}

bool divide_exactly(struct graph *g, struct error *err)
{
    (void)err;
    const struct decisions d = find_decisions(g);
    for (int i = 0; i < g->nodes.count; i++) {
        if (!node_is_control(g->nodes.items[i]))
            divide_exactly_in(g, &d, g->nodes.items[i]);
    }
    return true;
}
