#include "codegen/plan/choice.h"

#include "codegen/lower/split_weights.h"
#include "codegen/units/unit.h"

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

static bool launch_alike(const struct step_list *a, const struct step_list *b)
{
    for (int i = 0; i < a->count && i < b->count; i++) {
        const struct launch *ours = a->items[i].launch;
        const struct launch *theirs = b->items[i].launch;
        if (a->items[i].items != b->items[i].items ||
            (ours && (!theirs || ours->group_size != theirs->group_size ||
                      strcmp(ours->definition, theirs->definition) != 0)))
            return false;
    }
    return a->count == b->count;
}

/* With no work for its matrix unit, a plan differs from that of `gpu` only by its chains. */
static bool improves_on(const struct graph *g, const struct plan *plan, const struct plan *generic)
{
    if (plan->target->matrix_unit)
        return has_work_for(plan->target->matrix_unit, g) ||
               count_saved_launches(plan) >= LEAST_SAVED_LAUNCHES;
    return !plan->target->family || !launch_alike(&plan->run, &generic->run) ||
           !launch_alike(&plan->prepare, &generic->prepare);
}

/* By position in `targets`; NULL for those that get none. */
static struct plan **plan_targets(struct graph *g, const struct codegen_options *options)
{
    struct plan **plans = arena_array(g->arena, (size_t)target_count, sizeof(struct plan *));
    /* The order of a sum of indices follows what was planned before, so families come last: to
     * change one then leaves the source of the others as it was. */
    for (int is_family = 0; is_family < 2; is_family++) {
        for (int i = 0; i < target_count; i++) {
            if ((targets[i].family != NULL) == is_family &&
                codegen_wants_target(g, options, &targets[i]))
                plans[i] = plan_for_target(g, &targets[i], options->schedule);
        }
    }
    const struct plan *generic = plans[find_target("gpu") - targets];
    for (int i = 0; i < target_count && options->targets.count == 0; i++) {
        if (plans[i] && !improves_on(g, plans[i], generic))
            plans[i] = NULL;
    }
    return plans;
}

static struct plan_list plan_tunings(struct graph *g, int form,
                                     const struct codegen_options *options)
{
    struct plan_list plans = {0};
    for (int i = 0; i < options->tunings.count; i++) {
        const struct tuning *tuning = &options->tunings.items[i];
        if (tuning->form != form)
            continue;
        struct plan *plan = plan_with_schedules(g, tuning->target, tuning->schedules);
        plan->device = tuning->device;
        list_push(g->arena, &plans, plan);
    }
    return plans;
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

/* For the plans that some devices cannot allocate. Those with a matrix unit give way to `gpu`. */
static struct plan **plan_in_pieces(struct graph *g, const struct codegen_options *options,
                                    struct plan *const *wholes)
{
    struct plan **plans = arena_array(g->arena, (size_t)target_count, sizeof(struct plan *));
    bool is_split = false;
    for (int i = 0; i < target_count; i++) {
        const int64_t bytes = wholes[i] ? largest_weight_bytes(wholes[i]) : 0;
        if (bytes <= SURE_ALLOCATION_BYTES || targets[i].matrix_unit)
            continue;
        if (!is_split)
            split_weights(g, PIECE_BYTES);
        is_split = true;
        struct plan *plan = plan_for_target(g, &targets[i], options->schedule);
        plan->has_pieces = true;
        plans[i] = largest_weight_bytes(plan) < bytes ? plan : NULL;
    }
    return plans;
}

struct plan_list choose_plans(struct graph *g, const struct codegen_options *options)
{
    const struct plan_list tuned = plan_tunings(g, 0, options);
    struct plan *const *wholes = plan_targets(g, options);
    struct plan *const *in_pieces = plan_in_pieces(g, options, wholes);
    struct plan_list plans = {0};
    for (int i = 0; i < target_count; i++) {
        for (int j = 0; j < tuned.count; j++) {
            if (tuned.items[j]->target == &targets[i])
                list_push(g->arena, &plans, tuned.items[j]);
        }
        if (wholes[i])
            list_push(g->arena, &plans, wholes[i]);
        if (in_pieces[i])
            list_push(g->arena, &plans, in_pieces[i]);
    }
    return plans;
}

static struct plan *find_tuned(struct plan_list tuned, const struct plan *like)
{
    for (int i = 0; like->device && i < tuned.count; i++)
        if (tuned.items[i]->target == like->target &&
            strcmp(tuned.items[i]->device, like->device) == 0)
            return tuned.items[i];
    return NULL;
}

struct plan_list match_plans(struct graph *g, int form, const struct codegen_options *options,
                             struct plan_list first)
{
    const struct plan_list tuned = plan_tunings(g, form, options);
    struct plan **plans = arena_array(g->arena, (size_t)first.count, sizeof(struct plan *));
    for (int i = 0; i < first.count; i++) {
        plans[i] = find_tuned(tuned, first.items[i]);
        if (!plans[i] && !first.items[i]->has_pieces)
            plans[i] = plan_for_target(g, first.items[i]->target, options->schedule);
    }
    bool is_split = false;
    for (int i = 0; i < first.count; i++) {
        if (plans[i])
            continue;
        if (!is_split)
            split_weights(g, PIECE_BYTES);
        is_split = true;
        plans[i] = plan_for_target(g, first.items[i]->target, options->schedule);
    }
    return (struct plan_list){plans, first.count, first.count};
}
