#include "codegen/bundle/trials.h"

#include "base/parallel.h"
#include "base/writer.h"
#include "codegen/bundle/manifest.h"
#include "codegen/units/unit.h"
#include "ir/text.h"

/* Enough tiles for a large GPU, and about 10 ms of work for a small one. */
enum {
    ROWS = 1024,
    SIDE = 768
};

struct product {
    const char *operands;
    enum dtype operand; /* as the instruction has it */
    const char *a;
    const char *b;
    const char *sum;
    const char *result;      /* a unit's sum of whole numbers may be off in its last bits */
    const char *plain_order; /* that in which the plain target would pack the weights */
};

static const struct product products[] = {
    {"fp16", TYPE_F16, "f16", "f16", "f32", "i32(round(a))", "k, n"},
    {"int8", TYPE_I8, "u8", "i8", "i32", "a", "n, k"},
};

static bool has_products(const struct graph *g, const struct matrix_unit *unit, enum dtype operand)
{
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        if ((suits_matrix_unit(unit, node) || suits_half_dots(unit, node)) &&
            matrix_operand_type(node) == operand)
            return true;
    }
    return false;
}

/* The weights are symmetric, so `at` may read them in either order. */
static struct plan *plan_product(struct arena *arena, const struct product *p, const char *at,
                                 const struct target *target)
{
    struct writer w = {.arena = arena};
    writer_line(&w, "input %%x: %s[%d, %d]; input %%w: %s[%d, %d]", p->a, ROWS, SIDE, p->b, SIDE,
                SIDE);
    writer_line(&w, "contract [m:%d, n:%d] over [k:%d] {", ROWS, SIDE, SIDE);
    writer_line(&w, "a = dot %s(%%x[m, k]), %s(%%w[%s])", p->sum, p->sum, at);
    writer_line(&w, "%%y: i32[%d, %d] at [m, n] = %s }; output \"y\" %%y", ROWS, SIDE, p->result);
    struct graph *g = graph_create(arena);
    struct error err;
    const bool is_read = graph_from_text(g, writer_text(&w), &err);
    ensure(arena, is_read);
    struct plan *plan = make_plan(g, &(struct plan_request){.target = target}, &err);
    ensure(arena, plan);
    return plan;
}

struct order {
    const struct target *target;
    const struct product *product;
    Bundle__Trial **result;
};

static void make_trial(void *orders, size_t index, struct arena *arena)
{
    const struct order *order = (const struct order *)orders + index;
    const struct target *target = order->target;
    const struct product *p = order->product;
    struct plan *plans[] = {plan_product(arena, p, "n, k", target),
                            plan_product(arena, p, p->plain_order, find_target(target->plain))};
    struct manifest manifest;
    struct error err;
    const bool is_built = build_manifest(plans[0]->g, plans, COUNT_OF(plans), &manifest, &err);
    ensure(arena, is_built);
    const struct bytes bundle = pieces_join(arena, lay_out_bundle(arena, &manifest));
    Bundle__Trial trial = BUNDLE__TRIAL__INIT;
    trial.operands = (char *)p->operands;
    trial.operations = (uint64_t)2 * ROWS * SIDE * SIDE;
    trial.bundle = (ProtobufCBinaryData){bundle.size, (uint8_t *)bundle.data};
    *order->result = arena_copy(arena, &trial, sizeof trial);
}

void add_trials(const struct graph *g, const struct plan_list *plans, Bundle__Manifest *form)
{
    LIST(struct order) orders = {0};
    for (int i = 0; i < plans->count; i++) {
        const struct target *target = plans->items[i]->target;
        Bundle__Plan *message = form->plans[i];
        message->trials = arena_array(g->arena, COUNT_OF(products), sizeof(Bundle__Trial *));
        for (int j = 0; target->plain && j < COUNT_OF(products); j++) {
            if (has_products(g, target->matrix_unit, products[j].operand))
                list_push(
                    g->arena, &orders,
                    ((struct order){target, &products[j], &message->trials[message->n_trials++]}));
        }
    }
    run_in_parallel(g->arena, (size_t)orders.count, make_trial, orders.items);
}
