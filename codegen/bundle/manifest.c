#include "codegen/bundle/manifest.h"

#include "codegen/bundle/formulas.h"
#include "codegen/units/self_check.h"
#include "ir/text.h"
#include "runtime/bundle/format.h"

#include <string.h>

/* A copy of a message in the arena. */
#define KEEP(b, message) arena_copy((b)->g->arena, &(message), sizeof(message))
#define POINTERS(b, count) arena_array((b)->g->arena, (size_t)(count), sizeof(void *))

struct builder {
    struct graph *g;
    struct shared *shared;
    const struct form_list *forms;
    struct expr_map guard_at; /* from a message's address to 1 + its guard's position */
    const struct form *form;
    struct formulas *formulas;
    LIST(const char *) features;
};

static uint32_t formula(struct builder *b, expr e)
{
    return formula_for(b->formulas, e);
}

static void need_feature(struct builder *b, const char *name)
{
    for (int i = 0; i < b->features.count; i++)
        if (strcmp(b->features.items[i], name) == 0)
            return;
    list_push(b->g->arena, &b->features, name);
}

static Bundle__ElementType element_type(enum dtype type)
{
#define ELEMENT(name) [TYPE_##name] = BUNDLE__ELEMENT_TYPE__ELEMENT_##name
    static const Bundle__ElementType types[TYPE_COUNT] = {
        ELEMENT(BOOL),       ELEMENT(I8),       ELEMENT(I16),        ELEMENT(I32),
        ELEMENT(I64),        ELEMENT(U8),       ELEMENT(U16),        ELEMENT(U32),
        ELEMENT(U64),        ELEMENT(F16),      ELEMENT(BF16),       ELEMENT(F32),
        ELEMENT(F64),        ELEMENT(F8E4M3FN), ELEMENT(F8E4M3FNUZ), ELEMENT(F8E5M2),
        ELEMENT(F8E5M2FNUZ), ELEMENT(F8E8M0),   ELEMENT(F4E2M1),     ELEMENT(I4),
        ELEMENT(U4),         ELEMENT(I2),       ELEMENT(U2),         ELEMENT(F6E2M3),
        ELEMENT(F6E3M2),
    };
#undef ELEMENT
    return types[type];
}

static Bundle__Port **describe_ports(struct builder *b, const struct port *ports, int count)
{
    Bundle__Port **messages = POINTERS(b, count);
    for (int i = 0; i < count; i++) {
        Bundle__Port port = BUNDLE__PORT__INIT;
        port.name = (char *)ports[i].name;
        port.type = element_type(ports[i].type);
        port.n_dims = (size_t)ports[i].shape.rank;
        port.dims = arena_array(b->g->arena, port.n_dims, sizeof *port.dims);
        for (size_t d = 0; d < port.n_dims; d++)
            port.dims[d] = formula(b, ports[i].shape.dims[d]);
        if (ports[i].labels) {
            need_feature(b, BUNDLE_FEATURE_LABELS);
            port.labels = labels_message(b->g->arena, ports[i].labels);
        }
        messages[i] = KEEP(b, port);
    }
    return messages;
}

static expr address_key(const struct builder *b, const char *message)
{
    return expr_index(b->g, (int64_t)(uintptr_t)message);
}

/* NULL unless the message is a guard's. If no form can serve the runs that fail a guard, it is an
 * ordinary requirement, and its message gains the reason. */
static Bundle__Guard *describe_guard(struct builder *b, char **message)
{
    const int position = expr_map_get(&b->guard_at, address_key(b, *message));
    if (position == 0)
        return NULL;
    const char *name = b->form->guards.items[position - 1].other;
    const struct form *other = name ? find_form(b->forms, name) : NULL;
    if (other && !other->graph) {
        *message = arena_printf(b->g->arena, "%s, or else %s", *message, other->refusal);
        return NULL;
    }
    Bundle__Guard guard = BUNDLE__GUARD__INIT;
    if (name && !other)
        guard.option = arena_printf(b->g->arena, "form=%s", name);
    return KEEP(b, guard);
}

static Bundle__Requirement *describe_requirement(struct builder *b, expr holds, const char *message)
{
    Bundle__Requirement requirement = BUNDLE__REQUIREMENT__INIT;
    requirement.holds = formula(b, holds);
    requirement.message = (char *)message;
    requirement.guard = describe_guard(b, &requirement.message);
    return KEEP(b, requirement);
}

static void describe_symbols(struct builder *b, Bundle__Manifest *m)
{
    struct graph *g = b->g;
    const int64_t *typical = graph_typical_sizes(g);
    m->symbols = POINTERS(b, g->symbols.count);
    m->variables = POINTERS(b, g->symbols.count);
    for (int i = 0; i < g->symbols.count; i++) {
        if (key_word_of(g, g->symbols.items[i].size) >= 0)
            continue;
        Bundle__Symbol symbol = BUNDLE__SYMBOL__INIT;
        symbol.name = (char *)symbol_label(g, g->symbols.items[i].size);
        if (g->symbols.items[i].label)
            symbol.alias = (char *)g->symbols.items[i].name;
        symbol.min = g->symbols.items[i].min;
        symbol.max = g->symbols.items[i].max;
        symbol.typical =
            typical[i] >= symbol.min && typical[i] <= symbol.max ? typical[i] : symbol.min;
        const bool is_late = g->symbols.items[i].size->moment > 0;
        const size_t position = is_late ? m->n_variables++ : m->n_symbols++;
        (is_late ? m->variables : m->symbols)[position] = KEEP(b, symbol);
        b->formulas->positions[i] = (int)position;
    }
}

/* A port of a state that appends has the stored order of axes, and the bundle gives the model's. */
static void restore_axes(Bundle__Port *port, int axis)
{
    const uint32_t length = port->dims[0];
    memmove(&port->dims[0], &port->dims[1], (size_t)axis * sizeof *port->dims);
    port->dims[axis] = length;
}

static void describe_states(struct builder *b, Bundle__Manifest *m)
{
    m->n_states = (size_t)b->g->states.count;
    m->states = POINTERS(b, m->n_states);
    if (m->n_states > 0)
        need_feature(b, BUNDLE_FEATURE_STATE);
    for (size_t i = 0; i < m->n_states; i++) {
        const struct state *state = &b->g->states.items[i];
        Bundle__State message = BUNDLE__STATE__INIT;
        message.appends = state->appends;
        message.axis = (uint32_t)state->axis;
        message.must_be_set = state->must_be_set;
        message.n_start_dims = state->must_be_set ? 0 : (size_t)state->start.rank;
        message.start_dims = arena_array(b->g->arena, message.n_start_dims, sizeof(uint32_t));
        for (size_t d = 0; d < message.n_start_dims; d++)
            message.start_dims[d] = formula(b, state->start.dims[d]);
        m->states[i] = KEEP(b, message);
        if (state->appends) {
            restore_axes(m->inputs[m->n_inputs - m->n_states + i], state->axis);
            restore_axes(m->outputs[m->n_outputs - m->n_states + i], state->axis);
        }
    }
}

static void describe_faults(struct builder *b, Bundle__Manifest *m)
{
    m->n_faults = (size_t)b->g->faults.count;
    m->faults = POINTERS(b, m->n_faults);
    m->fault_options = POINTERS(b, m->n_faults);
    for (size_t i = 0; i < m->n_faults; i++) {
        const struct fault *fault = &b->g->faults.items[i];
        m->faults[i] = (char *)fault->message;
        m->fault_options[i] = fault->option ? (char *)fault->option : "";
        if (fault->option)
            m->n_fault_options = i + 1;
    }
}

static void describe_interface(struct builder *b, Bundle__Manifest *m)
{
    struct graph *g = b->g;
    describe_symbols(b, m);
    m->n_inputs = (size_t)g->inputs.count;
    m->inputs = describe_ports(b, g->inputs.items, g->inputs.count);
    m->n_outputs = (size_t)g->outputs.count;
    m->outputs = describe_ports(b, g->outputs.items, g->outputs.count);
    describe_states(b, m);
    m->n_requirements = (size_t)g->requirements.count;
    m->requirements = POINTERS(b, m->n_requirements);
    for (int i = 0; i < g->requirements.count; i++)
        m->requirements[i] = describe_requirement(b, g->requirements.items[i].holds,
                                                  g->requirements.items[i].message);
    describe_faults(b, m);
}

static Bundle__Argument *describe_argument(struct builder *b, const struct plan *plan,
                                           const struct parameter *parameter)
{
    Bundle__Argument argument = BUNDLE__ARGUMENT__INIT;
    if (parameter->number) {
        argument.kind = parameter->is_long ? BUNDLE__ARGUMENT_KIND__ARGUMENT_LONG
                                           : BUNDLE__ARGUMENT_KIND__ARGUMENT_INT;
        argument.index = formula(b, parameter->number);
    } else if (parameter->flag == TICKETS_FLAG) {
        argument.kind = BUNDLE__ARGUMENT_KIND__ARGUMENT_BY_TICKET;
        need_feature(b, BUNDLE_FEATURE_TICKETS);
    } else if (parameter->flag == COUNTER_FLAG) {
        argument.index = (uint32_t)plan->counter_buffer;
    } else {
        argument.index = (uint32_t)(parameter->value ? plan->buffer_of[parameter->value->id]
                                                     : plan->fault_buffer);
    }
    return KEEP(b, argument);
}

/* Two for each multiply-add of a contraction; else one for each term, or element of a map. */
static expr count_flops(struct graph *g, const struct node *node)
{
    const int each = node->kind == NODE_CONTRACT ? 2
                     : node->kind == NODE_MAP    ? 1
                                                 : node->accumulators.count;
    return expr_scale(g, node_extent(g, node, UINT64_MAX), each);
}

/* Each tensor counts once, but for no more elements than the node has points, as a gather shows. */
static expr count_bytes(struct graph *g, const struct step *step)
{
    expr points = node_extent(g, step->node, UINT64_MAX);
    expr bytes = expr_index(g, 0);
    for (int i = 0; i < step->launch->parameters.count; i++) {
        const struct value *value = step->launch->parameters.items[i].value;
        expr size = value ? shape_size(g, &value->shape) : NULL;
        if (value && step->node->kind != NODE_CONTRACT)
            size = expr_min(g, size, points);
        if (value)
            bytes = expr_add(g, bytes, expr_scale(g, size, (int64_t)dtype_size(value->type)));
    }
    return bytes;
}

static void describe_work(struct builder *b, struct graph *g, const struct step *steps, int count,
                          Bundle__Step *message)
{
    expr flops = expr_index(g, 0);
    expr bytes = flops;
    for (int i = 0; i < count; i++) {
        flops = expr_add(g, flops, count_flops(g, steps[i].node));
        bytes = expr_add(g, bytes, count_bytes(g, &steps[i]));
    }
    message->flops = formula(b, flops);
    message->bytes_moved = formula(b, bytes);
}

static void describe_launch(struct builder *b, const struct plan *plan, const struct step *step,
                            Bundle__Step *message)
{
    message->kernel = shared_kernel(b->shared, step->launch);
    message->is_substitute = step->is_substitute;
    message->items = formula(b, step->is_substitute ? expr_index(plan->g, 0) : step->items);
    if (step->is_substitute)
        message->formula = formula(b, step->items);
    message->n_arguments = (size_t)step->launch->parameters.count;
    message->arguments = POINTERS(b, message->n_arguments);
    for (size_t i = 0; i < message->n_arguments; i++)
        message->arguments[i] = describe_argument(b, plan, &step->launch->parameters.items[i]);
    describe_work(b, plan->g, step->members ? step->members : step,
                  step->members ? step->member_count : 1, message);
}

static void describe_definitions(struct builder *b, const struct step *step, Bundle__Step *message)
{
    const size_t count = (size_t)step->definition_count;
    message->n_variables = count;
    message->variables = arena_array(b->g->arena, count, sizeof *message->variables);
    message->n_values = step->kind == STEP_SET ? count : 0;
    message->values = arena_array(b->g->arena, message->n_values, sizeof *message->values);
    for (size_t i = 0; i < count; i++)
        message->variables[i] =
            (uint32_t)b->formulas->positions[step->definitions[i].symbol->number];
    for (size_t i = 0; i < message->n_values; i++)
        message->values[i] = formula(b, step->definitions[i].size);
}

static Bundle__Step *describe_step(struct builder *b, const struct plan *plan,
                                   const struct step *step)
{
#define KIND(name) [STEP_##name] = BUNDLE__STEP_KIND__STEP_##name
    static const Bundle__StepKind kinds[] = {KIND(LAUNCH),  KIND(READ),   KIND(SET),
                                             KIND(CHECK),   KIND(IF),     KIND(WHILE),
                                             KIND(RESERVE), KIND(EXTEND), KIND(MOVE)};
#undef KIND
    Bundle__Step message = BUNDLE__STEP__INIT;
    message.kind = kinds[step->kind];
    if (step->launch)
        describe_launch(b, plan, step, &message);
    if (step->definitions)
        describe_definitions(b, step, &message);
    if (step->number)
        message.formula = formula(b, step->number);
    if (step->source)
        message.source = (uint32_t)plan->buffer_of[step->source->id];
    if (step->target)
        message.target = (uint32_t)plan->buffer_of[step->target->id];
    if (step->message) {
        message.message = (char *)step->message;
        message.guard = describe_guard(b, &message.message);
    }
    if (step->node) {
        message.n_origins = (size_t)step->node->origins.count;
        message.origins = (char **)step->node->origins.items;
    }
    return KEEP(b, message);
}

/* The bundle has no ends: an if or a while has its body's length. */
static Bundle__Step **describe_steps(struct builder *b, const struct plan *plan,
                                     const struct step_list *steps, size_t *count)
{
    Bundle__Step **messages = POINTERS(b, steps->count);
    size_t *open = arena_array(b->g->arena, (size_t)plan->nesting, sizeof *open);
    int depth = 0;
    for (int i = 0; i < steps->count; i++) {
        const struct step *step = &steps->items[i];
        if (step->kind == STEP_END) {
            depth--;
            messages[open[depth]]->length = (uint32_t)(*count - open[depth] - 1);
            continue;
        }
        if (step_has_body(step))
            open[depth++] = *count;
        messages[(*count)++] = describe_step(b, plan, step);
    }
    return messages;
}

static Bundle__Buffer *describe_buffer(struct builder *b, const struct buffer *buffer)
{
    static const Bundle__BufferKind kinds[] = {
        [INPUT_BUFFER] = BUNDLE__BUFFER_KIND__BUFFER_INPUT,
        [OUTPUT_BUFFER] = BUNDLE__BUFFER_KIND__BUFFER_OUTPUT,
        [WEIGHT_BUFFER] = BUNDLE__BUFFER_KIND__BUFFER_WEIGHT,
        [PACKED_BUFFER] = BUNDLE__BUFFER_KIND__BUFFER_PACKED,
        [ARENA_BUFFER] = BUNDLE__BUFFER_KIND__BUFFER_ARENA,
        [FAULT_BUFFER] = BUNDLE__BUFFER_KIND__BUFFER_FAULT,
        [COUNTER_BUFFER] = BUNDLE__BUFFER_KIND__BUFFER_COUNTER,
    };
    Bundle__Buffer message = BUNDLE__BUFFER__INIT;
    message.kind = kinds[buffer->kind];
    message.index =
        buffer->weight ? shared_weight(b->shared, buffer->weight) : (uint32_t)buffer->port;
    message.bytes = formula(b, buffer->bytes);
    return KEEP(b, message);
}

static void add_needs(Bundle__Plan *message, const struct step_list *steps)
{
    for (int i = 0; i < steps->count; i++) {
        const struct launch *launch = steps->items[i].launch;
        if (!launch || steps->items[i].substitute_count > 0)
            continue;
        if (!launch->any_group_size && (uint32_t)launch->group_size > message->needs_group_size)
            message->needs_group_size = (uint32_t)launch->group_size;
        if ((uint32_t)launch->local_bytes > message->needs_local_bytes)
            message->needs_local_bytes = (uint32_t)launch->local_bytes;
        if (launch->needs_double && message->n_needs_extensions == 0)
            message->needs_extensions[message->n_needs_extensions++] = "cl_khr_fp64";
    }
}

static void describe_matrix_unit(struct builder *b, Bundle__Plan *message,
                                 const struct matrix_unit *unit)
{
    message->needs_extensions[message->n_needs_extensions++] = (char *)unit->extension;
    message->n_binary_edits = (size_t)unit->edit_count;
    message->binary_edits = POINTERS(b, unit->edit_count);
    for (int i = 0; i < unit->edit_count; i++) {
        Bundle__Edit edit = BUNDLE__EDIT__INIT;
        edit.find = (char *)unit->edits[i].find;
        edit.replace = (char *)unit->edits[i].replace;
        message->binary_edits[i] = KEEP(b, edit);
    }
    const struct launch *check = write_unit_check(b->g, unit);
    if (check) {
        const uint32_t kernel = shared_kernel(b->shared, check);
        message->self_checks = KEEP(b, kernel);
        message->n_self_checks = 1;
    }
}

static void require_small_indices(struct builder *b, Bundle__Plan *message, const struct plan *plan)
{
    struct graph *g = plan->g;
    expr holds = expr_bool(g, true);
    for (int i = 0; i < plan->indices_fit.count; i++) {
        holds = expr_and(g, holds, plan->indices_fit.items[i]);
        formula(b, holds); /* as it grows, to keep the recursion shallow */
    }
    if (expr_is(holds, 1))
        return;
    Bundle__Requirement *requirement = describe_requirement(
        b, holds,
        "the inputs are too large for this bundle's 32-bit indices; compile it with "
        "a range (MIN, TYPICAL, MAX) in `dim` for each dimension that varies");
    message->requirements = arena_copy(g->arena, &requirement, sizeof(Bundle__Requirement *));
    message->n_requirements = 1;
}

static Bundle__Plan *describe_plan(struct builder *b, const struct plan *plan)
{
    static const Bundle__DeviceKind kinds[] = {[ANY_DEVICE] = BUNDLE__DEVICE_KIND__DEVICE_ANY,
                                               [GPU_DEVICE] = BUNDLE__DEVICE_KIND__DEVICE_GPU,
                                               [CPU_DEVICE] = BUNDLE__DEVICE_KIND__DEVICE_CPU};
    Bundle__Plan message = BUNDLE__PLAN__INIT;
    message.target = (char *)plan->target->name;
    if (plan->device)
        message.tuned_for = (char *)plan->device;
    message.suits = kinds[plan->target->suits];
    if (plan->target->family)
        message.suits_family = (char *)plan->target->family;
    message.suits_vector_width = (uint32_t)plan->target->suits_vector_width;
    message.needs_extensions = POINTERS(b, 2); /* doubles, and a matrix unit */
    add_needs(&message, &plan->prepare);
    add_needs(&message, &plan->run);
    if (plan->target->matrix_unit)
        describe_matrix_unit(b, &message, plan->target->matrix_unit);
    require_small_indices(b, &message, plan);
    message.n_buffers = (size_t)plan->buffers.count;
    message.buffers = POINTERS(b, message.n_buffers);
    for (int i = 0; i < plan->buffers.count; i++)
        message.buffers[i] = describe_buffer(b, &plan->buffers.items[i]);
    message.prepare = describe_steps(b, plan, &plan->prepare, &message.n_prepare);
    message.run = describe_steps(b, plan, &plan->run, &message.n_run);
    return KEEP(b, message);
}

static void describe_form(struct builder *b, Bundle__Manifest *m, uint32_t position,
                          struct plan *const *plans, int count)
{
    for (int i = 0; i < b->form->guards.count; i++)
        expr_map_put(&b->guard_at, address_key(b, b->form->guards.items[i].message), i + 1);
    describe_interface(b, m);
    m->n_plans = (size_t)count;
    m->plans = POINTERS(b, count);
    for (int i = 0; i < count; i++) {
        m->plans[i] = describe_plan(b, plans[i]);
        borrow_buffers(b->shared, position, i, plans[i], m->plans[i]);
    }
    if (b->formulas->uses_key)
        need_feature(b, BUNDLE_FEATURE_RANDOM);
    m->n_features = (size_t)b->features.count;
    m->features = (char **)b->features.items;
    m->n_formulas = (size_t)b->formulas->table.count;
    m->formulas = b->formulas->table.items;
}

static void describe_whole(const struct graph *g, const struct shared *shared, Bundle__Manifest *m)
{
    m->producer = "clonx";
    m->precision = (char *)precision_name(g->precision);
    m->metadata = g->metadata ? metadata_message(g->arena, g->metadata) : NULL;
    m->n_weights = (size_t)shared->weights.count;
    m->weights = shared->weights.items;
    m->n_kernels = (size_t)shared->kernels.count;
    m->kernels = shared->kernels.items;
}

bool add_to_manifest(struct manifest *manifest, const struct form_list *forms,
                     const struct form *form, struct plan *const *plans, int count,
                     struct error *err)
{
    struct graph *g = form->graph;
    for (int i = 0; i < count; i++)
        if (plans[i]->nesting > BUNDLE_MAX_NESTING)
            return error_set(err, "branches and loops nest more than %d deep; flatten them",
                             BUNDLE_MAX_NESTING);
    if (manifest->forms.count == 0)
        manifest->shared.arena = g->arena;
    struct builder b = {.g = g,
                        .shared = &manifest->shared,
                        .forms = forms,
                        .form = form,
                        .guard_at = {.arena = g->arena},
                        .formulas = formulas_create(g)};
    Bundle__Manifest message = BUNDLE__MANIFEST__INIT;
    describe_form(&b, &message, (uint32_t)manifest->forms.count, plans, count);
    list_push(g->arena, &manifest->forms, KEEP(&b, message));
    describe_whole(g, &manifest->shared, manifest->forms.items[0]);
    if (b.formulas->unsupported) {
        return error_set(err,
                         "a size depends on %s, which cannot be computed when the model runs; fix "
                         "the inputs' shapes with `shape` or `dim`",
                         expr_to_text(g, b.formulas->unsupported));
    }
    return true;
}

bool build_manifest(struct graph *g, struct plan *const *plans, int count,
                    struct manifest *manifest, struct error *err)
{
    const struct form_list forms = only_form(g);
    *manifest = (struct manifest){0};
    return add_to_manifest(manifest, &forms, forms.items, plans, count, err);
}
