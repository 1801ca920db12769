/* A small loop body takes less time than its launches do, and far less than waiting for the device
 * to give a condition. So one work-group runs many iterations in one kernel, and works out the
 * loop's symbols for itself.
 *
 * The host keeps its loop, without the launches. The kernel stops within an iteration, at its end
 * or at a check that fails, and the host carries out that iteration's other steps as it always
 * does. So errors are the same, and a run can still be cancelled. */
#include "codegen/plan/planner.h"

#include "codegen/lower/axes.h"
#include "codegen/source/embed.h"
#include "runtime/bundle/format.h"

enum {
    ITERATIONS_PER_LAUNCH = 1024,
    MOST_LAUNCHES = 24,
    MOST_PARAMETERS = 100,
    MOST_GROWTH = 16384, /* in bytes, of a tensor in one iteration */
    /* Of an iteration. One core or compute unit does these in the time of a launch or two. */
    MOST_TERMS_FOR_A_CORE = 80000,
    MOST_TERMS_FOR_A_GROUP = 8192,
    /* One group does the work of many in rounds, and waits for memory in each. */
    ROUNDS_PER_LAUNCH = 2,
    ROUNDS_PER_READ = 8
};

struct device_loop {
    struct planner *p;
    struct graph *g;
    const struct step *head; /* the while */
    const struct step *tail; /* the set that ends its body */
    struct step_list members;
    expr applies;    /* the shapes at which the device runs it */
    bool fixes_team; /* a member's work-items cooperate */
    struct team team;
    struct kernel *k;
};

/* Whether it may differ between iterations. */
static bool varies(const struct device_loop *l, expr e)
{
    return e && e->moment >= l->head->node->moment;
}

/* A device's floats might not round as the host's do. */
static bool device_can_compute(const struct device_loop *l, expr e)
{
    return !varies(l, e) || !(e->has & HAS_FLOAT);
}

static bool admit_launch(struct device_loop *l, const struct step *step, expr *total)
{
    struct graph *g = l->g;
    const int sums = step->node->accumulators.count;
    expr terms = expr_scale(g, node_extent(g, step->node, UINT64_MAX), sums > 1 ? sums : 1);
    expr work = expr_max(g, terms, step->items);
    if (varies(l, work))
        return false;
    if (typical_size(g, step->items) == 0) {
        l->applies = expr_and(g, l->applies, expr_less_equal(g, step->items, expr_index(g, 0)));
        return true;
    }
    const int size = team_size_for(step->launch);
    if (size < 0 || (size > 0 && l->fixes_team && size != l->team.size))
        return false;
    l->fixes_team |= size > 0;
    l->team.size = size > 0 ? size : l->team.size;
    for (int i = 0; i < step->launch->parameters.count; i++)
        if (!device_can_compute(l, step->launch->parameters.items[i].number))
            return false;
    *total = expr_add(g, *total, work);
    list_push(g->arena, &l->members, *step);
    return true;
}

/* How much more room a step asks for in each iteration; NULL if that is not steady. */
static expr find_growth(const struct device_loop *l, const struct step *extend)
{
    struct graph *g = l->g;
    for (int i = 0; i < l->tail->definition_count; i++) {
        const struct definition *d = &l->tail->definitions[i];
        expr step = expr_sub(g, d->size, d->symbol);
        expr rest = expr_replace(g, extend->number, d->symbol, expr_index(g, 0));
        expr next = expr_replace(g, extend->number, d->symbol, d->size);
        expr growth = expr_sub(g, next, extend->number);
        if (!varies(l, step) && !varies(l, rest) && !varies(l, growth) && growth->min >= 0)
            return growth;
    }
    return NULL;
}

static bool admit_growth(struct device_loop *l, expr growth)
{
    if (growth)
        l->applies = expr_and(l->g, l->applies,
                              expr_less_equal(l->g, growth, expr_index(l->g, MOST_GROWTH)));
    return growth;
}

static bool admit(struct device_loop *l, const struct step *step, expr *total)
{
    switch (step->kind) {
    case STEP_LAUNCH:
        return admit_launch(l, step, total);
    case STEP_RESERVE:
        return !varies(l, step->number);
    case STEP_EXTEND:
        return admit_growth(l, find_growth(l, step));
    case STEP_CHECK:
        return device_can_compute(l, step->number);
    case STEP_READ:
    case STEP_MOVE:
        return true;
    default:
        return false;
    }
}

static bool members_fit_one_kernel(const struct device_loop *l)
{
    int parameters = 0;
    int local_bytes = 0;
    for (int i = 0; i < l->members.count; i++) {
        parameters += l->members.items[i].launch->parameters.count;
        local_bytes += l->members.items[i].launch->local_bytes;
    }
    return l->members.count > 0 && l->members.count <= MOST_LAUNCHES &&
           parameters <= MOST_PARAMETERS && local_bytes <= l->p->gen.target->local_bytes;
}

/* Whether a group's rounds take no longer than the launches and reads that they replace. */
static expr has_few_rounds(const struct device_loop *l)
{
    struct graph *g = l->g;
    int allowed = ROUNDS_PER_LAUNCH * l->members.count;
    for (const struct step *step = l->head + 1; step < l->tail; step++)
        allowed += step->kind == STEP_READ ? ROUNDS_PER_READ : 0;
    expr rounds = expr_index(g, 0);
    for (int i = 0; i < l->members.count; i++)
        rounds = expr_add(g, rounds, index_ceiling(g, l->members.items[i].items, l->team.size));
    return expr_less_equal(g, rounds, expr_index(g, allowed));
}

/* Fills in all but the kernel. False if the host must run the loop. */
static bool survey(struct device_loop *l)
{
    struct graph *g = l->g;
    const struct target *target = l->p->gen.target;
    expr total = expr_index(g, 0);
    l->tail = l->head;
    while (l->tail[1].kind != STEP_END)
        l->tail++;
    if (l->tail->kind != STEP_SET || (l->head->number->has & HAS_FLOAT))
        return false;
    for (const struct step *step = l->head + 1; step < l->tail; step++)
        if (!admit(l, step, &total))
            return false;
    for (int i = 0; i < l->tail->definition_count; i++)
        if (l->tail->definitions[i].size->has & HAS_FLOAT)
            return false;
    const int most = target->has_local_memory ? MOST_TERMS_FOR_A_GROUP : MOST_TERMS_FOR_A_CORE;
    l->applies = expr_and(g, l->applies, expr_less_equal(g, total, expr_index(g, most)));
    l->team.size = l->fixes_team ? l->team.size : target->group_size;
    /* A fixed team has no substitute. */
    if (target->limits_built_kernels && l->fixes_team &&
        l->team.size > substitute_targets[0].group_size)
        return false;
    if (target->has_local_memory)
        l->applies = expr_and(g, l->applies, has_few_rounds(l));
    return typical_size(g, l->applies) && members_fit_one_kernel(l);
}

/* ---- The kernel ---- */

static expr long_index(const struct device_loop *l, const char *text)
{
    return expr_cast(l->g, TYPE_INDEX, kernel_register(l->k, text, TYPE_I64, kernel_lane(l->k, 1)));
}

static expr variable(const struct device_loop *l, const char *name, expr symbol)
{
    return long_index(l, varies(l, symbol) ? kernel_format(l->k, "%s%d", name, symbol->number)
                                           : kernel_long_argument(l->k, symbol));
}

struct naming {
    const struct device_loop *l;
    const char *name;
};

static expr name_symbol(struct graph *g, expr e, const expr *args, void *context)
{
    (void)g, (void)args;
    const struct naming *n = context;
    return e->op == OP_SYMBOL ? variable(n->l, n->name, e) : NULL;
}

/* In terms of the C variables that hold the loop's symbols: those of `now`, or of the `next`
 * iteration. */
static expr on_device(const struct device_loop *l, const char *name, expr e)
{
    return expr_rewrite(l->g, e, name_symbol, &(struct naming){l, name});
}

static void stop_unless(const struct device_loop *l, const char *name, expr holds)
{
    kernel_line(l->k, "if (!(%s))", emit_scalar(l->k, on_device(l, name, holds)));
    kernel_line(l->k, "    break;");
}

static void define_symbol(const struct device_loop *l, const char *name, expr symbol, expr x)
{
    struct graph *g = l->g;
    const struct symbol *range = &g->symbols.items[symbol->number];
    kernel_line(l->k, "const long %s%d = %s;", name, symbol->number, emit_scalar(l->k, x));
    x = variable(l, name, symbol);
    stop_unless(l, name,
                expr_and(g, expr_less_equal(g, expr_index(g, range->min), x),
                         expr_less_equal(g, x, expr_index(g, range->max))));
}

static struct value *owner_of(const struct device_loop *l, const struct value *value)
{
    return l->g->values.items[buffer_owner(l->p, value)->id];
}

static void write_member(const struct device_loop *l, const struct step *step)
{
    const struct launch *launch = step->launch;
    struct parameter *arguments = arena_copy(l->g->arena, launch->parameters.items,
                                             (size_t)launch->parameters.count * sizeof *arguments);
    for (int i = 0; i < launch->parameters.count; i++) {
        if (arguments[i].value)
            arguments[i].value = owner_of(l, arguments[i].value);
        else if (varies(l, arguments[i].number))
            arguments[i].number = on_device(l, "now", arguments[i].number);
    }
    kernel_embed(l->k, l->team, launch, arguments, step->items);
}

static void write_read(const struct device_loop *l, const struct step *step)
{
    const char *numbers = emit_address(l->k, owner_of(l, step->source), expr_index(l->g, 0));
    for (int i = 0; i < step->definition_count; i++) {
        const char *text = kernel_format(l->k, "(%s)[%d]", numbers, i);
        define_symbol(l, "now", step->definitions[i].symbol, long_index(l, text));
    }
}

static void write_iteration(const struct device_loop *l)
{
    for (const struct step *step = l->head + 1; step < l->tail; step++) {
        if (step->kind == STEP_LAUNCH && typical_size(l->g, step->items) > 0)
            write_member(l, step);
        else if (step->kind == STEP_READ)
            write_read(l, step);
        else if (step->kind == STEP_CHECK && varies(l, step->number))
            stop_unless(l, "now", step->number);
    }
}

static void write_transfer(const struct device_loop *l)
{
    const struct definition *carried = l->tail->definitions;
    for (int i = 0; i < l->tail->definition_count; i++)
        define_symbol(l, "next", carried[i].symbol, on_device(l, "now", carried[i].size));
    stop_unless(l, "next", l->head->number);
    kernel_line(l->k, "if (left == 1)");
    kernel_line(l->k, "    break;");
    for (int i = 0; i < l->tail->definition_count; i++)
        kernel_line(l->k, "now%d = next%d;", carried[i].symbol->number, carried[i].symbol->number);
    for (const struct step *step = l->head + 1; step < l->tail; step++)
        if (step->kind == STEP_MOVE)
            kernel_embed_copy(l->k, l->team, owner_of(l, step->source), owner_of(l, step->target));
    kernel_team_barrier(l->k, l->team);
}

static void declare_written_tensors(const struct device_loop *l)
{
    for (const struct step *step = l->head + 1; step < l->tail; step++)
        if (step->kind == STEP_MOVE)
            kernel_updates(l->k, owner_of(l, step->target));
    for (int i = 0; i < l->members.count; i++) {
        const struct launch *launch = l->members.items[i].launch;
        for (int j = 0; j < launch->parameters.count; j++)
            if (launch->parameters.items[j].is_written)
                kernel_updates(l->k, owner_of(l, launch->parameters.items[j].value));
    }
}

/* It leaves the last iteration's symbols in `reached`, unless that is NULL. */
static const struct launch *write_loop(struct device_loop *l, const struct value *reached)
{
    struct graph *g = l->g;
    struct kernel *k = l->k = kernel_begin(g, "loop", l->p->gen.largest_sizes);
    const struct definition *carried = l->tail->definitions;
    expr group;
    if (l->p->gen.target->has_local_memory)
        kernel_groups(k, expr_index(g, 1), l->team.size, &group, &l->team.item);
    else
        l->team.item = kernel_independent_items(k, expr_index(g, 1), 1);
    declare_written_tensors(l);
    for (int i = 0; i < l->tail->definition_count; i++)
        kernel_line(k, "long now%d = %s;", carried[i].symbol->number,
                    kernel_long_argument(k, carried[i].symbol));
    kernel_open(k, "for (int left = %d;; left--)", ITERATIONS_PER_LAUNCH);
    write_iteration(l);
    write_transfer(l);
    kernel_close_to(k, 0);
    kernel_if(k, expr_equal(g, l->team.item, expr_index(g, 0)));
    for (int i = 0; reached && i < l->tail->definition_count; i++)
        emit_store(k, reached, expr_index(g, i),
                   expr_cast(g, TYPE_I64, variable(l, "now", carried[i].symbol)),
                   kernel_lane(k, 1));
    return kernel_finish(k);
}

/* ---- The host's steps ---- */

/* The counter at which a launch stops, if the host can tell without asking; else NULL. */
static expr foresee_counter(const struct device_loop *l)
{
    struct graph *g = l->g;
    expr condition = l->head->number;
    expr counter = l->tail->definitions[0].symbol;
    if (l->tail->definition_count > 1 || condition->op != OP_LESS_EQUAL)
        return NULL;
    for (const struct step *step = l->head + 1; step < l->tail; step++)
        if (step->kind == STEP_READ || (step->kind == STEP_CHECK && varies(l, step->number)))
            return NULL;
    expr last = expr_add(g, counter, expr_sub(g, condition->args[1], condition->args[0]));
    return varies(l, last) ? NULL
                           : expr_min(g, last, expr_offset(g, counter, ITERATIONS_PER_LAUNCH - 1));
}

static bool is_preparation(const struct device_loop *l, const struct step *step)
{
    return step->kind == STEP_RESERVE || step->kind == STEP_EXTEND ||
           (step->kind == STEP_CHECK && !varies(l, step->number));
}

/* A tensor that grows gets the room for all of a launch's iterations. */
static void add_preparation(const struct device_loop *l, struct step step)
{
    struct graph *g = l->g;
    if (step.kind == STEP_EXTEND) {
        expr ahead = expr_scale(g, find_growth(l, &step), ITERATIONS_PER_LAUNCH - 1);
        step.number = expr_add(g, step.number, expr_select(g, l->applies, ahead, expr_index(g, 0)));
    }
    add_run_step(l->p, step);
}

static struct step launch_step(struct device_loop *l, const struct value *reached)
{
    struct node *origins = create_helper(l->g, NODE_MAP, l->head->node);
    for (int i = 0; i < l->members.count; i++)
        node_inherit_origins(l->g, origins, l->members.items[i].node);
    const struct launch *launch = write_loop(l, reached);
    return (struct step){.node = origins,
                         .launch = launch,
                         .items = launch->items,
                         .members = l->members.items,
                         .member_count = l->members.count};
}

static void add_kernel(struct device_loop *l)
{
    struct graph *g = l->g;
    struct step update = *l->tail;
    expr counter = foresee_counter(l);
    if (counter) {
        const struct definition skip = {update.definitions[0].symbol, counter};
        update.definitions = arena_copy(g->arena, &skip, sizeof skip);
    } else {
        update.kind = STEP_READ;
        update.source = graph_add_value(
            g, TYPE_I64, &(struct shape){1, {expr_index(g, update.definition_count)}});
        make_room(l->p, STEP_RESERVE, update.node, update.source);
    }
    struct step step = launch_step(l, update.source);
    const int smallest = substitute_targets[SUBSTITUTE_TARGETS - 1].group_size;
    if (l->p->has_substitutes && !l->fixes_team && l->team.size > smallest) {
        l->team.size = smallest;
        const struct step substitute = launch_step(l, update.source);
        step.substitutes = arena_copy(g->arena, &substitute, sizeof substitute);
        step.substitute_count = 1;
    }
    add_run_step(l->p, step);
    add_run_step(l->p, update);
}

static void add_body(struct device_loop *l)
{
    struct planner *p = l->p;
    const bool always = expr_is(l->applies, 1);
    for (const struct step *step = l->head + 1; step < l->tail; step++)
        if (is_preparation(l, step))
            add_preparation(l, *step);
    if (!always)
        add_run_step(p,
                     (struct step){.kind = STEP_IF, .node = l->head->node, .number = l->applies});
    add_kernel(l);
    if (!always)
        add_run_step(p, (struct step){.kind = STEP_END});
    for (const struct step *step = l->head + 1; step <= l->tail; step++) {
        struct step rest = *step;
        if (step->kind == STEP_LAUNCH)
            restrict_launch(l->g, &rest, expr_not(l->g, l->applies));
        if (!is_preparation(l, step) && !(step->kind == STEP_LAUNCH && always))
            add_run_step(p, rest);
    }
}

void run_loops_on_device(struct planner *p)
{
    struct graph *g = p->gen.g;
    const struct step_list steps = p->plan->run;
    if (p->gen.target->most_loop_steps)
        return;
    p->plan->run = (struct step_list){0};
    for (int i = 0, depth = 0; i < steps.count; i++) {
        struct device_loop l = {p, g, &steps.items[i], .applies = expr_bool(g, true)};
        add_run_step(p, *l.head);
        depth += step_has_body(l.head) - (l.head->kind == STEP_END);
        if (l.head->kind != STEP_WHILE || depth == BUNDLE_MAX_NESTING || !survey(&l))
            continue;
        add_body(&l);
        i = (int)(l.tail - steps.items);
        p->plan->nesting = depth < p->plan->nesting ? p->plan->nesting : depth + 1;
    }
}
