/* Works a bundle hard through the public API, and prints JSON:
 *
 *     soak BUNDLE [RUNS_A_THREAD RUNS CYCLES]        by default 1000, 100000 and 1000
 *
 * Eight threads share a model that has not run yet, at changing shapes, and their results are
 * compared with one thread's. Then the heap is measured across many runs, and across many cycles of
 * opening and closing. The bundle has one float32 input, whose first axis may be 1 to 16. */
#include <clonx.h>

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    THREADS = 8,
    SHAPES = 16,
    MOST_RANK = 12
};

struct worker {
    clonx_model *model;
    const uint64_t *expected; /* for each shape */
    long first;
    long runs;
    long mismatches;
};

static void check(clonx_error *error)
{
    if (error) {
        (void)fprintf(stderr, "%s\n", clonx_error_message(error));
        exit(1);
    }
}

/* Returns a hash of the output. */
static uint64_t run(const clonx_model *model, clonx_session *session, long shape)
{
    clonx_tensor tensor = {.size = sizeof tensor};
    int64_t dims[MOST_RANK];
    check(clonx_model_port(model, CLONX_INPUT, 0, &tensor));
    tensor.bytes = sizeof(float);
    for (int32_t axis = 0; axis < tensor.rank; axis++) {
        dims[axis] = axis == 0 ? 1 + shape : tensor.dims[axis];
        tensor.bytes *= (uint64_t)dims[axis];
    }
    tensor.dims = dims;
    float *x = NULL;
    check(clonx_map_input(session, 0, &tensor, (void **)&x));
    for (long i = 0; (uint64_t)i < tensor.bytes / sizeof *x; i++)
        x[i] = (float)((i * 7 + shape) % 13) / 13;
    check(clonx_run(session));

    const unsigned char *y = NULL;
    uint64_t hash = 0;
    check(clonx_output_shape(session, 0, &tensor));
    check(clonx_map_output(session, 0, (const void **)&y));
    for (uint64_t i = 0; i < tensor.bytes; i++)
        hash = hash * 1000003 + y[i];
    return hash;
}

static void *work(void *argument)
{
    struct worker *w = argument;
    clonx_session *session = NULL;
    check(clonx_session_create(w->model, NULL, &session));
    for (long i = w->first; i < w->first + w->runs; i++) {
        const long shape = i * 5 % SHAPES;
        w->mismatches += run(w->model, session, shape) != w->expected[shape];
    }
    clonx_session_close(session);
    return NULL;
}

static long work_side_by_side(struct worker one)
{
    struct worker workers[THREADS];
    pthread_t threads[THREADS];
    long mismatches = 0;
    for (int i = 0; i < THREADS; i++) {
        workers[i] = one;
        workers[i].first = i;
        if (pthread_create(&threads[i], NULL, work, &workers[i]) != 0)
            exit(1);
    }
    for (int i = 0; i < THREADS; i++) {
        (void)pthread_join(threads[i], NULL);
        mismatches += workers[i].mismatches;
    }
    return mismatches;
}

static long heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

static long growth_over_runs(struct worker *w)
{
    clonx_session *session = NULL;
    long before = 0;
    check(clonx_session_create(w->model, NULL, &session));
    for (long i = 0; i < SHAPES + w->runs; i++) {
        before = i == SHAPES ? heap_bytes() : before;
        w->mismatches += run(w->model, session, i % SHAPES) != w->expected[i % SHAPES];
    }
    const long growth = heap_bytes() - before;
    clonx_session_close(session);
    return growth;
}

static long growth_over_cycles(clonx_device *device, const char *path, struct worker *w,
                               long cycles)
{
    const long before = heap_bytes();
    w->runs = 1;
    for (long i = 0; i < cycles; i++) {
        check(clonx_model_open(device, path, NULL, &w->model));
        work(w);
        clonx_model_close(w->model);
    }
    return heap_bytes() - before;
}

static long count_at(char **argv, int argc, int position, long otherwise)
{
    return position < argc ? strtol(argv[position], NULL, 10) : otherwise;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        (void)fputs("usage: soak BUNDLE [RUNS_A_THREAD RUNS CYCLES]\n", stderr);
        return 2;
    }
    uint64_t expected[SHAPES];
    struct worker w = {.expected = expected, .runs = count_at(argv, argc, 2, 1000)};
    clonx_device *device = NULL;
    clonx_session *session = NULL;
    check(clonx_device_open(NULL, &device));
    check(clonx_model_open(device, argv[1], NULL, &w.model));
    check(clonx_session_create(w.model, NULL, &session));
    for (long shape = 0; shape < SHAPES; shape++)
        expected[shape] = run(w.model, session, shape);
    clonx_session_close(session);
    clonx_model_close(w.model);

    check(clonx_model_open(device, argv[1], NULL, &w.model));
    w.mismatches = work_side_by_side(w);
    w.runs = count_at(argv, argc, 3, 100000);
    const long over_runs = growth_over_runs(&w);
    clonx_model_close(w.model);
    const long over_cycles = growth_over_cycles(device, argv[1], &w, count_at(argv, argc, 4, 1000));
    clonx_device_close(device);
    printf("{\"mismatches\": %ld, \"growth_over_runs\": %ld, \"growth_over_cycles\": %ld}\n",
           w.mismatches, over_runs, over_cycles);
    return w.mismatches > 0;
}
