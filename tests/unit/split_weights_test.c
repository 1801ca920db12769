/* Weights in pieces give what the interpreter makes of the whole ones. */
#include "codegen/lower/passes.h"
#include "tests/unit/device_support.h"

enum {
    PIECE_BYTES = 20000
};

static const double tolerance = 1e-4;

static void assert_has_small_buffers(struct graph *g, const char *target, int64_t most_bytes)
{
    const struct plan *plan = plan_for_target(g, find_target(target), NULL);
    for (int i = 0; i < plan->buffers.count; i++) {
        const struct buffer *buffer = &plan->buffers.items[i];
        if (expr_is_const(buffer->bytes))
            assert_in_range(buffer->bytes->min, 0, most_bytes);
    }
}

/* The graph has one symbol and one output, and a weight of over three pieces. */
static void check(struct arena *arena, const char *target, const char *text)
{
    static const int64_t sizes[] = {1, 7};
    struct graph *whole = parse_graph(arena, text);
    struct graph *g = parse_graph(arena, text);
    split_weights(g, PIECE_BYTES);
    assert_verifies(g);
    for (int i = 0; i < target_count; i++) {
        if (!targets[i].matrix_unit)
            assert_has_small_buffers(g, targets[i].name, PIECE_BYTES * 5 / 2);
    }
    clonx_session *session = open_on_device(g, target, NULL);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        assert_same_results(g, whole, &sizes[i], tolerance);
        assert_tensor_close(device_outputs(session, g, &sizes[i], NULL),
                            interpret_outputs(whole, &sizes[i], NULL), tolerance);
    }
    clonx_session_close(session);
}

static void a_table_is_looked_up_in_pieces(void **state)
{
    check(*state, "cpu",
          "symbol N 1:4:9; input %ids: i32[N, 5]; const %w: f32[1, 1001, 16] = random\n"
          "fault 0 \"bad\"\n"
          "map [n:N, t:5, j:16] { %y: f32[N, 5, 16] at [n, t, j] =\n"
          "  %w[0, checked((index(%ids[n, t]) + 8) * 66, 1001, 0), j] }\n"
          "output \"y\" %y");
}

static void a_product_is_cut_along_its_sum(void **state)
{
    check(*state, "gpu",
          "symbol N 1:4:9; input %x: f32[N, 131]; const %w: f32[131, 140] = random\n"
          "const %b: f32[140] = random\n"
          "contract [i:N, j:140] over [k:131] { s = dot %x[i, k], %w[k, j]\n"
          "  %y: f32[N, 140] at [i, j] = tanh(s + %b[j]) }\n"
          "output \"y\" %y");
}

static void a_product_is_cut_along_its_columns(void **state)
{
    check(*state, "portable",
          "symbol N 1:4:9; input %x: f32[N, 12]; const %w: f16[3001, 12] = random\n"
          "contract [i:N, j:3001] over [k:12] { s = dot %x[i, k], f32(%w[j, k])\n"
          "  %y: f32[3001, N] at [j, i] = max(s, 0.0) }\n"
          "output \"y\" %y");
}

/* Their scales are cut too, but elsewhere. */
static void quantised_weights_stay_packed(void **state)
{
    check(*state, "cpu",
          "symbol N 1:4:9; input %x: f32[N, 96]; const %w: i8[1100, 96] = random\n"
          "const %scales: f32[6600] = random\n"
          "contract [i:N, j:1100] over [b:6, k:16] {\n"
          "  s = dot %x[i, 16 * b + k], f32(%w[j, 16 * b + k]) * %scales[6 * j + b]\n"
          "  %y: f32[N, 1100] at [i, j] = s }\n"
          "output \"y\" %y");
}

static void few_long_rows_are_cut_within(void **state)
{
    check(*state, "portable",
          "symbol N 1:4:9; input %x: f32[N, 3]; const %w: f32[3, 6000] = random\n"
          "contract [i:N, j:6000] over [k:3] { s = dot %x[i, k], %w[k, j]\n"
          "  %y: f32[N, 6000] at [i, j] = s }\n"
          "output \"y\" %y");
}

static void a_padded_convolution_is_cut_along_its_filters(void **state)
{
    check(
        *state, "gpu-intel",
        "symbol N 1:4:9; input %x: f32[N, 6, 80]; const %w: f32[70, 80, 3] = random\n"
        "contract [n:N, p:6, f:70] over [c:80, t:3] {\n"
        "  s = dot select(0 <= p + t - 1 && p + t - 1 < 6, %x[n, p + t - 1, c], 0.0), %w[f, c, t]\n"
        "  %y: f32[N, 6, 70] at [n, p, f] = s }\n"
        "output \"y\" %y");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_table_is_looked_up_in_pieces),
        arena_test(a_product_is_cut_along_its_sum),
        arena_test(a_product_is_cut_along_its_columns),
        arena_test(quantised_weights_stay_packed),
        arena_test(few_long_rows_are_cut_within),
        arena_test(a_padded_convolution_is_cut_along_its_filters),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
