#include "codegen/templates/winograd/winograd.h"

bool write_winograd_kernels(const struct generator *gen, const struct node *node,
                            struct launches *list)
{
    struct convolution c;
    struct schedule s;
    if (is_forced(gen, TEMPLATE_BLOCKED) || is_forced(gen, TEMPLATE_TILED) ||
        !view_as_convolution(gen->g, node, &c))
        return false;
    if (is_forced(gen, TEMPLATE_WINOGRAD) && winograd_fits(gen, &c, gen->forced))
        s = *gen->forced;
    else if (!choose_winograd_schedule(gen, &c, &s))
        return false;
    const struct launch *launch =
        s.tile_m > 0 ? write_whole_winograd(gen, &c, &s)
                     : write_winograd_outputs(gen, &c, &s, store_products(gen->g, &c, side_of(&s)));
    add_launch(gen, list, launch, expr_bool(gen->g, true));
    return true;
}
