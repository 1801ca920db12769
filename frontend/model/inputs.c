/* The graph's inputs, and the symbols that stand for their open dimensions. */
#include "base/writer.h"
#include "frontend/files/packing.h"
#include "frontend/files/tensor.h"
#include "frontend/model/model.h"
#include "ir/text.h"

#include <inttypes.h>
#include <string.h>

enum {
    TYPICAL_BATCH = 1,
    TYPICAL_IMAGE_SIDE = 224,
    TYPICAL_LENGTH = 128
};

struct declarer {
    struct scope *scope;
    struct slot_list slots;
    struct graph *g;
    const struct frontend_options *options;
    struct names dims;       /* of struct dim_option: the range of every name so far */
    struct names fixed_dims; /* of int64_t: the named ones that `shape` decides */
    struct names fed_dims;   /* of expr: the named ones that the prelude decides */
    struct writer dim_names; /* for a message */
};

static bool is_fixed(const Onnx__TensorShapeProto__Dimension *dim)
{
    return dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
           dim->dim_value >= 0;
}

/* Converters write "?", "None" and "-1" for sizes that have nothing to do with one another. */
static const char *dim_name(const Onnx__TensorShapeProto__Dimension *dim)
{
    static const char *const anonymous[] = {"", "?", "None", "-1"};
    if (dim->value_case != ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM)
        return NULL;
    for (int i = 0; i < COUNT_OF(anonymous); i++)
        if (strcmp(dim->dim_param, anonymous[i]) == 0)
            return NULL;
    return dim->dim_param;
}

static const char *slot_dim_name(const struct slot *slot, int d)
{
    return slot->is_element ? NULL : dim_name(slot->type->shape->dim[d]);
}

static bool find_input(const struct declarer *declarer, const char *option, const char *name,
                       struct slot **input, struct error *err)
{
    struct writer known = {.arena = declarer->g->arena};
    for (int i = 0; i < declarer->slots.count; i++) {
        *input = &declarer->slots.items[i];
        if (strcmp((*input)->name, name) == 0)
            return !(*input)->is_fed ||
                   error_of_option(err, option, name,
                                   "`pre` computes that input; name one of its own");
        if (!(*input)->has_default)
            writer_printf(&known, "%s'%s'", known.length > 0 ? ", " : "", (*input)->name);
    }
    return error_of_option(err, option, name, "the model has no such input; it has %s",
                           known.length > 0 ? writer_text(&known) : "none");
}

/* Runtimes do not hold the elements of a sequence, or a scalar, to their declared shape, and models
 * rely on that. */
static bool is_held_to_shape(const struct slot *input)
{
    return !input->is_element && input->type->shape && input->type->shape->n_dim > 0;
}

/* Whether sizes from the options fit what the model declares. */
static bool check_dims(const struct slot *input, int rank, const int64_t *dims, struct error *err)
{
    const Onnx__TypeProto__Tensor *type = input->type;
    const bool is_held = is_held_to_shape(input);
    int64_t sizes[MAX_RANK];
    int64_t count = 0;
    if (is_held && type->shape->n_dim != (size_t)rank)
        return error_set(err, "the input has rank %zu, not %d", type->shape->n_dim, rank);
    for (int d = 0; d < rank; d++) {
        sizes[d] = dims[d] == OPEN_SIZE ? 1 : dims[d];
        if (is_held && dims[d] != OPEN_SIZE && is_fixed(type->shape->dim[d]) &&
            type->shape->dim[d]->dim_value != dims[d])
            return error_set(err, "the model fixes dimension %d at %" PRId64 ", not %" PRId64, d,
                             type->shape->dim[d]->dim_value, dims[d]);
    }
    return count_elements(sizes, (size_t)rank, &count, err);
}

static bool bind_input(struct declarer *declarer, const struct host_tensor *tensor,
                       struct error *err)
{
    struct slot *input = NULL;
    if (!find_input(declarer, "bind", tensor->name, &input, err))
        return false;
    if (!check_dims(input, tensor->rank, tensor->dims, err))
        return error_blame(err, "bind", tensor->name);
    struct host_tensor port = {.name = input->name};
    struct host_tensor value = *tensor;
    struct arena *arena = declarer->g->arena;
    if (!dtype_from_onnx(input->type->elem_type, &port.type, err))
        return error_blame(err, "bind", tensor->name);
    if (!tensor_match_type(arena, &port, &value, err))
        return error_of_option(err, "bind", tensor->name,
                               "%s; give a value of the input's own type",
                               arena_printf(arena, "%s", err->message));
    if (value.type != tensor->type)
        notice_add(arena, declarer->scope->lowering->notices,
                   (struct concern){.option = "bind", .subject = tensor->name},
                   "`bind` %s: converted from %s to %s", tensor->name, tensor_type_text(tensor),
                   tensor_type_text(&value));
    input->value = tensor_to_constant(declarer->g, &value);
    input->value->name = input->name;
    return true;
}

static bool feed_input(struct declarer *declarer, const char *name, struct error *err)
{
    struct slot *input = NULL;
    if (!find_input(declarer, "feed", name, &input, err))
        return false;
    input->is_given = true;
    return !input->value ||
           error_of_option(err, "feed", name, "`bind` makes it a constant; drop one of the two");
}

/* A named dimension that `shape` fixes is fixed in the other inputs too. */
static bool note_shape_option(struct declarer *declarer, struct shape_option *option,
                              struct error *err)
{
    struct slot *input = NULL;
    if (!find_input(declarer, "shape", option->input, &input, err))
        return false;
    if (!check_dims(input, option->rank, option->dims, err))
        return error_blame(err, "shape", option->input);
    const Onnx__TensorShapeProto *shape = input->type->shape;
    for (int d = 0; shape && d < option->rank && (size_t)d < shape->n_dim; d++)
        if (slot_dim_name(input, d) && option->dims[d] != OPEN_SIZE)
            names_set(declarer->g->arena, &declarer->fixed_dims, slot_dim_name(input, d),
                      &option->dims[d]);
    return true;
}

static int64_t guess_typical_size(int d, int rank)
{
    if (d == 0)
        return TYPICAL_BATCH;
    return rank == 4 && d >= 2 ? TYPICAL_IMAGE_SIDE : TYPICAL_LENGTH;
}

static const struct dim_option *range_of_name(struct declarer *declarer, const char *name,
                                              int64_t typical)
{
    struct arena *arena = declarer->g->arena;
    struct dim_option *range = names_find(&declarer->dims, name);
    if (range)
        return range;
    range =
        arena_copy(arena, &(struct dim_option){name, 0, typical, SYMBOL_UNBOUNDED}, sizeof *range);
    for (int i = 0; i < declarer->options->dims.count; i++)
        if (strcmp(declarer->options->dims.items[i].name, name) == 0)
            *range = declarer->options->dims.items[i];
    names_set(arena, &declarer->dims, name, range);
    writer_printf(&declarer->dim_names, "%s'%s'", declarer->dims.count > 1 ? ", " : "", name);
    return range;
}

/* A name gives a range. It does not make sizes equal, so each dimension has a symbol of its own. */
static expr open_dim(struct declarer *declarer, const char *name, const char *own_name,
                     int64_t typical)
{
    struct graph *g = declarer->g;
    const int64_t *fixed = names_find(&declarer->fixed_dims, name);
    if (fixed)
        return expr_index(g, *fixed);
    const expr fed = names_find(&declarer->fed_dims, name);
    if (fed && expr_is_const(fed))
        return fed;
    if (fed && fed->op == OP_SYMBOL && fed->moment == 0)
        name = symbol_label(g, fed);
    const bool is_taken = (fed && fed->op == OP_SYMBOL) || names_find(&declarer->dims, name);
    const struct dim_option *range =
        range_of_name(declarer, name, fed ? typical_size(g, fed) : typical);
    if (range->min == range->max)
        return expr_index(g, range->min);
    const expr symbol =
        graph_add_symbol(g, is_taken ? own_name : name, range->min, range->typical, range->max);
    g->symbols.items[symbol->number].label = is_taken ? name : NULL;
    return symbol;
}

/* ONNX Runtime takes any shape for what is declared a scalar, and programs give it a vector. */
static void guess_scalar(struct declarer *declarer, const char *input, struct shape *shape)
{
    struct graph *g = declarer->g;
    const struct flip *flip = NULL;
    add_guess(g->arena, declarer->scope->lowering->guesses, input, &flip)->is_rare = true;
    if (flip)
        shape->dims[shape->rank++] =
            graph_add_symbol(g, arena_printf(g->arena, "%s_dim0", input), 0, 1, SYMBOL_UNBOUNDED);
}

static const struct shape_option *find_shape_option(const struct declarer *declarer,
                                                    const char *input)
{
    for (int i = declarer->options->shapes.count - 1; i >= 0; i--)
        if (strcmp(declarer->options->shapes.items[i].input, input) == 0)
            return &declarer->options->shapes.items[i];
    return NULL;
}

static expr choose_dim(struct declarer *declarer, const struct slot *slot, bool is_declared, int d,
                       int rank)
{
    struct graph *g = declarer->g;
    if (is_declared && is_fixed(slot->type->shape->dim[d]))
        return expr_index(g, slot->type->shape->dim[d]->dim_value);
    const char *own_name = arena_printf(g->arena, "%s_dim%d", slot->name, d);
    const char *name = is_declared ? slot_dim_name(slot, d) : NULL;
    return open_dim(declarer, name ? name : own_name, own_name, guess_typical_size(d, rank));
}

/* The sizes that `shape` leaves open are as the model declares them. */
static bool choose_shape(struct declarer *declarer, const struct slot *slot, struct shape *shape,
                         struct error *err)
{
    const struct shape_option *option = find_shape_option(declarer, slot->name);
    const Onnx__TensorShapeProto *declared = slot->type->shape;
    int64_t smallest[MAX_RANK];
    int64_t count = 0;
    if (!option && !declared)
        return error_ask_for(err, "shape", slot->name,
                             "the model does not give its rank; add `shape`");
    if (!option && declared->n_dim > MAX_RANK)
        return error_set(err, "rank %zu is over the limit of %d", declared->n_dim, MAX_RANK);
    shape->rank = option ? option->rank : (int)declared->n_dim;
    const bool is_declared = !option || is_held_to_shape(slot);
    for (int d = 0; d < shape->rank; d++) {
        shape->dims[d] = option && option->dims[d] != OPEN_SIZE
                             ? expr_index(declarer->g, option->dims[d])
                             : choose_dim(declarer, slot, is_declared, d, shape->rank);
        smallest[d] = shape->dims[d]->min;
    }
    if (!count_elements(smallest, (size_t)shape->rank, &count, err))
        return false;
    if (!option && shape->rank == 0)
        guess_scalar(declarer, slot->name, shape);
    return true;
}

static bool fits_declared_dim(struct declarer *declarer, const struct slot *slot, int d)
{
    struct graph *g = declarer->g;
    const Onnx__TensorShapeProto__Dimension *dim = slot->type->shape->dim[d];
    const char *name = dim_name(dim);
    expr size = slot->value->shape.dims[d];
    if (name && !names_find(&declarer->fed_dims, name))
        names_set(g->arena, &declarer->fed_dims, name, (void *)size);
    if (!is_fixed(dim))
        return true;
    return graph_require_equal(
        g, size, expr_index(g, dim->dim_value),
        arena_printf(g->arena, "`pre` must give axis %d of input '%s' the size %" PRId64, d,
                     slot->name, dim->dim_value));
}

static bool take_from_prelude(struct declarer *declarer, struct slot *slot, struct error *err)
{
    slot->value = names_find(&declarer->scope->lowering->fed, slot->name);
    slot->is_fed = slot->value != NULL;
    if (!slot->is_fed)
        return true;
    const Onnx__TensorShapeProto *declared = slot->type->shape;
    const char *type = onnx_type_name(slot->type->elem_type);
    const struct shape *shape = &slot->value->shape;
    if (strcmp(type, dtype_name(slot->value->type)) != 0)
        return error_set(err, "it is %s and `pre` gives it %s; end that model with a Cast", type,
                         dtype_name(slot->value->type));
    if (declared && declared->n_dim != (size_t)shape->rank)
        return error_set(err, "it has rank %zu and `pre` gives it %s; reshape it there",
                         declared->n_dim, shape_to_text(declarer->g, shape));
    for (int d = 0; declared && d < shape->rank; d++)
        if (!fits_declared_dim(declarer, slot, d))
            return error_set(err,
                             "its axis %d has size %" PRId64 " and `pre` gives it %s; resize or "
                             "transpose it there",
                             d, declared->dim[d]->dim_value, shape_to_text(declarer->g, shape));
    return true;
}

/* Only the prelude's inputs can have taken a name. */
static bool check_names_free(const struct declarer *declarer, struct error *err)
{
    for (int i = 0; i < declarer->g->inputs.count; i++)
        for (int j = 0; j < declarer->slots.count; j++) {
            const struct slot *slot = &declarer->slots.items[j];
            if (!slot->is_fed && strcmp(slot->name, declarer->g->inputs.items[i].name) == 0)
                return error_set(err, "input '%s': `pre` has an input of that name too; rename one",
                                 slot->name);
        }
    return true;
}

static bool declare_input(struct declarer *declarer, struct slot *slot, struct error *err)
{
    enum dtype type = TYPE_F32;
    struct shape shape = {0};
    if (slot->value || (slot->has_default && !slot->is_given))
        return true;
    if (slot->type->elem_type == ONNX__TENSOR_PROTO__DATA_TYPE__STRING)
        return error_set(
            err, "element type 8 (string) is not supported in an input, since no kernel reads "
                 "text; encode the strings as integers first, and export the model for those");
    if (!dtype_from_onnx(slot->type->elem_type, &type, err))
        return false;
    if (!choose_shape(declarer, slot, &shape, err))
        return false;
    slot->value = add_input(declarer->g, slot->name, type, &shape);
    return true;
}

static bool check_dim_applied(const struct declarer *declarer, const struct dim_option *option,
                              struct error *err)
{
    const int64_t *fixed = names_find(&declarer->fixed_dims, option->name);
    if (fixed && (*fixed < option->min || *fixed > option->max))
        return error_of_option(err, "dim", option->name,
                               "`shape` fixes it at %" PRId64 "; drop one of the two", *fixed);
    struct lowering *lowering = declarer->scope->lowering;
    const bool is_known = fixed || names_find(&declarer->dims, option->name);
    if (is_known && lowering->is_prelude)
        names_set(declarer->g->arena, &lowering->prelude_dims, option->name, (void *)option);
    if (!is_known && !lowering->is_prelude && !names_find(&lowering->prelude_dims, option->name))
        return error_of_option(
            err, "dim", option->name, "the inputs have no such open dimension; they have %s",
            declarer->dims.count > 0 ? writer_text(&declarer->dim_names) : "none");
    return true;
}

/* Gives each input the values of its slots. */
static void define_inputs(const struct declarer *declarer)
{
    for (int i = 0; i < declarer->slots.count; i++) {
        const struct slot *slot = &declarer->slots.items[i];
        if (!slot->value)
            continue;
        list_push(declarer->g->arena, &slot->datum->tensors, slot->value);
        if (slot->has_default)
            scope_define(declarer->scope, slot->name, slot->datum);
    }
}

bool declare_inputs(struct scope *scope, struct error *err)
{
    const struct frontend_options *options = scope->lowering->options;
    struct declarer declarer = {.scope = scope, .g = scope->lowering->g, .options = options};
    declarer.dim_names.arena = declarer.g->arena;
    bool ok = list_slots(scope, &declarer.slots, err);
    for (int i = 0; ok && i < declarer.slots.count; i++)
        ok = take_from_prelude(&declarer, &declarer.slots.items[i], err) ||
             error_wrap(err, "input '%s'", declarer.slots.items[i].name);
    ok = ok && check_names_free(&declarer, err);
    for (int i = 0; ok && i < options->bindings.count; i++)
        ok = bind_input(&declarer, &options->bindings.items[i], err);
    for (int i = 0; ok && i < options->fed_defaults.count; i++)
        ok = feed_input(&declarer, options->fed_defaults.items[i], err);
    for (int i = 0; ok && i < options->shapes.count; i++)
        ok = note_shape_option(&declarer, &options->shapes.items[i], err);
    for (int i = 0; ok && i < declarer.slots.count; i++)
        ok = declare_input(&declarer, &declarer.slots.items[i], err) ||
             error_wrap(err, "input '%s'", declarer.slots.items[i].name);
    for (int i = 0; ok && i < options->dims.count; i++)
        ok = check_dim_applied(&declarer, &options->dims.items[i], err);
    define_inputs(&declarer);
    return ok;
}
