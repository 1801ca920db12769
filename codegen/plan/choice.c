#include "codegen/plan/choice.h"

#include "base/parallel.h"
#include "codegen/units/unit.h"
#include "ir/text.h"

#include <string.h>

enum {
    LEAST_SAVED_LAUNCHES = 16, /* that repay a plan's longer build and its self-check */
    /* It leaves room for packing, which pads a weight and may widen its halves. */
    PIECE_BYTES = SURE_ALLOCATION_BYTES / 16 * 7
};

static bool has_work_for(const struct matrix_unit *unit, const struct graph *g)
{
    for (int i = 0; i < g->nodes.count; i++) {
        if (suits_matrix_unit(unit, g->nodes.items[i]) || suits_half_dots(unit, g->nodes.items[i]))
            return true;
    }
    return false;
}

bool codegen_wants_target(const struct graph *g, const struct codegen_options *options,
                          const struct target *target)
{
    for (int i = 0; i < options->targets.count; i++) {
        if (strcmp(options->targets.items[i], target->name) == 0)
            return true;
    }
    const struct matrix_unit *unit = target->matrix_unit;
    return options->targets.count == 0 && !target->must_be_named &&
           (!unit || has_work_for(unit, g) ||
            (unit->chaining && g->nodes.count > LEAST_SAVED_LAUNCHES));
}

static int count_saved_launches(const struct plan *plan)
{
    int count = 0;
    for (int i = 0; i < plan->run.count; i++) {
        if (plan->run.items[i].member_count > 0)
            count += plan->run.items[i].member_count - 1;
    }
    return count;
}

static bool launches_alike(const struct plan *a, const struct step_list *ours, const struct plan *b,
                           const struct step_list *theirs)
{
    for (int i = 0; i < ours->count && i < theirs->count; i++) {
        const struct step *x = &ours->items[i];
        const struct step *y = &theirs->items[i];
        if (x->launch && (!y->launch || x->launch->group_size != y->launch->group_size ||
                          strcmp(x->launch->definition, y->launch->definition) != 0 ||
                          strcmp(expr_to_text(a->g, x->items), expr_to_text(b->g, y->items)) != 0))
            return false;
    }
    return ours->count == theirs->count;
}

/* With no work for its matrix unit, a plan differs from that of `gpu` only by its chains. */
static bool improves_on(const struct graph *g, const struct plan *plan, const struct plan *generic)
{
    if (plan->target->matrix_unit)
        return has_work_for(plan->target->matrix_unit, g) ||
               count_saved_launches(plan) >= LEAST_SAVED_LAUNCHES;
    return !plan->target->family || !generic ||
           !launches_alike(plan, &plan->run, generic, &generic->run) ||
           !launches_alike(plan, &plan->prepare, generic, &generic->prepare);
}

static int64_t largest_weight_bytes(const struct plan *plan)
{
    int64_t largest = 0;
    for (int i = 0; i < plan->buffers.count; i++) {
        const struct buffer *buffer = &plan->buffers.items[i];
        if ((buffer->kind == WEIGHT_BUFFER || buffer->kind == PACKED_BUFFER) &&
            buffer->bytes->min > largest)
            largest = buffer->bytes->min;
    }
    return largest;
}

/* A plan that is wanted, and then what has come of it. */
struct order {
    struct plan_request request;
    const char *device; /* that it is tuned for, or NULL */
    bool offers_pieces;

    struct plan *plan;
    struct plan *in_pieces;      /* or NULL */
    const struct error *failure; /* or NULL */
};

struct order_list LIST_OF(struct order);

struct batch {
    const struct planning *p;
    struct order *orders;
};

/* Pieces are for the devices that cannot allocate a whole weight. */
static void fill_order(void *context, size_t index, struct arena *arena)
{
    const struct batch *batch = context;
    struct order *order = &batch->orders[index];
    struct plan_request request = order->request;
    struct error err;
    request.observer = batch->p->observer;
    request.arena = arena;
    request.has_substitutes = !request.target->matrix_unit; /* that gives way to a plain plan */
    struct plan *last = order->plan = make_plan(batch->p->g, &request, &err);
    const int64_t bytes = last ? largest_weight_bytes(last) : 0;
    if (order->offers_pieces && bytes > SURE_ALLOCATION_BYTES) {
        request.piece_bytes = PIECE_BYTES;
        last = make_plan(batch->p->g, &request, &err);
        order->in_pieces = last && largest_weight_bytes(last) < bytes ? last : NULL;
    }
    if (last)
        order->plan->device = order->device;
    else
        order->failure = arena_copy(arena, &err, sizeof err);
}

/* Plans are independent of one another, but an observer must see them one at a time. */
static bool fill_orders(struct planning *p, struct order *orders, int count)
{
    struct batch batch = {p, orders};
    if (!p->observer)
        run_in_parallel(p->g->arena, (size_t)count, fill_order, &batch);
    for (int i = 0; i < count; i++) {
        if (p->observer)
            fill_order(&batch, (size_t)i, p->g->arena);
        if (orders[i].failure) {
            *p->err = *orders[i].failure;
            return false;
        }
    }
    return true;
}

static struct order order_tuned(const struct tuning *tuning)
{
    return (struct order){{tuning->target, .tuned = tuning->schedules}, .device = tuning->device};
}

static bool has_word(struct arena *arena, const char *words, const char *word)
{
    return strstr(arena_printf(arena, " %s ", words), arena_printf(arena, " %s ", word));
}

static bool is_for_device(const struct planning *p, const struct tuning *tuning)
{
    const struct device_traits *device = p->options->device;
    return tuning->form == p->form && (!device || strcmp(tuning->device, device->name) == 0);
}

/* A GPU that was tuned for another target than its family's, and not for a matrix unit, has no use
 * for that one. */
static bool suits_device(const struct planning *p, const struct target *target)
{
    const struct device_traits *device = p->options->device;
    if (!device)
        return true;
    for (int i = 0; target->family && !target->plain && i < p->options->tunings.count; i++) {
        const struct tuning *tuning = &p->options->tunings.items[i];
        if (is_for_device(p, tuning) && tuning->target != target && !tuning->target->plain)
            return false;
    }
    return (target->suits == ANY_DEVICE || target->suits == device->kind) &&
           (!target->family || strcmp(target->family, device->family) == 0) &&
           target->suits_vector_width <= device->vector_width &&
           (!target->matrix_unit ||
            has_word(p->g->arena, device->matrix_units, target->matrix_unit->extension));
}

/* A matrix unit's plan needs no pieces, as it gives way to that of `gpu`. */
static void order_target(const struct planning *p, const struct target *target,
                         struct order_list *orders)
{
    struct arena *arena = p->g->arena;
    for (int i = 0; i < p->options->tunings.count; i++) {
        const struct tuning *tuning = &p->options->tunings.items[i];
        if (is_for_device(p, tuning) && tuning->target == target)
            list_push(arena, orders, order_tuned(tuning));
    }
    const struct order own = {{.target = target},
                              .offers_pieces = !target->matrix_unit && !p->options->best_plan_only};
    if (codegen_wants_target(p->g, p->options, target))
        list_push(arena, orders, own);
}

/* A bundle for all devices leaves out the families' plans that are just like this one. */
static const struct plan *find_generic(const struct planning *p, const struct order_list *orders)
{
    for (int i = 0; !p->options->device && i < orders->count; i++) {
        if (orders->items[i].request.target == find_target("gpu") && !orders->items[i].device)
            return orders->items[i].plan;
    }
    return NULL;
}

static void keep_if_useful(struct planning *p, const struct order *order,
                           const struct plan *generic)
{
    if (!order->device && p->options->targets.count == 0 &&
        !improves_on(p->g, order->plan, generic))
        return;
    list_push(p->g->arena, &p->plans, order->plan);
    if (order->in_pieces)
        list_push(p->g->arena, &p->plans, order->in_pieces);
}

static bool choose_best(struct planning *p, const struct order_list *orders)
{
    for (int i = 0; i < orders->count && p->plans.count == 0; i++) {
        if (!fill_orders(p, &orders->items[i], 1))
            return false;
        keep_if_useful(p, &orders->items[i], NULL);
    }
    return true;
}

bool choose_plans(struct planning *p)
{
    struct order_list orders = {0};
    for (int i = 0; i < target_count; i++) {
        if (suits_device(p, &targets[i]))
            order_target(p, &targets[i], &orders);
    }
    if (p->options->best_plan_only)
        return choose_best(p, &orders);
    if (!fill_orders(p, orders.items, orders.count))
        return false;
    const struct plan *generic = find_generic(p, &orders);
    for (int i = 0; i < orders.count; i++)
        keep_if_useful(p, &orders.items[i], generic);
    return true;
}

static struct order order_like(const struct planning *p, const struct plan *like)
{
    for (int i = 0; like->device && i < p->options->tunings.count; i++) {
        const struct tuning *tuning = &p->options->tunings.items[i];
        if (tuning->form == p->form && tuning->target == like->target &&
            strcmp(tuning->device, like->device) == 0)
            return order_tuned(tuning);
    }
    return (struct order){
        .request = {like->target, .piece_bytes = like->has_pieces ? PIECE_BYTES : 0}};
}

bool match_plans(struct planning *p, const struct plan_list *first)
{
    struct order *orders = arena_array(p->g->arena, (size_t)first->count, sizeof *orders);
    for (int i = 0; i < first->count; i++)
        orders[i] = order_like(p, first->items[i]);
    if (!fill_orders(p, orders, first->count))
        return false;
    for (int i = 0; i < first->count; i++)
        list_push(p->g->arena, &p->plans, orders[i].plan);
    return true;
}
