/* From an .onnx file to a result: compiles models/demo/digits.onnx, and shows it a drawn 1. */
#include <clonx.h>
#include <clonx_compiler.h>

#include <stdio.h>
#include <stdlib.h>

static void fail(const char *message)
{
    (void)fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(clonx_error *error)
{
    if (error)
        fail(clonx_error_message(error));
}

int main(int argc, char **argv)
{
    const clonx_source source = {.size = sizeof source, .path = argc > 1 ? argv[1] : "digits.onnx"};
    void *bundle = NULL;
    uint64_t bytes = 0;
    const clonx_diagnostic *refusal = clonx_compile(&source, NULL, &bundle, &bytes);
    if (refusal)
        fail(refusal->message);

    clonx_device *device = NULL;
    clonx_model *model = NULL;
    clonx_session *session = NULL;
    check(clonx_device_open(NULL, &device));
    check(clonx_model_open_memory(device, bundle, bytes, NULL, &model));
    check(clonx_session_create(model, NULL, &session));
    clonx_compiler_free(bundle);

    float picture[8][8] = {{0}};
    for (int row = 0; row < 8; row++)
        picture[row][3] = picture[row][4] = 1;
    const int64_t dims[] = {1, 1, 8, 8};
    const clonx_tensor input = {sizeof input, CLONX_F32, 4, sizeof picture, dims, .host = picture};
    float scores[10];
    check(clonx_set_input(session, 0, &input));
    check(clonx_run(session));
    check(clonx_read_output(session, 0, scores, sizeof scores));
    for (int digit = 0; digit < 10; digit++)
        printf("p(%d) = %g\n", digit, scores[digit]);

    clonx_session_close(session);
    clonx_model_close(model);
    clonx_device_close(device);
}
