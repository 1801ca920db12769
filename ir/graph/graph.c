#include "ir/graph.h"

#include "ir/expr/pool.h"
#include "ir/region.h"

struct graph *graph_create(struct arena *arena)
{
    struct graph *g = arena_alloc(arena, sizeof *g);
    g->arena = arena;
    g->pool = arena_alloc(arena, sizeof *g->pool);
    return g;
}

struct node_list take_nodes(struct graph *g)
{
    const struct node_list nodes = g->nodes;
    g->nodes = (struct node_list){0};
    return nodes;
}

static expr add_symbol(struct graph *g, int moment, const char *name, struct size_range range)
{
    expr size = pool_intern(g, &(struct expr_node){.op = OP_SYMBOL,
                                                   .type = TYPE_INDEX,
                                                   .number = g->symbols.count,
                                                   .moment = moment,
                                                   .min = range.min,
                                                   .max = range.max});
    list_push(g->arena, &g->symbols,
              ((struct symbol){name, range.min, range.max, range.typical, size, NULL}));
    return size;
}

expr graph_add_symbol(struct graph *g, const char *name, int64_t min, int64_t typical, int64_t max)
{
    return add_symbol(g, 0, name, (struct size_range){min, typical, max});
}

expr graph_add_late_symbol(struct graph *g, const struct node *definer, const char *name,
                           struct size_range range)
{
    return add_symbol(g, definer->moment, name, range);
}

expr graph_key_word(struct graph *g, int word)
{
    if (!g->key[word])
        g->key[word] = graph_add_symbol(g, arena_printf(g->arena, "run_key_%d", word), 0, 1,
                                        (1 << KEY_WORD_BITS) - 1);
    return g->key[word];
}

int graph_add_fault(struct graph *g, const char *message)
{
    return graph_add_fault_with_option(g, message, NULL);
}

int graph_add_fault_with_option(struct graph *g, const char *message, const char *option)
{
    list_push(g->arena, &g->faults, ((struct fault){message, option}));
    return g->faults.count - 1;
}

struct value *graph_add_value(struct graph *g, enum dtype type, const struct shape *shape)
{
    struct value *value = arena_alloc(g->arena, sizeof *value);
    *value = (struct value){.id = g->values.count, .type = type, .shape = *shape};
    list_push(g->arena, &g->values, value);
    return value;
}

struct value *graph_add_input(struct graph *g, const char *name, enum dtype type,
                              const struct shape *shape)
{
    struct value *value = graph_add_value(g, type, shape);
    value->name = name;
    list_push(g->arena, &g->inputs, ((struct port){name, value, *shape, type, NULL}));
    return value;
}

struct value *graph_add_constant(struct graph *g, enum dtype type, const struct shape *shape,
                                 const void *data)
{
    struct value *value = graph_add_value(g, type, shape);
    value->data = data;
    return value;
}

void graph_add_output(struct graph *g, const char *name, struct value *value)
{
    list_push(g->arena, &g->outputs,
              ((struct port){name, value, value->shape, value->type, value->labels}));
}

const int64_t *graph_typical_sizes(struct graph *g)
{
    int64_t *sizes = arena_array(g->arena, (size_t)g->symbols.count, sizeof *sizes);
    for (int i = 0; i < g->symbols.count; i++)
        sizes[i] = typical_size(g, g->symbols.items[i].size);
    return sizes;
}

expr shape_size(struct graph *g, const struct shape *shape)
{
    expr size = expr_index(g, 1);
    for (int i = 0; i < shape->rank; i++)
        size = expr_mul(g, size, shape->dims[i]);
    return size;
}

struct shape shape_simplified(struct graph *g, const struct shape *shape)
{
    struct shape simple = *shape;
    for (int i = 0; i < shape->rank; i++)
        simple.dims[i] = expr_rewrite(g, shape->dims[i], NULL, NULL);
    return simple;
}

size_t constant_bytes(const struct value *value)
{
    size_t bytes = dtype_size(value->type);
    for (int i = 0; i < value->shape.rank; i++)
        bytes *= (size_t)value->shape.dims[i]->min;
    return bytes;
}

bool shape_is_static(const struct shape *shape)
{
    for (int i = 0; i < shape->rank; i++) {
        if (!expr_is_const(shape->dims[i]))
            return false;
    }
    return true;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    for (int i = 0; i < a->rank && i < b->rank; i++) {
        if (pool_settle(a->dims[i]) != pool_settle(b->dims[i]))
            return false;
    }
    return a->rank == b->rank;
}

expr shape_flatten(struct graph *g, const struct shape *shape, const expr *index)
{
    expr offset = expr_index(g, 0);
    for (int i = 0; i < shape->rank; i++)
        offset = expr_add(g, expr_mul(g, offset, shape->dims[i]), index[i]);
    return offset;
}

struct position shape_unflatten(struct graph *g, const struct shape *shape, expr offset)
{
    int outermost = 0;
    while (outermost < shape->rank && expr_is(shape->dims[outermost], 1))
        outermost++;
    struct position position = {0};
    for (int i = shape->rank - 1; i >= 0; i--) {
        if (i <= outermost) {
            position.at[i] = i == outermost ? offset : expr_index(g, 0);
            continue;
        }
        position.at[i] = expr_floor_mod(g, offset, shape->dims[i]);
        offset = expr_floor_div(g, offset, shape->dims[i]);
    }
    return position;
}

const char *precision_name(enum precision precision)
{
    static const char *const names[] = {
        [PRECISION_FP32] = "fp32", [PRECISION_TF32] = "tf32", [PRECISION_FP16] = "fp16"};
    return names[precision];
}
