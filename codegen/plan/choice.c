#include "codegen/plan/choice.h"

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
        if (suits_matrix_unit(unit, g->nodes.items[i]))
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
    return options->targets.count == 0 &&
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

static struct plan *plan_for(struct planning *p, struct plan_request request)
{
    request.observer = p->observer;
    return make_plan(p->g, &request, p->err);
}

static bool add_plan(struct planning *p, struct plan *plan)
{
    if (plan)
        list_push(p->g->arena, &p->plans, plan);
    return plan;
}

static bool add_tuned(struct planning *p, const struct tuning *tuning)
{
    struct plan *plan =
        plan_for(p, (struct plan_request){tuning->target, .tuned = tuning->schedules});
    if (plan)
        plan->device = tuning->device;
    return add_plan(p, plan);
}

/* For the devices that cannot allocate a whole weight. A matrix unit's plan gives way to `gpu`. */
static bool add_pieces(struct planning *p, const struct plan *whole)
{
    const int64_t bytes = largest_weight_bytes(whole);
    if (bytes <= SURE_ALLOCATION_BYTES || whole->target->matrix_unit)
        return true;
    struct plan *plan =
        plan_for(p, (struct plan_request){whole->target, .piece_bytes = PIECE_BYTES});
    return plan && (largest_weight_bytes(plan) >= bytes || add_plan(p, plan));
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

/* A GPU that was tuned for another target than its family's has no use for that one. */
static bool suits_device(const struct planning *p, const struct target *target)
{
    const struct device_traits *device = p->options->device;
    if (!device)
        return true;
    for (int i = 0; target->family && i < p->options->tunings.count; i++) {
        const struct tuning *tuning = &p->options->tunings.items[i];
        if (is_for_device(p, tuning) && tuning->target != target)
            return false;
    }
    return (target->suits == ANY_DEVICE || target->suits == device->kind) &&
           (!target->family || strcmp(target->family, device->family) == 0) &&
           target->suits_vector_width <= device->vector_width &&
           (!target->matrix_unit ||
            has_word(p->g->arena, device->matrix_units, target->matrix_unit->extension));
}

static bool has_enough(const struct planning *p)
{
    return p->options->best_plan_only && p->plans.count > 0;
}

/* `generic` is the plan of `gpu`, if that has been made already. */
static bool add_target(struct planning *p, const struct target *target, struct plan *generic)
{
    for (int i = 0; !has_enough(p) && i < p->options->tunings.count; i++) {
        const struct tuning *tuning = &p->options->tunings.items[i];
        if (is_for_device(p, tuning) && tuning->target == target && !add_tuned(p, tuning))
            return false;
    }
    if (has_enough(p) || !codegen_wants_target(p->g, p->options, target))
        return true;
    struct plan *plan = generic && generic->target == target
                            ? generic
                            : plan_for(p, (struct plan_request){.target = target});
    if (plan && p->options->targets.count == 0 && !improves_on(p->g, plan, generic))
        return true;
    return add_plan(p, plan) && (has_enough(p) || add_pieces(p, plan));
}

bool choose_plans(struct planning *p)
{
    /* A bundle for all devices leaves out the families' plans that are just like this one. */
    const bool is_for_all = p->options->targets.count == 0 && !p->options->device;
    struct plan *generic =
        is_for_all ? plan_for(p, (struct plan_request){.target = find_target("gpu")}) : NULL;
    bool ok = generic || !is_for_all;
    for (int i = 0; ok && i < target_count; i++)
        ok = !suits_device(p, &targets[i]) || add_target(p, &targets[i], generic);
    return ok;
}

static bool add_like(struct planning *p, const struct plan *like)
{
    for (int i = 0; like->device && i < p->options->tunings.count; i++) {
        const struct tuning *tuning = &p->options->tunings.items[i];
        if (tuning->form == p->form && tuning->target == like->target &&
            strcmp(tuning->device, like->device) == 0)
            return add_tuned(p, tuning);
    }
    const int64_t piece_bytes = like->has_pieces ? PIECE_BYTES : 0;
    return add_plan(p,
                    plan_for(p, (struct plan_request){like->target, .piece_bytes = piece_bytes}));
}

bool match_plans(struct planning *p, const struct plan_list *first)
{
    for (int i = 0; i < first->count; i++) {
        if (!add_like(p, first->items[i]))
            return false;
    }
    return true;
}
