/* Times the tiled template's schedules on convolutions, to fit codegen/cost_tiled.c to a device.
 *
 *     sweep_tiled SHAPES SLACK PART PARTS LOCK
 *
 * Each line of SHAPES is "batch side channels_in channels_out window stride". A schedule is tried
 * on a shape if the cost model puts it within SLACK times the best. PARTS processes can share the
 * work; they build at once, and take turns on the device through the file LOCK. The output is CSV:
 * the shape, the schedule, the model's cycles and the median nanoseconds. */
#include "clonx.h"
#include "codegen/codegen.h"
#include "codegen/cost_tiled.h"
#include "ir/text.h"
#include "ir/writer.h"

#include <cjson/cJSON.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_SHAPES = 256,
    RUNS = 5
};

struct convolution {
    long batch;
    long side;
    long in;
    long out;
    long window;
    long stride;
    double best_cycles;
};

struct sweep {
    clonx_device *device;
    int lock;
    double slack;
    int count;
    struct convolution shapes[MAX_SHAPES];
};

static void require(bool holds, const char *message)
{
    if (!holds) {
        (void)fprintf(stderr, "sweep_tiled: %s\n", message);
        exit(1);
    }
}

static void succeed(clonx_error *error)
{
    require(!error, error ? clonx_error_message(error) : "");
}

static double cycles(const struct convolution *c, const struct schedule *s)
{
    const long side = c->side / c->stride;
    const struct product product = {1,
                                    (double)(c->batch * side * side),
                                    (double)c->out,
                                    (double)(c->in * c->window * c->window),
                                    {.width = c->in % 4 ? 1 : 4},
                                    {.width = 4},
                                    sizeof(float)};
    return tiled_cycles(&product, s);
}

static void read_shapes(struct sweep *sweep, const char *path)
{
    FILE *file = fopen(path, "r");
    require(file, "cannot read the shapes");
    char line[256];
    while (sweep->count < MAX_SHAPES && fgets(line, sizeof line, file)) {
        struct convolution *c = &sweep->shapes[sweep->count++];
        long *const fields[] = {&c->batch, &c->side, &c->in, &c->out, &c->window, &c->stride};
        char *rest = line;
        for (int i = 0; i < COUNT_OF(fields); i++)
            *fields[i] = strtol(rest, &rest, 10);
        require(c->stride > 0, "a shape needs six numbers");
        c->best_cycles = INFINITY;
        for (struct schedule s = {0}; next_tiled_candidate(find_target("gpu"), &s);)
            c->best_cycles = fmin(c->best_cycles, cycles(c, &s));
    }
    (void)fclose(file);
}

/* As in a network, the input has just been written and the weights are in no cache. */
static void write_convolution(struct writer *w, const struct convolution *c, int n)
{
    const long side = c->side / c->stride;
    const long k = c->in * c->window * c->window;
    writer_line(w, "map [k:%ld, o:%ld] { %%w%d: f32[%ld, %ld] at [k, o] = sin(f32(k + 7*o)) }", k,
                c->out, n, k, c->out);
    writer_line(w,
                "map [b:%ld, y:%ld, x:%ld, c:%ld] { %%x%d: f32[%ld, %ld, %ld, %ld] at [b, y, x, c] "
                "= %%seed[] + f32((x + 3*y + 5*c) %% 17) }",
                c->batch, c->side, c->side, c->in, n, c->batch, c->side, c->side, c->in);
    writer_line(w, "contract [b:%ld, y:%ld, x:%ld, o:%ld] over [i:%ld, j:%ld, c:%ld] {", c->batch,
                side, side, c->out, c->window, c->window, c->in);
    writer_line(w, "v = %ld*y + i - %ld; u = %ld*x + j - %ld", c->stride, c->window / 2, c->stride,
                c->window / 2);
    writer_line(w,
                "a = dot select(0 <= v && v < %ld && 0 <= u && u < %ld, %%x%d[b, v, u, c], 0.0), "
                "%%w%d[(i*%ld + j)*%ld + c, o]",
                c->side, c->side, n, n, c->window, c->in);
    writer_line(w, "%%y%d: f32[%ld, %ld, %ld, %ld] at [b, y, x, o] = max(a + %%w%d[0, o], 0.0) }",
                n, c->batch, side, side, c->out, n);
    writer_line(w, "output \"y%d\" %%y%d", n, n);
}

static clonx_session *open_session(struct sweep *sweep, struct arena *arena, const char *text,
                                   const struct schedule *s)
{
    struct graph *g = graph_create(arena);
    struct codegen_options options = {.schedule = s};
    list_push(arena, &options.targets, "gpu");
    char *bundle = NULL;
    size_t bytes = 0;
    struct error err;
    FILE *stream = open_memstream(&bundle, &bytes);
    require(graph_from_text(g, text, &err) && codegen_write_bundle(g, &options, stream, &err),
            err.message);
    require(fclose(stream) == 0, "out of memory");
    const clonx_model_options forcing = {
        .size = sizeof forcing, .flags = CLONX_NO_CACHE, .plan = "gpu"};
    const clonx_session_options profiling = {.size = sizeof profiling, .flags = CLONX_PROFILE};
    const float seed = 0.37F;
    const clonx_tensor input = {
        .size = sizeof input, .dtype = CLONX_F32, .bytes = sizeof seed, .host = &seed};
    clonx_model *model = NULL;
    clonx_session *session = NULL;
    succeed(clonx_model_open_memory(sweep->device, bundle, bytes, &forcing, &model));
    succeed(clonx_session_create(model, &profiling, &session));
    succeed(clonx_set_input(session, 0, &input));
    clonx_model_close(model);
    free(bundle);
    return session;
}

static void time_run(clonx_session *session, double (*times)[RUNS], int run)
{
    char *json = NULL;
    succeed(clonx_run(session));
    succeed(clonx_session_stats(session, &json));
    cJSON *stats = cJSON_Parse(json);
    for (const cJSON *step = cJSON_GetObjectItem(stats, "steps")->child; step; step = step->next) {
        if (strncmp(cJSON_GetObjectItem(step, "kernel")->valuestring, "tiled", strlen("tiled")) ==
            0)
            (*times++)[run] = cJSON_GetObjectItem(step, "duration_ns")->valuedouble;
    }
    cJSON_Delete(stats);
    clonx_free(json);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void try_schedule(struct sweep *sweep, struct arena *arena, const struct schedule *s)
{
    const struct convolution *tried[MAX_SHAPES];
    int count = 0;
    struct writer w = {.arena = arena};
    writer_line(&w, "input %%seed: f32[]");
    /* Empties the caches, and keeps the device busy until the host has enqueued all the rest. */
    writer_line(
        &w, "reduce [i:32000000] over [r:15] { a = sum sin(sin(sin(%%seed[] + f32(r + i %% 64))))");
    writer_line(&w, "%%flush: f32[32000000] at [i] = a }");
    for (int i = 0; i < sweep->count; i++) {
        if (cycles(&sweep->shapes[i], s) <= sweep->slack * sweep->shapes[i].best_cycles) {
            write_convolution(&w, &sweep->shapes[i], i);
            tried[count++] = &sweep->shapes[i];
        }
    }
    if (count == 0)
        return;
    clonx_session *session = open_session(sweep, arena, writer_text(&w), s);
    double times[MAX_SHAPES][RUNS] = {{0}};
    require(lockf(sweep->lock, F_LOCK, 0) == 0, "cannot take the lock");
    for (int run = 0; run < RUNS; run++)
        time_run(session, times, run);
    for (int i = 0; i < count; i++) {
        const struct convolution *c = tried[i];
        qsort(times[i], RUNS, sizeof(double), ascending);
        printf("%ld,%ld,%ld,%ld,%ld,%ld,%d,%d,%d,%d,%d,%d,%.0f,%.0f\n", c->batch, c->side, c->in,
               c->out, c->window, c->stride, s->item_m, s->item_n, s->tile_m, s->tile_n, s->tile_k,
               s->slices, cycles(c, s), times[i][RUNS / 2]);
    }
    (void)fflush(stdout);
    clonx_session_close(session);
    require(lockf(sweep->lock, F_ULOCK, 0) == 0, "cannot release the lock");
}

int main(int argc, char **argv)
{
    require(argc == 6, "usage: sweep_tiled SHAPES SLACK PART PARTS LOCK");
    jmp_buf on_exhausted;
    if (setjmp(on_exhausted))
        require(false, "out of memory");
    struct sweep sweep = {.slack = strtod(argv[2], NULL),
                          .lock = open(argv[5], O_CREAT | O_WRONLY, 0600)};
    const long part = strtol(argv[3], NULL, 10);
    const long parts = strtol(argv[4], NULL, 10);
    require(parts > 0, "PARTS must be positive");
    read_shapes(&sweep, argv[1]);
    succeed(clonx_device_open(NULL, &sweep.device));
    long number = 0;
    for (struct schedule s = {0}; next_tiled_candidate(find_target("gpu"), &s); number++) {
        struct arena arena = {.on_exhausted = &on_exhausted};
        if (number % parts == part)
            try_schedule(&sweep, &arena, &s);
        arena_free(&arena);
    }
    clonx_device_close(sweep.device);
    return 0;
}
