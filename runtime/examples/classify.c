/* classify BUNDLE PICTURE, for a model from float32 [1, channels, height, width] to scores. */
#include <clonx.h>
#include <stb/stb_image.h>
#include <stdio.h>
#include <stdlib.h>

static void check(clonx_error *error)
{
    if (error)
        exit(fprintf(stderr, "%s\n", clonx_error_message(error)) > 0);
}

int main(int argc, char **argv)
{
    clonx_device *device;
    clonx_model *model;
    clonx_session *session;
    int w, h, c, best = 0;
    float *planes, *scores;
    const stbi_uc *pixels = argc == 3 ? stbi_load(argv[2], &w, &h, &c, 0) : NULL;
    if (!pixels)
        return fputs("usage: classify BUNDLE PICTURE\n", stderr), 2;
    check(clonx_device_open(NULL, &device));
    check(clonx_model_open(device, argv[1], NULL, &model));
    check(clonx_session_create(model, NULL, &session));

    clonx_tensor t = {.size = sizeof t, .dtype = CLONX_F32, .bytes = sizeof(float) * c * h * w};
    t.rank = 4, t.dims = (int64_t[]){1, c, h, w};
    check(clonx_map_input(session, 0, &t, (void **)&planes));
    for (int i = 0; i < c * h * w; i++)
        planes[i % c * h * w + i / c] = (float)pixels[i] / 255;
    check(clonx_run(session));
    check(clonx_output_shape(session, 0, &t));
    check(clonx_map_output(session, 0, (const void **)&scores));
    for (int i = 0; i < (int)(t.bytes / sizeof *scores); i++)
        best = scores[i] > scores[best] ? i : best;
    printf("class %d, score %g\n", best, scores[best]);
}
