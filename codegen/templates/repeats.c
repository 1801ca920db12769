#include "codegen/templates/repeats.h"

#include "ir/expr_map.h"

/* Says what a problem computes. Its tensors and faults are numbered as they appear, so two
 * problems have the same words if they differ only in those. */
struct outline {
    struct arena *arena;
    LIST(int64_t) words;
    LIST(const struct value *) tensors;
    LIST(int) faults;
    expr first_check;
    struct expr_map numbers; /* of the parts that load or check, from 1 */
};

/* The first problem that had some outline. */
struct precedent {
    struct step_list steps;             /* none if they cannot be repeated */
    LIST(const struct value *) tensors; /* the outline's, then those that only the steps know */
    LIST(int) faults;
};

static void add_word(struct outline *o, int64_t word)
{
    list_push(o->arena, &o->words, word);
}

static int position_of_fault(const int *faults, int count, int fault)
{
    int position = 0;
    while (position < count && faults[position] != fault)
        position++;
    return position;
}

static int position_of_tensor(const struct value *const *tensors, int count,
                              const struct value *tensor)
{
    int position = 0;
    while (position < count && tensors[position] != tensor)
        position++;
    return position;
}

static void add_fault(struct outline *o, int fault)
{
    const int position = position_of_fault(o->faults.items, o->faults.count, fault);
    add_word(o, fault ? position : -1);
    if (fault && position == o->faults.count)
        list_push(o->arena, &o->faults, fault);
}

static void add_tensor(struct outline *o, const struct value *tensor)
{
    const int position = position_of_tensor(o->tensors.items, o->tensors.count, tensor);
    add_word(o, position);
    if (position < o->tensors.count)
        return;
    list_push(o->arena, &o->tensors, tensor);
    add_word(o, tensor->type);
    add_word(o, tensor->data != NULL);
    add_word(o, tensor->is_assembled);
    add_fault(o, tensor->overflow);
    add_word(o, tensor->shape.rank);
    for (int d = 0; d < tensor->shape.rank; d++)
        add_word(o, tensor->shape.dims[d]->id);
}

/* A kernel has the distances between its checks' faults as literals. */
static void add_check(struct outline *o, expr check)
{
    o->first_check = o->first_check ? o->first_check : check;
    add_fault(o, check->number + 1);
    add_word(o, check->number - o->first_check->number);
}

/* What neither loads nor checks is the very same expression in equal layers. */
static void add_expr(struct outline *o, expr e)
{
    if (!e || !(e->has & (HAS_LOAD | HAS_CHECK))) {
        add_word(o, e ? e->id + 1 : 0);
        return;
    }
    const int known = expr_map_get(&o->numbers, e);
    add_word(o, -1 - known);
    if (known)
        return;
    expr_map_put(&o->numbers, e, (int)o->numbers.count + 1);
    add_word(o, e->op);
    add_word(o, e->type);
    add_word(o, e->count);
    if (e->op == OP_CHECKED)
        add_check(o, e);
    if (e->source)
        add_tensor(o, e->source);
    for (int i = 0; i < e->count; i++)
        add_expr(o, e->args[i]);
}

static void add_exprs(struct outline *o, const expr *each, int count)
{
    add_word(o, count);
    for (int i = 0; i < count; i++)
        add_expr(o, each[i]);
}

static void add_node(struct outline *o, const struct node *node)
{
    add_word(o, node->kind);
    add_word(o, node->precision);
    add_fault(o, node->overflow);
    add_expr(o, node->runs);
    add_exprs(o, node->axes, node->axis_count);
    add_word(o, (int64_t)node->inner);
    add_word(o, node->accumulators.count);
    for (int i = 0; i < node->accumulators.count; i++) {
        add_word(o, node->accumulators.items[i].op);
        add_expr(o, node->accumulators.items[i].term);
        add_expr(o, node->accumulators.items[i].factor);
    }
    add_word(o, node->stores.count);
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        add_tensor(o, store->target);
        add_exprs(o, store->position.at, store->target->shape.rank);
        add_expr(o, store->element);
    }
}

/* Its operands may be packed copies, of which the node knows nothing. */
static void add_contraction(struct outline *o, const struct contraction *c)
{
    add_word(o, c != NULL);
    if (!c)
        return;
    add_exprs(o, c->extents, FLAT_AXES);
    add_exprs(o, (expr[]){c->a.element, c->a.readable, c->a.padded_depth}, 3);
    add_exprs(o, (expr[]){c->b.element, c->b.readable, c->b.padded_depth}, 3);
}

static void add_attention(struct outline *o, const struct attention *a)
{
    add_word(o, a != NULL);
    if (!a)
        return;
    add_node(o, a->products);
    add_node(o, a->softmax);
    add_exprs(o, (expr[]){a->query, a->key, a->value, a->score, a->scale}, 5);
}

static void add_problem(struct outline *o, const struct problem *p, const struct schedule *s)
{
    int64_t schedule[sizeof *s / sizeof(int64_t) + 1] = {0};
    memcpy(schedule, s, sizeof *s);
    add_word(o, (intptr_t)p->kind->write);
    add_word(o, (intptr_t)p->gen.target);
    for (int i = 0; i < COUNT_OF(schedule); i++)
        add_word(o, schedule[i]);
    add_exprs(o, (expr[]){p->sizes, p->walk.first, p->walk.step}, 3);
    add_node(o, p->node);
    add_attention(o, p->attention);
    add_contraction(o, p->contraction);
    add_contraction(o, p->fallback ? p->fallback->contraction : NULL);
}

/* False for a tensor or a fault that a repetition would have no counterpart of. Tensors from
 * `first_new` on were made while writing. */
static bool account_for(struct arena *arena, struct precedent *first, const struct parameter *p,
                        int first_new)
{
    const int faults = first->faults.count;
    const int tensors = first->tensors.count;
    if (p->is_fault)
        return position_of_fault(first->faults.items, faults, (int)p->number->min) < faults;
    if (!p->value || position_of_tensor(first->tensors.items, tensors, p->value) < tensors)
        return true;
    list_push(arena, &first->tensors, p->value);
    return p->value->id >= first_new && !p->value->data && !p->value->overflow;
}

static void record(struct arena *arena, const struct outline *o, struct step_list steps,
                   int first_new, struct precedent *first)
{
    for (int i = 0; i < o->faults.count; i++)
        list_push(arena, &first->faults, o->faults.items[i]);
    for (int i = 0; i < o->tensors.count; i++) {
        if (o->tensors.items[i]->gave_literals)
            return;
        list_push(arena, &first->tensors, o->tensors.items[i]);
    }
    for (int i = 0; i < steps.count; i++) {
        const struct launch *launch = steps.items[i].launch;
        for (int j = 0; j < launch->parameters.count; j++)
            if (!account_for(arena, first, &launch->parameters.items[j], first_new))
                return;
    }
    first->steps = steps;
}

static const struct launch *repeat_launch(struct graph *g, const struct precedent *first,
                                          const struct outline *o, const struct launch *original)
{
    struct launch *launch = arena_copy(g->arena, original, sizeof *launch);
    list_unshare(g->arena, &launch->parameters);
    for (int i = 0; i < launch->parameters.count; i++) {
        struct parameter *p = &launch->parameters.items[i];
        if (p->value) {
            const int at = position_of_tensor(first->tensors.items, first->tensors.count, p->value);
            p->value = o->tensors.items[at];
        } else if (p->is_fault) {
            const int fault = (int)p->number->min;
            const int at = position_of_fault(first->faults.items, first->faults.count, fault);
            p->number = expr_index(g, o->faults.items[at]);
        }
    }
    return launch;
}

static struct step_list repeat(struct graph *g, const struct precedent *first, struct outline *o)
{
    for (int i = o->tensors.count; i < first->tensors.count; i++) {
        const struct value *own = first->tensors.items[i];
        list_push(o->arena, &o->tensors, graph_add_value(g, own->type, &own->shape));
    }
    struct step_list steps = first->steps;
    list_unshare(g->arena, &steps);
    for (int i = 0; i < steps.count; i++)
        steps.items[i].launch = repeat_launch(g, first, o, steps.items[i].launch);
    return steps;
}

void write_or_repeat(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    struct graph *g = p->gen.g;
    if (is_ordered(p->node)) { /* an outline leaves out their conditions, limits and moves */
        p->kind->write(p, s, out);
        return;
    }
    struct arena scratch = {.heap = g->arena->heap};
    struct outline o = {.arena = &scratch, .numbers.arena = &scratch};
    add_problem(&o, p, s);
    bool is_new = false;
    struct precedent *first =
        memo_lookup(g->arena, &g->memo, o.words.items,
                    (size_t)o.words.count * sizeof *o.words.items, sizeof *first, &is_new);
    const int first_new = g->values.count;
    struct step_list steps = {0};
    if (first->steps.count > 0)
        steps = repeat(g, first, &o);
    else
        p->kind->write(p, s, &steps);
    if (is_new)
        record(g->arena, &o, steps, first_new, first);
    for (int i = 0; i < steps.count; i++)
        list_push(g->arena, out, steps.items[i]);
    arena_free(&scratch);
}
