#include "runtime/bundle/validate.h"

#include "runtime/bundle/checker.h"
#include "runtime/bundle/format.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Each operation's result, then its operands: integer, real, or the same as operand 1. */
static const char *const signatures[] = {
    [BUNDLE__FORMULA_OP__FORMULA_CONSTANT] = "i",
    [BUNDLE__FORMULA_OP__FORMULA_SYMBOL] = "i",
    [BUNDLE__FORMULA_OP__FORMULA_ADD] = "iii",
    [BUNDLE__FORMULA_OP__FORMULA_MULTIPLY] = "iii",
    [BUNDLE__FORMULA_OP__FORMULA_FLOOR_DIVIDE] = "iii",
    [BUNDLE__FORMULA_OP__FORMULA_FLOOR_MODULO] = "iii",
    [BUNDLE__FORMULA_OP__FORMULA_MIN] = "iii",
    [BUNDLE__FORMULA_OP__FORMULA_MAX] = "iii",
    [BUNDLE__FORMULA_OP__FORMULA_LESS_EQUAL] = "iii",
    [BUNDLE__FORMULA_OP__FORMULA_EQUAL] = "iii",
    [BUNDLE__FORMULA_OP__FORMULA_SELECT] = "=i==",
    [BUNDLE__FORMULA_OP__FORMULA_REAL_CONSTANT] = "r",
    [BUNDLE__FORMULA_OP__FORMULA_TO_REAL] = "ri",
    [BUNDLE__FORMULA_OP__FORMULA_TO_INTEGER] = "ir",
    [BUNDLE__FORMULA_OP__FORMULA_TO_SINGLE] = "rr",
    [BUNDLE__FORMULA_OP__FORMULA_REAL_ADD] = "rrr",
    [BUNDLE__FORMULA_OP__FORMULA_REAL_MULTIPLY] = "rrr",
    [BUNDLE__FORMULA_OP__FORMULA_REAL_DIVIDE] = "rrr",
    [BUNDLE__FORMULA_OP__FORMULA_REAL_FLOOR] = "rr",
    [BUNDLE__FORMULA_OP__FORMULA_REAL_SQRT] = "rr",
    [BUNDLE__FORMULA_OP__FORMULA_REAL_LESS_EQUAL] = "irr",
    [BUNDLE__FORMULA_OP__FORMULA_VARIABLE] = "i",
    [BUNDLE__FORMULA_OP__FORMULA_FROM_SINGLE_BITS] = "ri",
    [BUNDLE__FORMULA_OP__FORMULA_RUN_KEY] = "i",
};

/* It runs before any formula or port has been checked. */
static void note_given_symbols(const struct clx_checker *c, const Bundle__Port *input)
{
    const Bundle__Manifest *manifest = c->manifest;
    for (size_t axis = 0; axis < input->n_dims; axis++) {
        if (input->dims[axis] >= manifest->n_formulas)
            continue;
        const Bundle__Formula *dim = manifest->formulas[input->dims[axis]];
        if (dim->op == BUNDLE__FORMULA_OP__FORMULA_SYMBOL &&
            (uint64_t)dim->integer < manifest->n_symbols)
            c->is_given[dim->integer] = true;
    }
}

static bool is_bound(const struct clx_checker *c, int64_t symbol)
{
    const Bundle__Symbol *range = c->manifest->symbols[symbol];
    return c->is_given[symbol] || range->min == range->max;
}

static uint8_t kind_in(const struct clx_checker *c, const Bundle__Formula *formula, char letter)
{
    if (letter == '=')
        return c->traits[formula->operands[1]] & IS_REAL;
    return letter == 'r' ? IS_REAL : 0;
}

static const char *check_formula(const struct clx_checker *c, size_t index)
{
    const Bundle__Formula *formula = c->manifest->formulas[index];
    if ((size_t)formula->op >= sizeof signatures / sizeof *signatures)
        return "a formula has an unknown operation";
    const char *signature = signatures[formula->op];
    if (formula->n_operands != strlen(signature) - 1)
        return "a formula has the wrong number of operands";
    for (size_t i = 0; i < formula->n_operands; i++)
        if (formula->operands[i] >= index)
            return "a formula's operand does not come before it";
    uint8_t traits = kind_in(c, formula, signature[0]);
    for (size_t i = 0; i < formula->n_operands; i++) {
        const uint8_t operand = c->traits[formula->operands[i]];
        if ((operand & IS_REAL) != kind_in(c, formula, signature[i + 1]))
            return "a formula mixes integers and reals";
        traits |= operand & ~IS_REAL;
    }
    if (formula->op == BUNDLE__FORMULA_OP__FORMULA_SYMBOL) {
        if ((uint64_t)formula->integer >= c->manifest->n_symbols)
            return "a formula names a symbol that does not exist";
        traits = is_bound(c, formula->integer) ? VARIES : VARIES | IS_UNBOUND;
    }
    if (formula->op == BUNDLE__FORMULA_OP__FORMULA_VARIABLE) {
        if ((uint64_t)formula->integer >= c->manifest->n_variables)
            return "a formula names a variable that does not exist";
        traits = VARIES | FOLLOWS_VARIABLES;
    }
    if (formula->op == BUNDLE__FORMULA_OP__FORMULA_RUN_KEY) {
        if ((uint64_t)formula->integer >= BUNDLE_KEY_WORDS)
            return "a formula names a word that a run's key does not have";
        traits = VARIES | FOLLOWS_VARIABLES;
    }
    c->traits[index] = traits;
    return NULL;
}

const char *clx_check_use(const struct clx_checker *c, uint32_t formula, unsigned barred)
{
    if (formula >= c->manifest->n_formulas)
        return "it refers to a formula that does not exist";
    if (c->traits[formula] & IS_REAL)
        return "it uses a real formula as a size";
    if (c->traits[formula] & IS_UNBOUND)
        return "it uses a symbol that no input gives a size";
    if (c->traits[formula] & barred & VARIES)
        return "it uses a symbol at load";
    if (c->traits[formula] & barred)
        return "it uses a variable before the run";
    return NULL;
}

static bool labels_fit(const Bundle__Port *port)
{
    const Bundle__Labels *labels = port->labels;
    if (labels->kind == BUNDLE__LABEL_KIND__LABELS_OF_ELEMENTS)
        return port->type == BUNDLE__ELEMENT_TYPE__ELEMENT_I64 && labels->n_integers == 0;
    return labels->kind == BUNDLE__LABEL_KIND__LABELS_OF_COLUMNS && port->n_dims > 0 &&
           (labels->n_texts == 0 || labels->n_integers == 0);
}

static const char *check_ports(const struct clx_checker *c, Bundle__Port *const *ports,
                               size_t count, unsigned barred)
{
    const char *flaw = NULL;
    for (size_t i = 0; !flaw && i < count; i++) {
        if (clx_type_bits((int32_t)ports[i]->type) == 0)
            return "a port has an unknown element type";
        if (ports[i]->labels && !labels_fit(ports[i]))
            return "a port has labels that do not fit it";
        for (size_t axis = 0; !flaw && axis < ports[i]->n_dims; axis++)
            flaw = clx_check_use(c, ports[i]->dims[axis], barred);
    }
    return flaw;
}

static const char *check_requirements(const struct clx_checker *c, Bundle__Requirement *const *list,
                                      size_t count)
{
    const char *flaw = NULL;
    for (size_t i = 0; !flaw && i < count; i++)
        flaw = clx_check_use(c, list[i]->holds, FOLLOWS_VARIABLES);
    return flaw;
}

static const char *check_state(const struct clx_checker *c, size_t index)
{
    const Bundle__Manifest *manifest = c->manifest;
    if (manifest->n_states > manifest->n_inputs || manifest->n_states > manifest->n_outputs)
        return "it has more states than ports";
    const Bundle__State *state = manifest->states[index];
    const Bundle__Port *input = manifest->inputs[clx_state_port(manifest, CLONX_INPUT, index)];
    const Bundle__Port *output = manifest->outputs[clx_state_port(manifest, CLONX_OUTPUT, index)];
    if (input->type != output->type || input->n_dims != output->n_dims)
        return "a state's input and output differ in type or rank";
    if (state->n_start_dims != (state->must_be_set ? 0 : input->n_dims))
        return "a state starts with the wrong rank";
    if (state->appends &&
        (state->axis >= input->n_dims || clx_type_bits((int32_t)input->type) < CHAR_BIT))
        return "a state cannot grow in place as it says";
    const char *flaw = NULL;
    for (size_t axis = 0; !flaw && axis < state->n_start_dims; axis++)
        flaw = clx_check_use(c, state->start_dims[axis], FOLLOWS_VARIABLES);
    return flaw;
}

static const char *check_buffer(const struct clx_checker *c, const Bundle__Buffer *buffer)
{
    size_t limit = SIZE_MAX;
    switch (buffer->kind) {
    case BUNDLE__BUFFER_KIND__BUFFER_INPUT:
        limit = c->manifest->n_inputs;
        break;
    case BUNDLE__BUFFER_KIND__BUFFER_OUTPUT:
        limit = c->manifest->n_outputs;
        break;
    case BUNDLE__BUFFER_KIND__BUFFER_WEIGHT:
        limit = c->manifest->n_weights;
        break;
    case BUNDLE__BUFFER_KIND__BUFFER_PACKED:
    case BUNDLE__BUFFER_KIND__BUFFER_ARENA:
    case BUNDLE__BUFFER_KIND__BUFFER_FAULT:
    case BUNDLE__BUFFER_KIND__BUFFER_COUNTER:
    case BUNDLE__BUFFER_KIND__BUFFER_BORROWED: /* it is checked as it is loaded */
        break;
    default:
        return "a buffer has an unknown kind";
    }
    if (buffer->index >= limit)
        return "a buffer names a port or weight that does not exist";
    return clx_check_use(c, buffer->bytes, clx_is_shared(buffer) ? VARIES : FOLLOWS_VARIABLES);
}

static const char *check_output_buffers(const struct clx_checker *c, const Bundle__Plan *plan)
{
    memset(c->output_buffers, 0, c->manifest->n_outputs * sizeof *c->output_buffers);
    for (size_t i = 0; i < plan->n_buffers; i++)
        if (plan->buffers[i]->kind == BUNDLE__BUFFER_KIND__BUFFER_OUTPUT)
            c->output_buffers[plan->buffers[i]->index]++;
    for (size_t i = 0; i < c->manifest->n_outputs; i++)
        if (c->output_buffers[i] != 1)
            return "a plan does not have one buffer for each output";
    return NULL;
}

static bool lists_kernels(const Bundle__Manifest *manifest, const Bundle__Program *program)
{
    for (size_t i = 0; i < program->n_kernels; i++)
        if (program->kernels[i] >= manifest->n_kernels)
            return false;
    return program->n_are_likely == program->n_kernels;
}

static const char *check_building(const Bundle__Manifest *manifest, const Bundle__Plan *plan)
{
    for (size_t i = 0; i < plan->n_binary_edits; i++)
        if (!plan->binary_edits[i]->find[0])
            return "an edit has nothing to find";
    for (size_t i = 0; i < plan->n_self_checks; i++)
        if (plan->self_checks[i] >= manifest->n_kernels)
            return "a self-check names a kernel that does not exist";
    for (size_t i = 0; i < plan->n_programs; i++)
        if (!lists_kernels(manifest, plan->programs[i]))
            return "a program holds a kernel that does not exist";
    return NULL;
}

static const char *check_plan(const struct clx_checker *c, const Bundle__Plan *plan)
{
    if ((uint32_t)plan->suits > BUNDLE__DEVICE_KIND__DEVICE_CPU)
        return "a plan suits an unknown kind of device";
    const char *flaw = check_requirements(c, plan->requirements, plan->n_requirements);
    for (size_t i = 0; !flaw && i < plan->n_buffers; i++)
        flaw = check_buffer(c, plan->buffers[i]);
    if (!flaw)
        flaw = clx_check_steps(c, plan);
    if (!flaw)
        flaw = check_building(c->manifest, plan);
    return flaw ? flaw : check_output_buffers(c, plan);
}

static bool is_in_order(const Bundle__Symbol *symbol)
{
    return symbol->min <= symbol->typical && symbol->typical <= symbol->max;
}

static const char *check_tables(const Bundle__Manifest *manifest, uint64_t weight_bytes)
{
    for (size_t i = 0; i < manifest->n_symbols; i++)
        if (manifest->symbols[i]->min < 0 || !is_in_order(manifest->symbols[i]))
            return "a symbol's sizes are out of order";
    for (size_t i = 0; i < manifest->n_variables; i++)
        if (!is_in_order(manifest->variables[i]))
            return "a variable's values are out of order";
    for (size_t i = 0; i < manifest->n_weights; i++) {
        const Bundle__Weight *weight = manifest->weights[i];
        if (weight->offset > weight_bytes || weight->bytes > weight_bytes - weight->offset)
            return "a weight lies outside its section";
    }
    for (size_t i = 0; i < manifest->n_kernels; i++)
        if (manifest->kernels[i]->group_size == 0)
            return "a kernel has no group size";
    return manifest->n_plans == 0 ? "it has no plan" : NULL;
}

static const char *check_manifest(const struct clx_checker *c, uint64_t weight_bytes)
{
    const Bundle__Manifest *manifest = c->manifest;
    for (size_t i = 0; i < manifest->n_inputs; i++)
        note_given_symbols(c, manifest->inputs[i]);
    const char *flaw = check_tables(manifest, weight_bytes);
    for (size_t i = 0; !flaw && i < manifest->n_formulas; i++)
        flaw = check_formula(c, i);
    if (!flaw)
        flaw = check_ports(c, manifest->inputs, manifest->n_inputs, FOLLOWS_VARIABLES);
    if (!flaw)
        flaw = check_ports(c, manifest->outputs, manifest->n_outputs, 0);
    if (!flaw)
        flaw = check_requirements(c, manifest->requirements, manifest->n_requirements);
    for (size_t i = 0; !flaw && i < manifest->n_states; i++)
        flaw = check_state(c, i);
    for (size_t i = 0; !flaw && i < manifest->n_plans; i++)
        flaw = check_plan(c, manifest->plans[i]);
    return flaw;
}

static clonx_error *check_bundle(const struct clx_checker *c, struct clx_bundle *bundle)
{
    if (!c->traits || !c->is_given || !c->variable_scopes || !c->formula_scopes ||
        !c->output_buffers)
        return clx_out_of_memory();
    const char *flaw = check_manifest(c, bundle->weight_bytes);
    for (size_t i = 0; i < c->manifest->n_formulas; i++) {
        bundle->varies[i] = c->traits[i] & VARIES;
        bundle->follows_variables[i] = c->traits[i] & FOLLOWS_VARIABLES;
    }
    return flaw ? clx_invalid_bundle(flaw) : NULL;
}

static bool is_known_feature(const char *name)
{
    static const char *const known[] = {BUNDLE_FEATURE_STATE, BUNDLE_FEATURE_LABELS,
                                        BUNDLE_FEATURE_RANDOM, BUNDLE_FEATURE_TICKETS};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(name, known[i]) == 0)
            return true;
    return false;
}

clonx_error *clx_validate(struct clx_bundle *bundle)
{
    const Bundle__Manifest *manifest = bundle->manifest;
    for (size_t i = 0; i < manifest->n_features; i++)
        if (!is_known_feature(manifest->features[i]))
            return clx_error(CLONX_TOO_NEW,
                             "the bundle needs the feature '%s', which this clonx lacks; upgrade "
                             "clonx, or compile the model again with this version",
                             manifest->features[i]);
    const struct clx_checker c = {
        .manifest = manifest,
        .traits = calloc(manifest->n_formulas + 1, sizeof *c.traits),
        .is_given = calloc(manifest->n_symbols + 1, sizeof *c.is_given),
        .variable_scopes = calloc(manifest->n_variables + 1, sizeof *c.variable_scopes),
        .formula_scopes = calloc(manifest->n_formulas + 1, sizeof *c.formula_scopes),
        .output_buffers = calloc(manifest->n_outputs + 1, sizeof *c.output_buffers)};
    clonx_error *error = check_bundle(&c, bundle);
    free(c.traits);
    free(c.is_given);
    free(c.variable_scopes);
    free(c.formula_scopes);
    free(c.output_buffers);
    return error;
}

static bool has_same_types(Bundle__Port *const *a, Bundle__Port *const *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (a[i]->type != b[i]->type)
            return false;
    return true;
}

static bool has_same_states(const Bundle__Manifest *a, const Bundle__Manifest *b)
{
    for (size_t i = 0; i < a->n_states; i++) {
        const size_t input = clx_state_port(a, CLONX_INPUT, i);
        if (a->states[i]->appends != b->states[i]->appends ||
            a->states[i]->axis != b->states[i]->axis ||
            a->inputs[input]->n_dims != b->inputs[input]->n_dims)
            return false;
    }
    return true;
}

clonx_error *clx_validate_form(const Bundle__Manifest *first, const Bundle__Manifest *form)
{
    const bool is_alike = form->n_plans == first->n_plans && form->n_inputs == first->n_inputs &&
                          form->n_outputs == first->n_outputs &&
                          form->n_states == first->n_states && has_same_states(first, form) &&
                          has_same_types(first->inputs, form->inputs, form->n_inputs) &&
                          has_same_types(first->outputs, form->outputs, form->n_outputs);
    return is_alike ? NULL : clx_invalid_bundle("its forms differ in their ports or plans");
}

clonx_error *clx_invalid_bundle(const char *flaw)
{
    return clx_error(CLONX_DAMAGED,
                     "the bundle is invalid: %s; remake it with `clonx compile`, and report a bug "
                     "if that does not help",
                     flaw);
}
