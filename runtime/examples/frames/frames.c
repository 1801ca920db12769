/* A model in the middle of an application's own OpenCL pipeline. One kernel draws each frame, the
 * model reads it in place, and another kernel takes the model's output. Nothing is copied, and the
 * host waits only once, at the end.
 *
 *     clonx compile classifier.onnx --pre camera.onnx
 *     frames classifier.clonx
 *
 * The bundle takes uint8 [1, height, width, 3] and gives float32 scores. Prints each frame's best
 * class and its score. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <clonx.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    WIDTH = 64,
    HEIGHT = 48,
    FRAMES = 8
};

static const char source[] =
    "kernel void draw(global uchar *frame, int time, int width)\n"
    "{\n"
    "    const int i = get_global_id(0), x = i / 3 % width, y = i / 3 / width;\n"
    "    frame[i] = abs(x - 8 * time) < 6 || y == 5 * time ? 255 - 40 * (i % 3) : 0;\n"
    "}\n"
    "kernel void pick(global const float *scores, int time, int count, global float2 *log)\n"
    "{\n"
    "    int best = 0;\n"
    "    for (int i = 1; i < count; i++)\n"
    "        best = scores[i] > scores[best] ? i : best;\n"
    "    log[time] = (float2)(best, scores[best]);\n"
    "}\n";

/* What the application would have anyway. */
struct pipeline {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
};

static void check(clonx_error *error)
{
    if (error) {
        (void)fprintf(stderr, "%s\n", clonx_error_message(error));
        exit(1);
    }
}

static void check_cl(cl_int status)
{
    if (status != CL_SUCCESS) {
        (void)fprintf(stderr, "OpenCL error %d\n", status);
        exit(1);
    }
}

static struct pipeline create_pipeline(void)
{
    struct pipeline p = {0};
    clonx_device *best = NULL;
    check(clonx_device_open(NULL, &best));
    p.id = clonx_device_id(best);
    clonx_device_close(best);

    cl_int status = CL_SUCCESS;
    const char *text = source;
    p.context = clCreateContext(NULL, 1, &p.id, NULL, NULL, &status);
    check_cl(status);
    p.queue = clCreateCommandQueue(p.context, p.id, 0, &status);
    check_cl(status);
    p.program = clCreateProgramWithSource(p.context, 1, &text, NULL, &status);
    check_cl(status);
    check_cl(clBuildProgram(p.program, 1, &p.id, "", NULL, NULL));
    return p;
}

static cl_mem create_buffer(const struct pipeline *p, size_t bytes)
{
    cl_int status = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(p->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    check_cl(status);
    return buffer;
}

/* Both kernels take a buffer, the time and a size first. */
static cl_kernel create_kernel(const struct pipeline *p, const char *name, cl_mem buffer,
                               cl_int size)
{
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = clCreateKernel(p->program, name, &status);
    check_cl(status);
    check_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    check_cl(clSetKernelArg(kernel, 2, sizeof size, &size));
    return kernel;
}

static void launch(const struct pipeline *p, cl_kernel kernel, cl_int time, size_t items)
{
    check_cl(clSetKernelArg(kernel, 1, sizeof time, &time));
    check_cl(clEnqueueNDRangeKernel(p->queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        (void)fputs("usage: frames BUNDLE\n", stderr);
        return 2;
    }
    const struct pipeline p = create_pipeline();
    const clonx_session_options options = {.size = sizeof options, .queue = p.queue};
    clonx_device *device = NULL;
    clonx_model *model = NULL;
    clonx_session *session = NULL;
    check(clonx_device_wrap(p.context, p.id, &device));
    check(clonx_model_open(device, argv[1], NULL, &model));
    check(clonx_session_create(model, &options, &session));

    const int64_t dims[] = {1, HEIGHT, WIDTH, 3};
    const size_t frame_bytes = (size_t)HEIGHT * WIDTH * 3;
    const clonx_tensor frame = {.size = sizeof frame,
                                .dtype = CLONX_U8,
                                .rank = 4,
                                .dims = dims,
                                .bytes = frame_bytes,
                                .mem = create_buffer(&p, frame_bytes)};
    clonx_dim classes = {.size = sizeof classes};
    check(clonx_model_dim(model, CLONX_OUTPUT, 0, 1, &classes));
    cl_mem scores = create_buffer(&p, (size_t)classes.typical * sizeof(float));
    check(clonx_set_input(session, 0, &frame));
    check(clonx_set_output(session, 0, scores));

    cl_float2 results[FRAMES];
    cl_mem log = create_buffer(&p, sizeof results);
    cl_kernel draw = create_kernel(&p, "draw", frame.mem, WIDTH);
    cl_kernel pick = create_kernel(&p, "pick", scores, (cl_int)classes.typical);
    check_cl(clSetKernelArg(pick, 3, sizeof(cl_mem), &log));
    for (cl_int time = 0; time < FRAMES; time++) {
        launch(&p, draw, time, frame_bytes);
        check(clonx_enqueue(session, NULL, NULL));
        launch(&p, pick, time, 1);
    }
    check_cl(clEnqueueReadBuffer(p.queue, log, CL_TRUE, 0, sizeof results, results, 0, NULL, NULL));
    check(clonx_wait(session, -1));
    for (int time = 0; time < FRAMES; time++)
        printf("%.0f %g\n", results[time].s[0], results[time].s[1]);

    clonx_session_close(session);
    clonx_model_close(model);
    clonx_device_close(device);
    return 0;
}
