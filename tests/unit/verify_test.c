/* Each case breaks one rule in a graph that is otherwise sound. */
#include "tests/unit/support.h"

#include "ir/expr/pool.h"
#include "ir/text.h"
#include "ir/verify.h"

struct sample {
    struct graph *g;
    struct value *x;
    struct value *c;
    struct node *reduce;
    struct node *map;
    struct store *store; /* the map's */
};

static struct sample sample(void **state)
{
    struct graph *g = parse_graph(
        *state, "symbol N 1:4:32; require N % 2 == 0 \"even\"\n"
                "input %x: f32[N, 8]; const %c: f32[8] = random\n"
                "reduce [i:N] over [k:8] \"Mean\" {\n"
                "  top = max %x[i, k]; s = sum %x[i, k] - top; %r: f32[N] at [i] = s }\n"
                "map [i:N, j:8] { %y: f32[N, 8] at [i, j] = %r[i] * %c[j] }\n"
                "output \"y\" %y");
    struct node *map = g->nodes.items[1];
    return (struct sample){g,   g->values.items[0], g->values.items[1], g->nodes.items[0],
                           map, map->stores.items};
}

static void assert_rejected(struct graph *g, const char *cause)
{
    struct error err;
    if (graph_verify(g, &err))
        fail_msg("this should have been reported: %s", cause);
    assert_contains(err.message, cause);
}

#define assert_breaks(change, cause)                                                               \
    do {                                                                                           \
        struct sample s = sample(state);                                                           \
        change;                                                                                    \
        assert_rejected(s.g, cause);                                                               \
    } while (0)

static expr in_f32(struct graph *g, expr e)
{
    return pool_operator(g, OP_CAST, TYPE_F32, &e, 1);
}

static void operands_have_the_right_types(void **state)
{
    const struct sample s = sample(state);
    struct graph *g = s.g;
    expr f = s.store->element;
    expr i = s.map->axes[0];
    expr n = expr_number(g, TYPE_I32, 2);
    graph_add_fault(g, "fault");
    const expr wrong[] = {
        pool_binary(g, OP_ADD, TYPE_F32, f, i),
        pool_binary(g, OP_ADD, TYPE_F64, f, f),
        pool_binary(g, OP_LESS, TYPE_F32, f, f),
        pool_binary(g, OP_SUB, TYPE_INDEX, i, i),
        pool_binary(g, OP_FLOOR_DIV, TYPE_F32, f, f),
        pool_binary(g, OP_POW, TYPE_I32, n, n),
        pool_binary(g, OP_SHIFT_LEFT, TYPE_I32, n, n),
        pool_binary(g, OP_EXP, TYPE_F32, f, f),
        pool_binary(g, OP_CAST, TYPE_F64, f, f),
        pool_binary(g, OP_CHECKED, TYPE_INDEX, n, i),
        pool_operator(g, OP_EXP, TYPE_I32, &n, 1),
        pool_operator(g, OP_ADD, TYPE_F32, (expr[]){f, f, f}, 3),
        expr_select(g, i, f, in_f32(g, i)),
        expr_select(g, expr_less(g, f, f), f, i),
        expr_load(g, s.c, &f),
    };
    for (int k = 0; k < COUNT_OF(wrong); k++) {
        s.store->element = in_f32(g, wrong[k]);
        assert_rejected(g, arena_printf(g->arena, "%s has the wrong", op_name(wrong[k]->op)));
    }
}

static void references_stay_in_scope(void **state)
{
    assert_breaks(s.store->element = in_f32(s.g, expr_var(s.g, 2, expr_index(s.g, 8))),
                  "node 1: i2 is not one of the node's axes");
    assert_breaks(s.store->element = in_f32(s.g, expr_var(s.g, 1, expr_index(s.g, 7))),
                  "i1 is used with extent 7, but its axis has 8");
    assert_breaks(s.store->element = expr_acc(s.g, 0, TYPE_F32), "a0 is not one of the node's");
    assert_breaks(s.reduce->stores.items[0].element = in_f32(s.g, expr_acc(s.g, 0, TYPE_F64)),
                  "node 0, from Mean: a0 is used with another type");
    assert_breaks(s.store->element =
                      in_f32(s.g, expr_checked(s.g, s.map->axes[1], expr_index(s.g, 2), 0)),
                  "there is no fault 0");
    assert_breaks((s.store->element = in_f32(s.g, s.x->shape.dims[0]), s.g->symbols.count = 0),
                  "there is no symbol 0");
    assert_breaks(s.x->shape.rank = s.g->inputs.items[0].shape.rank = 1,
                  "2 indices, but value 0 has rank 1");
}

static void accumulators_are_sound(void **state)
{
    assert_breaks(s.reduce->accumulators.items[0].term = s.reduce->accumulators.items[1].term,
                  "a0 uses an accumulator that is not finished");
    assert_breaks(s.reduce->accumulators.items[0].term = expr_acc(s.g, 1, TYPE_F32),
                  "a0 uses an accumulator that is not finished");
    assert_breaks(s.reduce->accumulators.items[0].op = OP_SUB, "sub cannot accumulate");
    assert_breaks(s.reduce->accumulators.items[0].term = NULL, "no term");
}

static void axes_and_stores_are_sound(void **state)
{
    assert_breaks(s.map->axes[0] = s.map->axes[1], "axis 0 is not variable 0");
    assert_breaks(s.map->axes[1] = expr_var(s.g, 1, s.map->axes[0]), "the size i0 is not uniform");
    assert_breaks(s.reduce->inner = var_bit(2), "an inner axis is not one of its axes");
    assert_breaks(s.map->stores.count = 0, "it stores nothing");
    assert_breaks(s.store->position.at[1] = NULL, "dimension 1 has no index");
    assert_breaks(s.store->element = s.map->axes[0], "type is not the target's");
}

static void nodes_obey_their_kind(void **state)
{
    static const char *const cases[][2] = {
        {"map [i:4] over [k:2] { %y: f32[4] at [i] = 1 }", "a map has inner axes or"},
        {"map [i:4] { a = sum 1.0; %y: f32[4] at [i] = a }", "a map has inner axes or"},
        {"contract [] over [k:2] { %y: f32[] at [] = 1 }", "must have one accumulator"},
        {"contract [] over [k:2] { a = sum 1.0; %y: f32[] at [] = a }", "have a factor"},
        {"reduce [] over [k:2] { a = dot 1.0, 2.0; %y: f32[] at [] = a }", "have a factor"},
        {"contract [] over [k:2] { a = dot 1.0, 2.0; %y: f32[2] at [k] = a }",
         "a contraction may not"},
        {"reduce [] over [k:2] { a = sum f16(k); %y: f16[] at [] = a }", "accumulated as f32"},
        {"reduce [] over [k:2] { a = sum k; %y: i64[] at [] = i64(a + k) }", "uses an inner axis"},
        {"map [i:4] { %y: f32[5] at [i] = 1 }", "it writes 4 of 5 elements"},
        {"input %p: i64[4]; map [i:4] { %y: f32[4] at [index(%p[i])] = 1 }", "depends on data"},
        {"map [i:4] { %y: f32[4] at [i] = 1; %z: f32[4] at [i] = %y[i] }", "read before"},
        {"input %x: f32[4]; output \"y\" %x as [5]", "declared as [5], but its value is [4]"},
        {"input %x: f32[4]; output \"y\" %x as [4, 1]", "declared as [4, 1]"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct graph *g = graph_create(*state);
        struct error err;
        assert_true(graph_from_text(g, cases[i][0], &err));
        assert_rejected(g, cases[i][1]);
    }
}

static void values_are_defined_once_and_first(void **state)
{
    assert_breaks((s.g->nodes.items[0] = s.map, s.g->nodes.items[1] = s.reduce),
                  "node 0: value 2 is read before");
    assert_breaks(s.g->nodes.items[1] = s.reduce, "value 2 is defined twice");
    assert_breaks(s.g->nodes.count = 1, "output 0: value 3 is read before");
    assert_breaks(s.store->target->producer = s.reduce, "value 3 has the wrong producer");
    assert_breaks(s.x->producer = s.map, "input 0: value 0 has the wrong producer");
    assert_breaks(s.c->producer = s.map, "is a constant and has a producer");
    assert_breaks(s.g->outputs.items[0].value = sample(state).x, "does not belong to the graph");
}

static void shapes_symbols_and_ports_are_sound(void **state)
{
    assert_breaks(s.c->shape.dims[0] = s.x->shape.dims[0], "constant of symbolic shape");
    assert_breaks(s.x->shape.dims[1] = expr_index(s.g, -8), "the size -8 is negative");
    assert_breaks(s.x->shape.dims[1] = expr_number(s.g, TYPE_I64, 8), "a size is not an index");
    assert_breaks(s.x->shape.rank = MAX_RANK + 1, "the rank 13 is invalid");
    assert_breaks(s.x->type = TYPE_INDEX, "a tensor of indices");
    assert_breaks(s.g->symbols.items[0].typical = 33, "min <= typical <= max");
    assert_breaks(s.g->requirements.items[0].holds = s.x->shape.dims[0], "uniform condition");
    assert_breaks(s.g->outputs.items[0].name = NULL, "output 0: it has no name");
}

static void symbolic_sizes_are_not_compared(void **state)
{
    parse_graph(*state, "symbol N 1:4:32; symbol M 1:4:32; input %x: f32[N]\n"
                        "map [i:M] { %y: f32[N] at [i] = %x[i] }; output \"y\" %y as [4]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(operands_have_the_right_types),
        arena_test(references_stay_in_scope),
        arena_test(accumulators_are_sound),
        arena_test(axes_and_stores_are_sound),
        arena_test(nodes_obey_their_kind),
        arena_test(values_are_defined_once_and_first),
        arena_test(shapes_symbols_and_ports_are_sound),
        arena_test(symbolic_sizes_are_not_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
