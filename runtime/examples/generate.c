/* Continues a prompt greedily, with the KV cache on the device:
 *
 *     clonx compile decoder.onnx --state 'present.*=past_key_values.*'
 *     generate decoder.clonx COUNT TOKEN...
 *
 * Prints each new token, and the milliseconds that it took. */
#include <clonx.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    MOST_TOKENS = 8192
};

static void check(clonx_error *error)
{
    if (error) {
        (void)fprintf(stderr, "%s\n", clonx_error_message(error));
        exit(1);
    }
}

static double milliseconds(void)
{
    struct timespec now;
    (void)timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Sets an int64 input of shape [1, count] to `values`, if the model has it. */
static void set_row(const clonx_model *model, clonx_session *session, const char *name,
                    const int64_t *values, int64_t count)
{
    const int32_t index = clonx_model_find(model, CLONX_INPUT, name);
    if (index < 0)
        return;
    const int64_t dims[] = {1, count};
    const clonx_tensor shape = {.size = sizeof shape,
                                .dtype = CLONX_I64,
                                .rank = 2,
                                .dims = dims,
                                .bytes = (uint64_t)count * sizeof *values};
    void *row = NULL;
    check(clonx_map_input(session, index, &shape, &row));
    memcpy(row, values, shape.bytes);
}

/* The first output is the logits, and its last row is for the next token. */
static int64_t likeliest_token(clonx_session *session)
{
    clonx_tensor shape = {.size = sizeof shape};
    const void *all = NULL;
    check(clonx_output_shape(session, 0, &shape));
    check(clonx_map_output(session, 0, &all));
    if (shape.dtype != CLONX_F32 || shape.rank == 0) {
        (void)fprintf(stderr, "output '%s' is not float32 logits\n", shape.name);
        exit(1);
    }
    const int64_t vocabulary = shape.dims[shape.rank - 1];
    const float *logits = (const float *)all + shape.bytes / sizeof *logits - vocabulary;
    int64_t best = 0;
    float highest = logits[0];
    for (int64_t i = 1; i < vocabulary; i++) {
        if (logits[i] > highest) {
            highest = logits[i];
            best = i;
        }
    }
    return best;
}

int main(int argc, char **argv)
{
    static int64_t tokens[MOST_TOKENS];
    static int64_t positions[MOST_TOKENS];
    static int64_t mask[MOST_TOKENS];
    const int64_t count = argc > 3 ? strtoll(argv[2], NULL, 10) : 0;
    const int64_t prompt = argc - 3;
    if (count < 1 || count > MOST_TOKENS - prompt) {
        (void)fprintf(stderr, "usage: generate BUNDLE COUNT TOKEN... (%d tokens at most)\n",
                      MOST_TOKENS);
        return 2;
    }
    for (int64_t i = 0; i < prompt + count; i++) {
        tokens[i] = i < prompt ? strtoll(argv[3 + i], NULL, 10) : 0;
        positions[i] = i;
        mask[i] = 1;
    }

    clonx_device *device = NULL;
    clonx_model *model = NULL;
    clonx_session *session = NULL;
    check(clonx_device_open(NULL, &device));
    check(clonx_model_open(device, argv[1], NULL, &model));
    check(clonx_session_create(model, NULL, &session));

    /* The first run takes the whole prompt, and each later one a single token. */
    for (int64_t cached = 0, known = prompt; known < prompt + count; cached = known++) {
        const double start = milliseconds();
        set_row(model, session, "input_ids", &tokens[cached], known - cached);
        set_row(model, session, "position_ids", &positions[cached], known - cached);
        set_row(model, session, "attention_mask", mask, known);
        check(clonx_run(session));
        tokens[known] = likeliest_token(session);
        printf("%lld %.3f\n", (long long)tokens[known], milliseconds() - start);
    }

    clonx_session_close(session);
    clonx_model_close(model);
    clonx_device_close(device);
    return 0;
}
