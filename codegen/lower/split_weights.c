#include "codegen/lower/passes.h"

#include "base/integers.h"
#include "codegen/lower/axes.h"
#include "ir/address.h"

enum {
    /* Each is a kernel's argument. A device can allocate a quarter of its memory at once. */
    MOST_PIECES = 16,
    ROW_MULTIPLE = 64 /* keeps vectors, tiles and quantised blocks whole */
};

/* A weight as rows: its first `row_rank` dimensions count them, and the others lie within one. */
struct pieces {
    int row_rank;
    int64_t row_bytes;
    int64_t rows;
    int64_t rows_each;
    int count;
    struct value *values[MOST_PIECES];
};

struct splitter {
    struct graph *g;
    struct pieces **pieces; /* by the id of a value that was there at first; NULL if it is whole */
};

/* The rows from `first` up to `end`, as a constant. */
static struct value *view_rows(struct graph *g, const struct value *whole, const struct pieces *p,
                               int64_t first, int64_t end)
{
    struct shape shape = {1, {expr_index(g, end - first)}};
    for (int i = p->row_rank; i < whole->shape.rank; i++)
        shape.dims[shape.rank++] = whole->shape.dims[i];
    const char *data = (const char *)whole->data + first * p->row_bytes;
    struct value *view = graph_add_constant(g, whole->type, &shape, data);
    view->whole = whole;
    return view;
}

static struct pieces *cut_weight(struct graph *g, const struct value *value, int64_t piece_bytes)
{
    if (!value->data)
        return NULL;
    int64_t row_bytes = shape_size(g, &value->shape)->min * (int64_t)dtype_size(value->type);
    const int64_t count = smaller(divide_up(row_bytes, piece_bytes), MOST_PIECES);
    if (count < 2)
        return NULL;
    struct pieces *p = arena_alloc(g->arena, sizeof *p);
    for (p->rows = 1; p->rows < 2 * count && p->row_rank < value->shape.rank; p->row_rank++) {
        p->rows *= value->shape.dims[p->row_rank]->min;
        row_bytes /= value->shape.dims[p->row_rank]->min;
    }
    p->rows_each = divide_up(p->rows, count);
    if (p->rows_each > 8 * (int64_t)ROW_MULTIPLE)
        p->rows_each = divide_up(p->rows_each, ROW_MULTIPLE) * ROW_MULTIPLE;
    p->row_bytes = row_bytes;
    for (int64_t first = 0; first < p->rows; first += p->rows_each)
        p->values[p->count++] =
            view_rows(g, value, p, first, smaller(first + p->rows_each, p->rows));
    return p;
}

static expr row_of(struct graph *g, const struct pieces *p, const struct value *whole,
                   const expr *index)
{
    struct shape rows = whole->shape;
    rows.rank = p->row_rank;
    return shape_flatten(g, &rows, index);
}

/* The simplifier drops the pieces that the row's range cannot reach. */
static expr load_from_pieces(struct graph *g, expr load, const expr *args, void *splitter)
{
    const struct splitter *s = splitter;
    if (load->op != OP_LOAD || !load->source->data || !s->pieces[load->source->id])
        return NULL;
    const struct pieces *p = s->pieces[load->source->id];
    expr row = row_of(g, p, load->source, args);
    expr index[MAX_RANK];
    for (int i = p->row_rank; i < load->count; i++)
        index[1 + i - p->row_rank] = args[i];
    const bool is_short = row->min >= 0 && row->max < p->rows && row->max - row->min < p->rows_each;
    /* Rows that straddle two pieces get one of their own, so that the load stays a plain one. */
    if (is_short && row->min / p->rows_each != row->max / p->rows_each) {
        index[0] = expr_offset(g, row, -row->min);
        return expr_load(g, view_rows(g, load->source, p, row->min, row->max + 1), index);
    }
    expr result = NULL;
    for (int i = p->count - 1; i >= 0; i--) {
        index[0] = expr_offset(g, row, -i * p->rows_each);
        expr element = expr_load(g, p->values[i], index);
        expr is_here = expr_less(g, row, expr_index(g, (i + 1) * p->rows_each));
        result = result ? expr_select(g, is_here, element, result) : element;
    }
    return result;
}

/* An axis of a contraction, and the pieces that it goes through. */
struct cut {
    expr axis;
    const struct pieces *pieces;
    int64_t bytes; /* between its first and last rows */
};

static void widen_cut(struct graph *g, const struct node *node, const struct pieces *p, expr row,
                      struct cut *cut)
{
    for (int n = 0; n < node->axis_count; n++) {
        expr axis = node->axes[n];
        if (!(row->vars & var_bit(n)))
            continue;
        const int64_t rows = row->max - expr_replace(g, row, axis, expr_index(g, 0))->max;
        if (rows * p->row_bytes > cut->bytes)
            *cut = (struct cut){axis, p, rows * p->row_bytes};
    }
}

/* With no axis if the node has no operand in pieces. */
static struct cut find_cut(const struct splitter *s, const struct node *node)
{
    struct graph *g = s->g;
    const expr operands[] = {node->accumulators.items[0].term, node->accumulators.items[0].factor};
    const struct expr_list parts = expr_parts(g, g->arena, operands, COUNT_OF(operands));
    struct cut cut = {0};
    for (int i = 0; i < parts.count; i++) {
        expr load = parts.items[i];
        const struct pieces *p = load->op == OP_LOAD ? s->pieces[load->source->id] : NULL;
        if (p && reads_only_constants(g, load))
            widen_cut(g, node, p, row_of(g, p, load->source, load->args), &cut);
    }
    return cut;
}

/* Appends a node that stores the sums over a range of one axis. Returns a load of them. */
static expr contract_range(struct splitter *s, const struct node *node, expr axis, int64_t first,
                           int64_t end)
{
    struct graph *g = s->g;
    struct node *part = create_helper(g, NODE_CONTRACT, node);
    expr into_part[MAX_AXES];
    struct shape shape = {0};
    struct position stored;
    struct position loaded;
    for (int n = 0; n < node->axis_count; n++) {
        const bool is_inner = node->inner & var_bit(n);
        const int64_t start = n == axis->number ? first : 0;
        expr extent = n == axis->number ? expr_index(g, end - first) : node->axes[n]->extent;
        expr own = node_add_axis(g, part, extent, is_inner);
        into_part[n] = expr_offset(g, own, start);
        if (is_inner)
            continue;
        stored.at[shape.rank] = own;
        loaded.at[shape.rank] = expr_offset(g, node->axes[n], -start);
        shape.dims[shape.rank++] = extent;
    }
    const struct accumulator *sum = &node->accumulators.items[0];
    expr term = expr_substitute(g, sum->term, into_part, node->axis_count);
    expr factor = expr_substitute(g, sum->factor, into_part, node->axis_count);
    part->kind = part->inner ? NODE_CONTRACT : NODE_MAP;
    part->precision = part->inner ? node->precision : PRECISION_FP32;
    part->overflow = node->overflow;
    expr element = part->inner ? node_contract(g, part, term, factor) : expr_mul(g, term, factor);
    struct value *sums = node_store(g, part, &shape, stored.at, element);
    node_rewrite(g, part, load_from_pieces, s);
    return expr_load(g, sums, loaded.at);
}

/* Any ranges give the right sums. These each lie in one piece, if the axis covers all evenly. */
static void split_contraction(struct splitter *s, struct node *node)
{
    struct graph *g = s->g;
    const struct cut cut = find_cut(s, node);
    if (!cut.axis || node->axis_count - __builtin_popcountll(node->inner) > MAX_RANK)
        return;
    const int64_t extent = cut.axis->extent->min;
    const bool is_inner = node->inner & var_bit(cut.axis->number);
    expr sum = NULL;
    int64_t first = 0;
    for (int i = 1; i <= cut.pieces->count; i++) {
        const double rows = (double)smaller(i * cut.pieces->rows_each, cut.pieces->rows);
        const int64_t end = (int64_t)(rows / (double)cut.pieces->rows * (double)extent + 0.25);
        if (end == first)
            continue;
        expr part = contract_range(s, node, cut.axis, first, end);
        if (sum && is_inner)
            part = expr_add(g, sum, part);
        else if (sum)
            part = expr_select(g, expr_less(g, cut.axis, expr_index(g, first)), sum, part);
        sum = part;
        first = end;
    }
    *node = *map_of_stores(g, node, &sum, false);
}

void split_weights(struct graph *g, int64_t piece_bytes)
{
    struct splitter s = {g, arena_array(g->arena, (size_t)g->values.count, sizeof(void *))};
    for (int id = 0, count = g->values.count; id < count; id++)
        s.pieces[id] = cut_weight(g, g->values.items[id], piece_bytes);
    const struct node_list nodes = take_nodes(g);
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        if (node->kind == NODE_CONTRACT)
            split_contraction(&s, node);
        if (!node_is_control(node))
            node_rewrite(g, node, load_from_pieces, &s);
        list_push(g->arena, &g->nodes, node);
    }
}
