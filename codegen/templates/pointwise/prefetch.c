/* A work-item with several results jumps about in memory, which a CPU does not foresee. But the
 * work-items together pass through each tensor in order, so each can fetch a piece for later ones.
 */
#include "codegen/templates/pointwise/pointwise.h"

#include "base/integers.h"
#include "ir/address.h"

enum {
    LINE_BYTES = 64,
    MOST_PREFETCHES = 40,
    LEAD = 4096 /* elements */
};

/* Asks for this work-item's share of the tensor, `lead` elements ahead of it. */
static void prefetch_share(struct kernel *k, const struct problem *p, const struct value *tensor,
                           expr item, expr items, int64_t lead)
{
    struct graph *g = p->gen.g;
    const int64_t size = typical_size(g, shape_size(g, &tensor->shape));
    const int64_t share = divide_up(size, larger(typical_size(g, items), 1));
    const int64_t line = LINE_BYTES / (int64_t)dtype_size(tensor->type);
    if (size * (int64_t)dtype_size(tensor->type) <= p->gen.target->cache_bytes / 2 ||
        share > MOST_PREFETCHES * line)
        return;
    for (int64_t at = 0; at < share; at += line)
        emit_prefetch(k, tensor, expr_offset(g, expr_scale(g, item, share), lead + at));
}

void prefetch_tensors(struct kernel *k, const struct problem *p, expr item, expr items)
{
    struct graph *g = p->gen.g;
    const struct node *node = p->node;
    expr term = node->accumulators.items[0].term;
    expr load = expr_as_load(term->op == OP_SELECT ? term->args[1] : term);
    expr point[MAX_AXES];
    for (int i = 0; i < node->axis_count; i++)
        point[i] =
            node->inner & var_bit(i) ? expr_offset(g, node->axes[i]->extent, -1) : expr_index(g, 0);
    if (load && !(load_address(g, load)->has & HAS_LOAD))
        prefetch_share(k, p, load->source, item, items,
                       typical_size(g, expr_at(g, load_address(g, load), point, NULL)) + LEAD);
    kernel_updates(k, node->stores.items[0].target);
    prefetch_share(k, p, node->stores.items[0].target, item, items, LEAD);
}
