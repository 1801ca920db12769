/* Runs a bundle on an input of ones, and prints the start of its first output.
 * The model must have one float32 input of fixed shape, and a float32 output. */
#include <clonx.h>

#include <stdio.h>
#include <stdlib.h>

static void check(clonx_error *error)
{
    if (error) {
        (void)fprintf(stderr, "%s\n", clonx_error_message(error));
        exit(1);
    }
}

static float *ones(uint64_t bytes)
{
    float *data = malloc(bytes + 1);
    if (!data)
        exit(1);
    for (size_t i = 0; i < bytes / sizeof *data; i++)
        data[i] = 1;
    return data;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        (void)fprintf(stderr, "usage: %s BUNDLE\n", argv[0]);
        return 2;
    }
    clonx_device *device = NULL;
    clonx_model *model = NULL;
    clonx_session *session = NULL;
    check(clonx_device_open(NULL, &device));
    check(clonx_model_open(device, argv[1], NULL, &model));
    check(clonx_session_create(model, NULL, &session));

    clonx_tensor input = {.size = sizeof input};
    check(clonx_model_port(model, CLONX_INPUT, 0, &input));
    float *x = ones(input.bytes);
    input.dtype = CLONX_F32;
    input.host = x;
    check(clonx_set_input(session, 0, &input));
    free(x);
    check(clonx_run(session));

    clonx_tensor output = {.size = sizeof output};
    check(clonx_output_shape(session, 0, &output));
    float *y = ones(output.bytes);
    check(clonx_read_output(session, 0, y, output.bytes));
    for (size_t i = 0; output.dtype == CLONX_F32 && i < output.bytes / sizeof *y && i < 10; i++)
        printf("%s[%zu] = %g\n", output.name, i, y[i]);
    free(y);

    clonx_session_close(session);
    clonx_model_close(model);
    clonx_device_close(device);
    return 0;
}
