#include "cli/commands/devices/probes.h"

#include "base/writer.h"
#include "codegen/plan/choice.h"
#include "ir/random.h"
#include "ir/text.h"
#include "runtime/device/device.h"

#include <math.h>
#include <string.h>

enum {
    FIRST_SIDE = 256,
    LARGEST_PRODUCT = 4096,
    LARGEST_COPY = 8192, /* it and its copy are twice the largest cache of a GPU */
    MEMORY_SHARE = 32,   /* a matrix is held several times, and a phone has one memory for all */
    CHAIN_LENGTH = 64,
    LONGEST_RUN_MS = 100, /* as expected from a smaller size */
    BATCH_MS = 10,
    MOST_BATCHED_RUNS = 256,
    GLANCE_MS = 30,
    TIMING_MS = 400, /* long enough for idle clocks to rise */
    /* Whole numbers below this have products and sums that every precision holds exactly. */
    FLOAT_LIMIT = 32
};

const struct probe probes[] = {
    {.name = "bandwidth", COPY, .input = TYPE_F32},
    {.name = "launch", LAUNCHES},
    {"fp32", PRODUCT, PRECISION_FP32, TYPE_F32, TYPE_F32, TYPE_F32},
    {"fp16", PRODUCT, PRECISION_FP16, TYPE_F16, TYPE_F16, TYPE_F32},
    {"int8", PRODUCT, PRECISION_FP32, TYPE_U8, TYPE_I8, TYPE_I32},
};

const int probe_count = COUNT_OF(probes);

/* A probe at one size. */
struct rung {
    struct cli *cli;
    struct attempt *attempt;
    const struct probe *probe;
    int side;
    struct model model;
    double work;
    double run_ms; /* the best so far */
};

static double work_at(const struct probe *probe, double side)
{
    return 2 * side * side * (probe->kind == COPY ? dtype_size(probe->input) : side);
}

static struct host_tensor whole_numbers(const struct rung *r, enum dtype type, uint64_t seed)
{
    struct host_tensor square = {.type = type, .rank = 2, .dims = {r->side, r->side}};
    void *data = tensor_allocate(r->cli->arena, &square);
    const int limit = dtype_is_float(type) ? FLOAT_LIMIT : 128;
    union scalar choices[256];
    for (int i = 0; i < COUNT_OF(choices); i++)
        choices[i] = scalar_cast(type, TYPE_I64, (union scalar){.i = i % (2 * limit) - limit});
    for (int64_t i = 0, count = tensor_count(&square); i < count; i++)
        scalar_store(type, data, i, choices[(uint8_t)random_next(&seed)]);
    return square;
}

/* `operand` is the graph's one input. */
static bool run_once(struct rung *r, struct graph *g, struct host_tensor operand,
                     struct host_tensor *result)
{
    struct tensor_list inputs = {0};
    struct tensor_list outputs;
    list_push(r->cli->arena, &inputs, operand);
    if (!load_graph(r->cli, r->attempt, g, r->probe->precision, &r->model) ||
        !model_infer(r->cli, &r->model, &inputs, &outputs))
        return false;
    *result = outputs.items[0];
    r->work = work_at(r->probe, r->side);
    return true;
}

static bool check_copy(struct rung *r)
{
    const int count = r->side * r->side;
    const char *text = arena_printf(
        r->cli->arena,
        "input %%x: f32[%d, %d]; map [i:%d] { %%y: f32[%d] at [i] = %%x[i / %d, i %% %d] }\n"
        "output \"y\" %%y",
        r->side, r->side, count, count, r->side, r->side);
    struct graph *g = graph_create(r->cli->arena);
    const struct host_tensor x = whole_numbers(r, r->probe->input, 1);
    struct host_tensor y;
    return graph_from_text(g, text, r->cli->err) && run_once(r, g, x, &y) &&
           (memcmp(x.data, y.data, host_tensor_bytes(&x)) == 0 ||
            error_set(r->cli->err, "a wrong result: the copy differs"));
}

static bool check_launches(struct rung *r)
{
    struct writer w = {.arena = r->cli->arena};
    writer_printf(&w, "input %%t0: i32[64]\n");
    for (int i = 0; i < CHAIN_LENGTH; i++)
        writer_printf(&w,
                      "reduce [i:64] over [j:3] { a = sum %%t%d[(i + j + 1) %% 64]\n"
                      "  %%t%d: i32[64] at [i] = a }\n",
                      i, i + 1);
    writer_printf(&w, "output \"y\" %%t%d", CHAIN_LENGTH);
    cJSON *stats = NULL;
    if (!check_graph(r->cli, r->attempt, writer_text(&w), PRECISION_FP32, &r->model) ||
        !model_stats(r->cli, &r->model, &stats))
        return false;
    r->work = json_number(stats, "launches");
    return true;
}

/* In arithmetic that wraps. NULL if an element is no whole number. */
static const uint64_t *apply(struct arena *arena, const struct host_tensor *square,
                             const uint64_t *vector)
{
    const int64_t side = square->dims[0];
    uint64_t *result = arena_array(arena, (size_t)side, sizeof *result);
    for (int64_t row = 0; row < side; row++) {
        for (int64_t column = 0; column < side; column++) {
            const double x = tensor_number(square, row * side + column);
            if (!(fabs(x) <= INT32_MAX) || x != (double)(int64_t)x)
                return NULL;
            result[row] += (uint64_t)(int64_t)x * vector[column];
        }
    }
    return result;
}

/* Freivalds' test: y v = x (w v) for a random v. It covers every element of a product that the host
 * would take minutes to compute. */
static bool is_product(struct arena *arena, const struct host_tensor *y,
                       const struct host_tensor *x, const struct host_tensor *w)
{
    const size_t side = (size_t)y->dims[0];
    uint64_t seed = 0;
    uint64_t *vector = arena_array(arena, side, sizeof *vector);
    for (size_t i = 0; i < side; i++)
        vector[i] = random_next(&seed);
    const uint64_t *actual = apply(arena, y, vector);
    return actual &&
           memcmp(actual, apply(arena, x, apply(arena, w, vector)), side * sizeof *actual) == 0;
}

/* Unless it is named, a matrix unit's plan is only for models that give the unit work. */
static bool has_use_for(struct rung *r, const struct graph *g)
{
    r->attempt->is_skipped =
        r->attempt->must_suit &&
        !codegen_wants_target(g, &(struct codegen_options){0}, r->attempt->target);
    return !r->attempt->is_skipped || error_set(r->cli->err, "its unit does not take this type");
}

static bool check_product(struct rung *r)
{
    const struct probe *p = r->probe;
    const int n = r->side;
    const char *sum = dtype_name(p->sum);
    const char *text = arena_printf(
        r->cli->arena,
        "input %%x: %s[%d, %d]; const %%w: %s[%d, %d] = 1\n"
        "contract [i:%d, j:%d] over [k:%d] { a = dot %s(%%x[i, k]), %s(%%w[k, j])\n"
        "  %%y: %s[%d, %d] at [i, j] = a }; output \"y\" %%y",
        dtype_name(p->input), n, n, dtype_name(p->weight), n, n, n, n, n, sum, sum, sum, n, n);
    struct graph *g = graph_create(r->cli->arena);
    if (!graph_from_text(g, text, r->cli->err) || !has_use_for(r, g))
        return false;
    const struct host_tensor x = whole_numbers(r, p->input, 1);
    const struct host_tensor w = whole_numbers(r, p->weight, 2);
    for (int i = 0; i < g->values.count; i++)
        if (g->values.items[i]->data)
            g->values.items[i]->data = w.data;
    struct host_tensor y;
    return run_once(r, g, x, &y) &&
           (is_product(r->cli->arena, &y, &x, &w) ||
            error_set(r->cli->err, "a wrong result: the product of size %d differs", n));
}

/* Runs are enqueued in batches, which hides the cost of waiting. Noise only adds time, so the best
 * batch counts. */
static bool time_runs(struct rung *r, double milliseconds)
{
    const double end = milliseconds_now() + milliseconds;
    do {
        const int runs = (int)fmin(1 + BATCH_MS / r->run_ms, MOST_BATCHED_RUNS);
        const double start = milliseconds_now();
        for (int i = 0; i < runs; i++)
            if (!succeeded(r->cli, clonx_enqueue(r->model.session, NULL, NULL)))
                return false;
        if (!succeeded(r->cli, clonx_wait(r->model.session, -1)))
            return false;
        r->run_ms = fmin(r->run_ms, (milliseconds_now() - start) / runs);
    } while (milliseconds_now() < end);
    return true;
}

static int choose_next_side(const struct rung *r)
{
    const struct clx_description *about = &r->cli->device->about;
    const double room =
        fmin((double)about->max_allocation, (double)about->memory_bytes / MEMORY_SHARE);
    const int largest = r->probe->kind == COPY ? LARGEST_COPY : LARGEST_PRODUCT;
    int side = r->side;
    while (r->probe->kind != LAUNCHES && side < largest &&
           4.0 * side * side * sizeof(float) <= room &&
           r->run_ms * work_at(r->probe, 2 * side) / r->work <= LONGEST_RUN_MS)
        side *= 2;
    return side;
}

static bool climb(struct rung *r, int *next_side)
{
    const enum probe_kind kind = r->probe->kind;
    const bool is_right = kind == COPY      ? check_copy(r)
                          : kind == PRODUCT ? check_product(r)
                                            : check_launches(r);
    if (!is_right || !time_runs(r, GLANCE_MS))
        return false;
    *next_side = choose_next_side(r);
    return *next_side > r->side || time_runs(r, TIMING_MS);
}

bool measure_probe(struct cli *cli, struct attempt *attempt, const struct probe *probe,
                   cJSON *answer)
{
    struct arena scratch = {.heap = cli->arena->heap};
    struct cli brief = *cli;
    brief.arena = &scratch;
    struct rung r = {0};
    for (int side = probe->kind == LAUNCHES ? CHAIN_LENGTH : FIRST_SIDE; side > r.side;) {
        r = (struct rung){&brief, attempt, probe, side, .run_ms = INFINITY};
        const bool ok = climb(&r, &side);
        model_close(&r.model);
        arena_free(&scratch);
        if (!ok)
            return false;
    }
    cJSON_AddNumberToObject(answer, "size", r.side);
    cJSON_AddNumberToObject(answer, "run_ms", r.run_ms);
    cJSON_AddNumberToObject(answer, "rate", r.work / r.run_ms * 1000);
    return true;
}
