#include "passes/integers/requantise.h"

#include "ir/address.h"
#include "passes/integers/linear.h"

#include <math.h>

enum {
    BYTE_VALUES = 256
};

struct requantiser {
    struct survey *s;
    struct graph *g;
    struct node *node;
    bool is_byte_function; /* of the result */
};

/* QuantizeLinear is byte(round(real) + zero), where the cast saturates. */
static bool as_quantiser(struct survey *s, expr e, struct rounding *r)
{
    struct graph *g = s->g;
    if (e->op != OP_CAST || !dtype_is_byte(e->type) || e->args[0]->type != TYPE_F32)
        return false;
    expr sum = e->args[0];
    expr rounded = sum->op == OP_ADD ? sum->args[0] : sum;
    expr zero = sum->op == OP_ADD ? expand(s, sum->args[1]) : expr_number(g, TYPE_F32, 0);
    zero = as_zero_point(g, zero, e->type);
    if (rounded->op != OP_ROUND || !zero)
        return false;
    *r = rounding_to(e->type, rounded->args[0], zero);
    return true;
}

/* Whether the map reads it where it writes, so that the two will be fused. */
static bool is_read_in_step(const struct requantiser *q, expr load)
{
    return load_address(q->g, load) == store_address(q->g, q->node->stores.items) &&
           is_simple_map(load->source->producer);
}

/* The load of a byte that `e` is a function of, or NULL if it depends on anything else. */
static expr only_byte(struct graph *g, expr e)
{
    const struct expr_list parts = expr_parts(g, g->arena, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        expr load = parts.items[i];
        if (load->op != OP_LOAD || !dtype_is_byte(load->type) || is_fixed(g, load))
            continue;
        expr rest = expr_replace(g, e, load, expr_number(g, load->type, 0));
        expr outline = expr_replace(g, e, load, expr_acc(g, 0, load->type));
        const bool is_alone = !outline->vars && !(outline->has & (HAS_SYMBOL | HAS_CHECK));
        return is_alone && expr_is_const(rest) ? load : NULL;
    }
    return NULL;
}

/* A function of a byte at all its values, from the lowest up. */
static expr tabulate(struct graph *g, expr e, expr byte)
{
    struct node frame = {0};
    expr place = node_add_outer(g, &frame, expr_index(g, BYTE_VALUES));
    expr value = expr_cast(g, byte->type, expr_offset(g, place, dtype_lowest(byte->type).i));
    return evaluate(g, &frame, expr_replace(g, e, byte, value));
}

static bool agree(struct graph *g, expr a, expr b, expr byte)
{
    return expr_is(tabulate(g, expr_equal(g, a, b), byte), 1);
}

static expr in_sign(struct graph *g, expr byte, enum dtype type)
{
    return byte->type == type ? byte : flip_sign(g, byte);
}

/* If the function only limits its byte, as a Relu does, the rounding that made the byte can. */
static expr as_limits(struct requantiser *q, expr function, expr byte)
{
    struct graph *g = q->g;
    expr low = expr_replace(g, function, byte, expr_const(g, byte->type, dtype_lowest(byte->type)));
    expr high =
        expr_replace(g, function, byte, expr_const(g, byte->type, dtype_highest(byte->type)));
    expr limited = expr_min(g, expr_max(g, in_sign(g, byte, function->type), low), high);
    if (!agree(g, function, limited, byte))
        return NULL;
    expr made = byte->type == function->type && is_read_in_step(q, byte)
                    ? map_element(g, byte->source->producer, byte->args)
                    : NULL;
    struct rounding r;
    if (!made || !as_rounding(g, made, &r))
        return limited;
    limit_rounding(&r, low->constant.i, high->constant.i);
    node_inherit_origins(g, q->node, byte->source->producer);
    q->is_byte_function = false;
    return rounded_byte(g, &r);
}

/* It has only 256 cases, so each cheaper form is checked against all of them. */
static expr cheapest_function(struct requantiser *q, struct rounding r, expr byte)
{
    struct graph *g = q->g;
    expr function = rounded_byte(g, &r);
    q->is_byte_function = true;
    expr limited = as_limits(q, function, byte);
    if (limited)
        return limited;
    if (fold_linear(q->s, q->node, &r) && agree(g, function, rounded_byte(g, &r), byte))
        return rounded_byte(g, &r);
    expr table = tabulate(g, function, byte);
    if (table->op != OP_LOAD)
        return function;
    expr place = expr_offset(g, expr_cast(g, TYPE_INDEX, byte), -dtype_lowest(byte->type).i);
    return expr_load(g, table->source, &place);
}

static expr compose_function(struct graph *g, expr e, const expr *args, void *context)
{
    struct requantiser *q = context;
    const bool composes =
        e->op == OP_LOAD && origin_of(q->s, e->source)->is_byte_function && is_read_in_step(q, e);
    return composes ? map_element(g, e->source->producer, args) : NULL;
}

/* A chain of such functions, as in a GELU whose every step is quantised, becomes one. */
static expr as_function_of_byte(struct requantiser *q, struct rounding r)
{
    struct graph *g = q->g;
    expr function = rounded_byte(g, &r);
    expr byte = only_byte(g, function);
    if (byte && agree(g, function, in_sign(g, byte, r.type), byte))
        return in_sign(g, byte, r.type);
    struct rounding composed = r;
    composed.real = expr_rewrite(g, r.real, compose_function, q);
    expr first = only_byte(g, rounded_byte(g, &composed));
    if (first)
        return cheapest_function(q, composed, first);
    return byte ? cheapest_function(q, r, byte) : NULL;
}

/* A map of its own for a piece of a Concat lets the piece's producer compute it. */
static expr store_piece(const struct requantiser *q, expr piece)
{
    struct graph *g = q->g;
    expr byte = only_byte(g, piece);
    if (!byte || byte == piece)
        return piece;
    struct node *map = node_create_from(g, NODE_MAP, q->node);
    const struct shape *shape = &byte->source->shape;
    const struct position p = node_add_outers(g, map, shape);
    expr element = expr_replace(g, piece, byte, expr_load(g, byte->source, p.at));
    return expr_load(g, node_store(g, map, shape, p.at, element), byte->args);
}

static expr from_integers(struct requantiser *q, struct rounding r);

/* A Concat or a Pad chooses by position, and each of its pieces is requantised by itself. */
static expr piece_by_piece(struct requantiser *q, struct rounding r)
{
    struct graph *g = q->g;
    const bool is_scaled =
        (r.real->op == OP_DIV || r.real->op == OP_MUL) && expr_is_const(r.real->args[1]);
    expr choice = is_scaled ? r.real->args[0] : r.real;
    if (choice->op != OP_SELECT || (choice->args[0]->has & HAS_LOAD) || !expr_is_const(r.zero))
        return NULL;
    expr pieces[2];
    for (int i = 0; i < 2; i++) {
        struct rounding side = r;
        side.real = expr_replace(g, r.real, choice, choice->args[1 + i]);
        expr piece = from_integers(q, side);
        pieces[i] = piece ? store_piece(q, piece) : rounded_byte(g, &side);
    }
    q->is_byte_function = false;
    return expr_select(g, choice->args[0], pieces[0], pieces[1]);
}

/* `r.real` is expanded. Returns NULL if that gains nothing. */
static expr from_integers(struct requantiser *q, struct rounding r)
{
    expr byte = piece_by_piece(q, r);
    if (!byte)
        byte = as_function_of_byte(q, r);
    if (!byte && fold_linear(q->s, q->node, &r))
        byte = rounded_byte(q->g, &r);
    return byte;
}

/* The last bit of a normalisation or a softmax depends on the order of a sum, so dividing its
 * result exactly would gain nothing. */
static expr from_floats(struct graph *g, struct rounding r)
{
    expr x = r.real->op == OP_DIV && expr_is_const(r.real->args[1]) ? r.real->args[0] : NULL;
    const struct node *producer = x && x->op == OP_LOAD ? x->source->producer : NULL;
    if (producer && producer->kind == NODE_REDUCE && node_stores_inner(producer)) {
        expr inverse = expr_binary(g, OP_DIV, expr_number(g, TYPE_F32, 1), r.real->args[1]);
        if (isnormal((float)inverse->constant.f))
            r.real = expr_mul(g, x, inverse);
    }
    return rounded_byte(g, &r);
}

/* The maps that the node no longer reads have become a part of it. */
static void inherit_origins(struct survey *s, struct node *heir, const struct node *node)
{
    const struct value_list sources = node_sources(s->g, node);
    for (int i = 0; i < sources.count; i++) {
        const struct value *source = sources.items[i];
        const struct origin origin = *origin_of(s, source);
        if (origin.size && !origin.is_dequantised && source->type == TYPE_F32) {
            inherit_origins(s, heir, source->producer);
            node_inherit_origins(s->g, heir, source->producer);
        }
    }
}

/* With a zero point of 0, padding is the byte 0, and readers subtract nothing. */
static bool cancel_zero_point(struct graph *g, struct rounding *r)
{
    const struct centred c = {.byte = expr_number(g, r->type, 0), .zero = r->zero};
    if (!flipping_cancels_zero(&c))
        return false;
    const struct centred flipped = with_flipped_sign(g, c);
    *r = rounding_to(flipped.byte->type, r->real, flipped.zero);
    return true;
}

void requantise(struct survey *s, struct node *node, bool is_pinned)
{
    struct graph *g = s->g;
    struct store *store = node->stores.items;
    struct rounding r;
    if (!is_simple_map(node) || !as_quantiser(s, store->element, &r))
        return;
    const bool flips = !is_pinned && cancel_zero_point(g, &r);
    struct requantiser q = {s, g, node, false};
    struct rounding expanded = r;
    expanded.real = expand(s, r.real);
    expr byte = from_integers(&q, expanded);
    if (byte)
        inherit_origins(s, node, node);
    else
        byte = from_floats(g, r);
    struct value *stored = store->target;
    if (flips) {
        struct node *map = node_copy(g, node);
        map->stores.count = 0;
        stored = node_store(g, map, &stored->shape, store->position.at, byte);
        inline_dequantised(s, map);
        note_result(s, map);
        byte = flip_sign(g, expr_load(g, stored, store->position.at));
        node->origins.count = 0;
    }
    store->element = byte;
    origin_of(s, stored)->is_byte_function = q.is_byte_function;
}
