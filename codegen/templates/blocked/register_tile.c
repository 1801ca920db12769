#include "codegen/templates/blocked/blocked.h"

#include "ir/address.h"

struct register_tile register_tile_for(struct kernel *k, const struct schedule *s)
{
    return (struct register_tile){k, s->item_m, s->item_n * groups_in_vector(s) / s->width,
                                  s->width};
}

const char *open_register_loops(const struct register_tile *t, expr *i, expr *j)
{
    *i = kernel_unrolled_loop(t->k, "i", t->rows);
    *j = kernel_unrolled_loop(t->k, "j", t->vectors);
    return kernel_format(t->k, "[%s][%s]", emit_scalar(t->k, *i), emit_scalar(t->k, *j));
}

void declare_registers(const struct register_tile *t)
{
    expr i;
    expr j;
    const int depth = kernel_depth(t->k);
    const char *type = kernel_type(t->k, TYPE_F32, kernel_lane(t->k, t->width));
    kernel_line(t->k, "%s acc[%d][%d];", type, t->rows, t->vectors);
    kernel_line(t->k, "acc%s = 0;", open_register_loops(t, &i, &j));
    kernel_close_to(t->k, depth);
}

void add_product(const struct register_tile *t, int i, int j, const char *scalar,
                 const char *vector)
{
    kernel_line(t->k, "acc[%d][%d] += %s * %s;", i, j, scalar, vector);
}

void prefetch_next_panel(const struct register_tile *t, struct graph *g, expr start, expr depth,
                         expr step, expr pass, int64_t passes)
{
    const int64_t columns = (int64_t)t->vectors * t->width;
    const int64_t share = (columns + passes - 1) / passes;
    expr row = expr_add(g, expr_mul(g, pass, depth), step);
    expr next = expr_add(g, load_address(g, start), expr_scale(g, depth, columns));
    expr address = expr_add(g, next, expr_scale(g, row, share));
    for (int64_t line = 0; line < share; line += LINE_FLOATS)
        emit_prefetch(t->k, start->source, expr_offset(g, address, line));
}
