#include "codegen/tile/early_load.h"

struct early_load declare_early_load(struct kernel *k, const char *name, expr like, expr lane)
{
    const bool is_packed = expr_holds_halves(like);
    kernel_line(
        k, "%s %s;",
        is_packed ? kernel_packed_type(k, TYPE_F16, lane) : kernel_type(k, like->type, lane), name);
    return (struct early_load){k, name, is_packed ? TYPE_F16 : like->type, lane};
}

void load_early(const struct early_load *p, expr e)
{
    kernel_line(p->k, "%s = %s;", p->name,
                (p->type == TYPE_F16 ? emit_packed : emit_vector)(p->k, e, p->lane));
}

expr take_early_load(const struct early_load *p)
{
    struct kernel *k = p->k;
    if (p->type == TYPE_F16)
        return kernel_register(k, emit_widened(k, p->name, p->lane), TYPE_F32, p->lane);
    const char *copy = kernel_format(k, "%s_now", p->name);
    kernel_line(k, "const %s %s = %s;", kernel_type(k, p->type, p->lane), copy, p->name);
    return kernel_register(k, copy, p->type, p->lane);
}
