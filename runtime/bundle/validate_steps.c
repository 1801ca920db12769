/* Checks that steps nest, name only what exists, and use a variable only where it has a value. */
#include "runtime/bundle/checker.h"
#include "runtime/bundle/format.h"

#include <string.h>

/* In place of a run step's position. */
#define AT_LOAD SIZE_MAX

static bool sets_variable(const Bundle__Step *step)
{
    return step->kind == BUNDLE__STEP_KIND__STEP_READ || step->kind == BUNDLE__STEP_KIND__STEP_SET;
}

static bool has_body(const Bundle__Step *step)
{
    return step->kind == BUNDLE__STEP_KIND__STEP_IF || step->kind == BUNDLE__STEP_KIND__STEP_WHILE;
}

static const char *begin_scopes(const struct clx_checker *c, const Bundle__Step *step,
                                struct clx_scope scope)
{
    for (size_t i = 0; i < step->n_variables; i++) {
        if (step->variables[i] >= c->manifest->n_variables)
            return "a step sets a variable that does not exist";
        if (c->variable_scopes[step->variables[i]].end == 0)
            c->variable_scopes[step->variables[i]] = scope;
    }
    return NULL;
}

/* A variable has a value from the first step that sets it to the end of the body round that. */
static const char *scope_variables(const struct clx_checker *c, const Bundle__Plan *plan,
                                   struct clx_scope body, int depth)
{
    if (depth > BUNDLE_MAX_NESTING)
        return "its steps nest too deeply";
    const char *flaw = NULL;
    for (size_t i = body.first; !flaw && i < body.end; i += 1 + (size_t)plan->run[i]->length) {
        const Bundle__Step *step = plan->run[i];
        if (step->length > (has_body(step) ? body.end - i - 1 : 0))
            return "a step's body does not fit";
        if (has_body(step))
            flaw = scope_variables(c, plan, (struct clx_scope){i + 1, i + 1 + step->length},
                                   depth + 1);
        else if (sets_variable(step))
            flaw =
                begin_scopes(c, step, (struct clx_scope){i + 1, depth == 0 ? SIZE_MAX : body.end});
    }
    return flaw;
}

static void scope_formulas(const struct clx_checker *c)
{
    for (size_t i = 0; i < c->manifest->n_formulas; i++) {
        const Bundle__Formula *formula = c->manifest->formulas[i];
        struct clx_scope scope = {0, SIZE_MAX};
        if (formula->op == BUNDLE__FORMULA_OP__FORMULA_VARIABLE)
            scope = c->variable_scopes[formula->integer];
        for (size_t k = 0; k < formula->n_operands; k++) {
            const struct clx_scope operand = c->formula_scopes[formula->operands[k]];
            scope.first = operand.first > scope.first ? operand.first : scope.first;
            scope.end = operand.end < scope.end ? operand.end : scope.end;
        }
        c->formula_scopes[i] = scope;
    }
}

static const char *check_use_at(const struct clx_checker *c, uint32_t formula, size_t position)
{
    const char *flaw = clx_check_use(c, formula, position == AT_LOAD ? VARIES : 0);
    if (flaw || position == AT_LOAD)
        return flaw;
    const struct clx_scope scope = c->formula_scopes[formula];
    if (position < scope.first || position >= scope.end)
        return "it uses a variable where no step is sure to have set it";
    return NULL;
}

static const char *check_argument(const struct clx_checker *c, const Bundle__Plan *plan,
                                  const Bundle__Argument *argument, size_t position)
{
    if (argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_INT ||
        argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_LONG)
        return check_use_at(c, argument->index, position);
    if (argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BY_TICKET && position != AT_LOAD)
        return NULL;
    if (argument->kind != BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER)
        return "an argument has an unknown kind";
    if (argument->index >= plan->n_buffers)
        return "an argument names a buffer that does not exist";
    if (position == AT_LOAD && !clx_is_shared(plan->buffers[argument->index]))
        return "a prepare step uses a session's buffer";
    return NULL;
}

static const char *check_launch(const struct clx_checker *c, const Bundle__Plan *plan,
                                const Bundle__Step *step, size_t position)
{
    if (step->kernel >= c->manifest->n_kernels)
        return "a step names a kernel that does not exist";
    const char *flaw = check_use_at(c, step->items, position);
    if (!flaw && step->is_substitute)
        flaw = check_use_at(c, step->formula, position);
    const uint32_t work[] = {step->flops, step->bytes_moved};
    for (size_t i = 0; !flaw && i < 2; i++)
        flaw =
            position == AT_LOAD ? clx_check_use(c, work[i], 0) : check_use_at(c, work[i], position);
    for (size_t i = 0; !flaw && i < step->n_arguments; i++)
        flaw = check_argument(c, plan, step->arguments[i], position);
    return flaw;
}

static const char *check_own_buffer(const Bundle__Plan *plan, uint32_t buffer)
{
    if (buffer >= plan->n_buffers)
        return "a step names a buffer that does not exist";
    if (plan->buffers[buffer]->kind != BUNDLE__BUFFER_KIND__BUFFER_ARENA &&
        plan->buffers[buffer]->kind != BUNDLE__BUFFER_KIND__BUFFER_OUTPUT)
        return "a step grows or moves a buffer that is no arena or output";
    return NULL;
}

static const char *check_values(const struct clx_checker *c, const Bundle__Step *step,
                                size_t position)
{
    const char *flaw =
        step->n_values == step->n_variables ? NULL : "a step has no one value for each variable";
    for (size_t i = 0; !flaw && i < step->n_values; i++)
        flaw = check_use_at(c, step->values[i], position);
    return flaw;
}

static const char *check_run_step(const struct clx_checker *c, const Bundle__Plan *plan,
                                  size_t position)
{
    const Bundle__Step *step = plan->run[position];
    const char *flaw = NULL;
    if (step->kind != BUNDLE__STEP_KIND__STEP_LAUNCH && step->n_arguments > 0)
        flaw = "a step that launches nothing has arguments";
    if (step->is_substitute && (step->kind != BUNDLE__STEP_KIND__STEP_LAUNCH || position == 0 ||
                                plan->run[position - 1]->kind != BUNDLE__STEP_KIND__STEP_LAUNCH))
        return "a substitute follows no launch";
    switch (step->kind) {
    case BUNDLE__STEP_KIND__STEP_LAUNCH:
        return check_launch(c, plan, step, position);
    case BUNDLE__STEP_KIND__STEP_READ:
        return step->source < plan->n_buffers ? flaw : "a step reads a buffer that does not exist";
    case BUNDLE__STEP_KIND__STEP_SET:
        return flaw ? flaw : check_values(c, step, position);
    case BUNDLE__STEP_KIND__STEP_MOVE:
        flaw = flaw ? flaw : check_own_buffer(plan, step->source);
        return flaw ? flaw : check_own_buffer(plan, step->target);
    case BUNDLE__STEP_KIND__STEP_RESERVE:
    case BUNDLE__STEP_KIND__STEP_EXTEND:
        flaw = flaw ? flaw : check_own_buffer(plan, step->target);
        break;
    case BUNDLE__STEP_KIND__STEP_CHECK:
    case BUNDLE__STEP_KIND__STEP_IF:
    case BUNDLE__STEP_KIND__STEP_WHILE:
        break;
    default:
        return "a step has an unknown kind";
    }
    return flaw ? flaw : check_use_at(c, step->formula, position);
}

const char *clx_check_steps(const struct clx_checker *c, const Bundle__Plan *plan)
{
    const Bundle__Manifest *manifest = c->manifest;
    memset(c->variable_scopes, 0, manifest->n_variables * sizeof *c->variable_scopes);
    const char *flaw = scope_variables(c, plan, (struct clx_scope){0, plan->n_run}, 0);
    scope_formulas(c);
    for (size_t i = 0; !flaw && i < plan->n_prepare; i++)
        flaw = plan->prepare[i]->kind == BUNDLE__STEP_KIND__STEP_LAUNCH
                   ? check_launch(c, plan, plan->prepare[i], AT_LOAD)
                   : "a prepare step is not a launch";
    for (size_t i = 0; !flaw && i < plan->n_run; i++)
        flaw = check_run_step(c, plan, i);
    for (size_t i = 0; !flaw && i < manifest->n_outputs; i++)
        for (size_t axis = 0; !flaw && axis < manifest->outputs[i]->n_dims; axis++)
            flaw = check_use_at(c, manifest->outputs[i]->dims[axis], plan->n_run);
    return flaw;
}
