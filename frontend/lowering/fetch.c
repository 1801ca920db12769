/* Reads operands that decide sizes. If one depends on data, the host reads it from the device. */
#include "frontend/lowering/op.h"

#include "ir/address.h"
#include "ir/control.h"

enum {
    /* Schedules have nothing better to go on. Several sizes that are read together multiply. */
    MOST_READ_AT_ONCE = 1024,
    TYPICAL_ALONE = 128,
    TYPICAL_AMONG_OTHERS = 16,

    FLOAT_ONE = 0x3f800000 /* its bits */
};

static expr without_widening(expr x)
{
    const bool widens = x->op == OP_CAST && x->type == TYPE_I64 && x->args[0]->type == TYPE_I32;
    return widens ? x->args[0] : x;
}

/* What a map stores at the position that `load` reads, or NULL. */
static expr stored_element(struct graph *g, expr load)
{
    const struct node *map = load->source->producer;
    if (!is_simple_map(map))
        return NULL;
    const struct store *store = map->stores.items;
    expr point[MAX_AXES] = {0};
    for (int d = 0; d < load->count; d++) {
        const expr at = store->position.at[d];
        if (at->op != OP_VAR && !expr_is_const(at))
            return NULL;
        if (at->op == OP_VAR)
            point[at->number] = load->args[d];
    }
    return expr_substitute(g, store->element, point, map->axis_count);
}

/* Follows an element back through the nodes that only move it. One number then has one symbol,
 * whichever list it arrives in. */
static expr trace(struct graph *g, expr load)
{
    for (;;) {
        const expr stored = load->op == OP_LOAD ? stored_element(g, load) : NULL;
        if (!stored || without_widening(stored)->op != OP_LOAD)
            return load;
        load = without_widening(stored);
    }
}

/* Only indices can be read, so a float travels as its bits. */
static expr encode(struct graph *g, expr x)
{
    if (dtype_is_float(x->type))
        return expr_cast(g, TYPE_INDEX, expr_bitcast(g, TYPE_I32, expr_cast(g, TYPE_F32, x)));
    if (x->type == TYPE_U64)
        x = expr_min(g, x, number_like(g, x, MAX_ELEMENTS));
    if (x->type == TYPE_I64)
        x = clamp(g, x, number_like(g, x, -MAX_ELEMENTS), number_like(g, x, MAX_ELEMENTS));
    return expr_cast(g, TYPE_INDEX, x);
}

static expr decode(struct graph *g, enum dtype type, expr symbol)
{
    if (dtype_is_float(type))
        return expr_cast(g, type, expr_bitcast(g, TYPE_F32, expr_cast(g, TYPE_I32, symbol)));
    return expr_cast(g, type, symbol);
}

static struct size_range range_of(enum dtype type, int count)
{
    const int64_t typical = count == 1 ? TYPICAL_ALONE : TYPICAL_AMONG_OTHERS;
    if (dtype_is_float(type))
        return (struct size_range){INT32_MIN, FLOAT_ONE, INT32_MAX};
    if (type == TYPE_BOOL)
        return (struct size_range){0, 1, 1};
    if (dtype_size(type) == sizeof(int64_t))
        return (struct size_range){-MAX_ELEMENTS, typical, MAX_ELEMENTS};
    const int64_t highest = dtype_highest(type).i;
    return (struct size_range){dtype_lowest(type).i, typical < highest ? typical : highest,
                               highest};
}

static expr find_symbol(const struct lowering *lowering, expr element)
{
    /* The end of a region has shortened the list, so the position may be stale. */
    const int i = expr_map_get(&lowering->fetched_at, element) - 1;
    if (i < 0 || i >= lowering->fetched.count || lowering->fetched.items[i].element != element)
        return NULL;
    return lowering->fetched.items[i].symbol;
}

static void read_elements(struct op *op, const struct value *x, struct expr_list elements)
{
    struct graph *g = op->g;
    expr *symbols = arena_array(g->arena, (size_t)elements.count, sizeof *symbols);
    for (int n = 0; n < elements.count; n++)
        symbols[n] = encode(g, elements.items[n]);
    graph_read(g, x->name ? x->name : g->origin, symbols, elements.count,
               range_of(x->type, elements.count));
    struct lowering *lowering = op->lowering;
    for (int n = 0; n < elements.count; n++) {
        list_push(g->arena, &lowering->fetched, ((struct fetched){elements.items[n], symbols[n]}));
        expr_map_put(&lowering->fetched_at, elements.items[n], lowering->fetched.count);
    }
}

struct expr_list fetch_elements(struct op *op, struct value *x, int count)
{
    struct graph *g = op->g;
    struct expr_list list = {0};
    struct expr_list unread = {0};
    for (int n = 0; n < count; n++) {
        expr element = value_element(g, x, n);
        if (!element)
            element = trace(g, load_flat(g, x, expr_index(g, n)));
        list_push(g->arena, &list, refresh(g, element));
        element = list.items[n];
        if (!expr_is_uniform(element) && !find_symbol(op->lowering, element) &&
            !is_listed(unread, element))
            list_push(g->arena, &unread, element);
        if (unread.count > MOST_READ_AT_ONCE)
            op_refuse(op, "it takes over %d sizes from data; check the shapes of its inputs",
                      MOST_READ_AT_ONCE);
    }
    if (unread.count > 0 && x->type == TYPE_F64)
        op_refuse_unknown(op, x, "a size in double precision");
    if (unread.count > 0)
        read_elements(op, x, unread);
    for (int n = 0; n < count; n++) {
        const expr element = list.items[n];
        list.items[n] = expr_is_uniform(element)
                            ? expr_cast(g, x->type, element)
                            : decode(g, x->type, refresh(g, find_symbol(op->lowering, element)));
    }
    /* Sizes such as a Reshape's target are about to meet those of the first input. */
    const struct value *first = op_has_input(op, 0) ? op->inputs[0] : NULL;
    if (first && !x->data && !shape_is_static(&first->shape)) {
        op_trust_names(op, first->shape.dims, first->shape.rank, list.items, count);
        for (int n = 0; n < count; n++)
            list.items[n] = refresh(g, list.items[n]);
    }
    return list;
}

expr fetch_condition(struct op *op, struct value *x)
{
    if (x->type != TYPE_BOOL)
        op_refuse(op, "the condition must have type bool, not %s", dtype_name(x->type));
    op_require_single(op, &x->shape, "the condition");
    return fetch_elements(op, x, 1).items[0];
}
