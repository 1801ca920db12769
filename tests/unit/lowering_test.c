/* Each target's copy of a graph computes what the original does, and leaves that alone. */
#include "codegen/lower/passes.h"
#include "codegen/plan/lowering.h"
#include "ir/text.h"
#include "tests/unit/device_support.h"

#include <string.h>

/* A padded convolution and a map, joined along the channels; then a product with dynamic rows. */
static const char network[] =
    "symbol n 1:6:40; input %x: f32[n, 5, 5, 3]\n"
    "const %f: f32[8, 3, 3, 3] = random; const %w: f32[12, 300] = random\n"
    "contract [b:n, o:8, y:5, x:5] over [c:3, i:3, j:3] { v = y + i - 1; u = x + j - 1\n"
    "  a = dot select(0 <= v && v < 5 && 0 <= u && u < 5, %x[b, v, u, c], 0.0), %f[o, c, i, j]\n"
    "  %c: f32[n, 5, 5, 8] at [b, y, x, o] = tanh(a) }\n"
    "map [b:n, y:5, x:5, o:12] {\n"
    "  %j: f32[n, 5, 5, 12] at [b, y, x, o] = select(o < 8, %c[b, y, x, o], %x[b, y, x, 0]) }\n"
    "contract [b:n, o:12] over [k:300] {\n"
    "  a = dot %j[b, k // 60, k // 12 % 5, k % 12], %w[o, k]; %y: f32[n, 12] at [b, o] = a }\n"
    "output \"y\" %y";

/* Too long for one work-group at the typical size, and for one work-item's loops at some. */
static const char long_softmax[] =
    "symbol n 1:200000:400000; input %x: f32[n]\n"
    "reduce [] over [k:n] { top = max %x[k]; total = sum exp(%x[k] - top)\n"
    "  %y: f32[n] at [k] = exp(%x[k] - top) / total }\n"
    "output \"y\" %y";

static struct graph *lowered(struct graph *g, const struct target *target)
{
    struct lowering l;
    struct error err;
    if (!lower_graph(g, &(struct plan_request){.target = target}, &l, &err))
        fail_msg("%s", err.message);
    return l.gen.g;
}

static void check(struct arena *arena, const char *text, int64_t small, int64_t large)
{
    struct graph *g = parse_graph(arena, text);
    const char *before = graph_to_text(g);
    assert_string_equal(graph_to_text(graph_copy(g->arena, g)), before);
    for (int i = 0; i < target_count; i++) {
        struct graph *copy = lowered(g, &targets[i]);
        assert_string_not_equal(graph_to_text(copy), before);
        assert_same_results(copy, g, &small, 1e-4);
        assert_same_results(copy, g, &large, 1e-4);
    }
    assert_string_equal(graph_to_text(g), before);
}

static void packing_and_joining_keep_the_results(void **state)
{
    check(*state, network, 1, 7);
}

/* A lookup in 50 rows, and a product with the first so many of them. */
static struct graph *tied_graph(struct arena *arena, int rows)
{
    return parse_graph(
        arena, arena_printf(
                   arena,
                   "symbol n 1:6:40; input %%ids: i64[n]; const %%q: u8[50, 32] = random(0, 256)\n"
                   "map [i:n, k:64] { %%x: f32[n, 64] at [i, k] =\n"
                   "  f32(u4(shift_right(%%q[(index(%%ids[i]) + i + 25) %% 50, k // 2], u8(4*(k %% "
                   "2))))) }\n"
                   "contract [i:n, o:%d] over [k:64] {\n"
                   "  a = dot %%x[i, k], f32(u4(shift_right(%%q[o, k // 2], u8(4*(k %% 2)))))\n"
                   "  %%y: f32[n, %d] at [i, o] = a }\n"
                   "output \"y\" %%y",
                   rows, rows));
}

/* Its 50 columns do not fill the last panel. */
static void a_tied_weight_is_read_only_by_its_packing(void **state)
{
    struct graph *g = tied_graph(*state, 50);
    struct graph *copy = lowered(g, find_target("cpu"));
    assert_same_results(copy, g, (int64_t[]){40}, 1e-6);
    const struct value *weight = copied_weight(copy->nodes.items[0]);
    assert_non_null(weight);
    for (int i = 1; i < copy->nodes.count; i++)
        assert_false(node_reads(copy, copy->nodes.items[i], weight));
}

/* The second fills enough panels for all the rows, but with repeats of its own last one. */
static void a_lookup_reaches_the_rows_that_a_product_leaves_out(void **state)
{
    const int rows[] = {32, 49};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        struct graph *g = tied_graph(*state, rows[i]);
        assert_same_results(lowered(g, find_target("cpu")), g, (int64_t[]){40}, 1e-6);
    }
}

static void chunks_keep_the_results(void **state)
{
    check(*state, long_softmax, 5, 20000);
}

static const char *source_of(struct graph *g, const struct target *target)
{
    const struct plan *plan = plan_for_target(g, target, NULL);
    const struct step_list *const lists[] = {&plan->prepare, &plan->run};
    const char *text = "";
    for (int i = 0; i < COUNT_OF(lists); i++) {
        for (int j = 0; j < lists[i]->count; j++) {
            const struct step *step = &lists[i]->items[j];
            if (step->launch)
                text = arena_printf(g->arena, "%s%s %s\n", text, step->launch->definition,
                                    expr_to_text(plan->g, step->items));
        }
    }
    return text;
}

static void a_plan_is_the_same_whichever_others_are_built(void **state)
{
    struct graph *shared = parse_graph(*state, network);
    for (int i = target_count - 1; i >= 0; i--)
        assert_string_equal(source_of(shared, &targets[i]),
                            source_of(parse_graph(*state, network), &targets[i]));
}

static bool spoil_a_store(void *context, struct graph *g, const char *pass, struct error *err)
{
    (void)context, (void)err;
    if (strcmp(pass, "cpu/cheapen-maths") == 0)
        g->nodes.items[0]->stores.items[0].element = expr_index(g, 0);
    return true;
}

static void each_pass_is_verified(void **state)
{
    struct lowering l;
    struct error err;
    const struct pass_observer spoiler = {spoil_a_store, NULL};
    const struct plan_request request = {find_target("cpu"), .observer = &spoiler};
    assert_false(lower_graph(parse_graph(*state, network), &request, &l, &err));
    assert_contains(err.message, "internal error in pass cpu/reshape-reductions");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(packing_and_joining_keep_the_results),
        arena_test(a_tied_weight_is_read_only_by_its_packing),
        arena_test(a_lookup_reaches_the_rows_that_a_product_leaves_out),
        arena_test(chunks_keep_the_results),
        arena_test(a_plan_is_the_same_whichever_others_are_built),
        arena_test(each_pass_is_verified),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
