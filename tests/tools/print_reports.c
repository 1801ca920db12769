/* Runs a bundle once on zeros of the typical sizes, and prints the JSON of clonx_model_describe and
 * of clonx_session_stats, a line each. */
#include <clonx.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_AXES = 8
};

static void check(clonx_error *error)
{
    if (error) {
        (void)fprintf(stderr, "%s\n", clonx_error_message(error));
        exit(1);
    }
}

/* Only for inputs of int64, as a decoder has. */
static void set_zeros(const clonx_model *model, clonx_session *session, int32_t index)
{
    int64_t dims[MOST_AXES];
    clonx_tensor input = {.size = sizeof input};
    check(clonx_model_port(model, CLONX_INPUT, index, &input));
    input.dims = dims;
    input.bytes = sizeof(int64_t);
    for (int32_t axis = 0; axis < input.rank && axis < MOST_AXES; axis++) {
        clonx_dim dim = {.size = sizeof dim};
        check(clonx_model_dim(model, CLONX_INPUT, index, axis, &dim));
        dims[axis] = dim.typical;
        input.bytes *= (uint64_t)dim.typical;
    }
    void *elements = NULL;
    check(clonx_map_input(session, index, &input, &elements));
    memset(elements, 0, input.bytes);
}

static void print(char *json)
{
    puts(json);
    clonx_free(json);
}

int main(int argc, char **argv)
{
    const clonx_session_options options = {.size = sizeof options, .flags = CLONX_PROFILE};
    clonx_device *device = NULL;
    clonx_model *model = NULL;
    clonx_session *session = NULL;
    char *json = NULL;
    check(clonx_device_open(NULL, &device));
    check(clonx_model_open(device, argv[argc - 1], NULL, &model));
    check(clonx_session_create(model, &options, &session));
    for (int32_t i = 0; i < clonx_model_count(model, CLONX_INPUT); i++)
        set_zeros(model, session, i);
    check(clonx_run(session));

    check(clonx_model_describe(model, &json));
    print(json);
    check(clonx_session_stats(session, &json));
    print(json);

    clonx_session_close(session);
    clonx_model_close(model);
    clonx_device_close(device);
    return 0;
}
