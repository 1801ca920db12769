/* One compilation, step by step. Applications use clonx_compiler.h, which is these steps in a row.
 * This header is for those who need the graphs in between: the tuner and the interpreter. */
#ifndef COMPILER_COMPILATION_H
#define COMPILER_COMPILATION_H

#include "compiler/include/clonx_compiler.h"
#include "compiler/tuning_file.h"
#include "frontend/frontend.h"
#include "passes/pipeline.h"

/* The callbacks of clonx_compile_options. */
struct listener {
    void (*on_notice)(void *context, const clonx_diagnostic *notice);
    int32_t (*on_progress)(void *context, const clonx_progress *progress);
    void *context;
};

/* clonx_compile_options, checked, and sorted by the layer that reads each option. */
struct compile_options {
    struct frontend_options frontend;
    struct pass_options passes;
    struct codegen_options codegen;
    const char *tuning;
    const char *dump_ir;
    LIST(struct onnx_source) sources; /* the files that the options name, with external data */
    struct listener listener;
};

struct compilation {
    struct arena *arena; /* holds all that the steps make */
    struct error *err;   /* its messages name the model's file */
    struct onnx_source model;
    struct compile_options options;
    clonx_progress progress;
    struct tuning_file tuning; /* applied if it has a root */
    struct form_list forms;
    uint64_t reloadable_bytes; /* as in clonx_request */
    struct notices told;       /* those that the listener has been given */
};

/* Takes the arguments of clonx_compile(), for a compilation that has only its arena and its error
 * so far. In options.c. */
bool compilation_start(struct compilation *c, const clonx_source *model,
                       const clonx_compile_options *options);
/* In options.c too. */
bool compilation_check_targets(struct compilation *c);
/* Does nothing if there is no tuning file, or it has been read. */
bool compilation_read_tuning(struct compilation *c);
/* Reads the tuning file and the model, and leaves the forms as the frontend makes them. */
bool compilation_load(struct compilation *c);
/* Runs the passes. A form that they refuse loses its graph, and the step fails if all do. */
bool compilation_optimise(struct compilation *c);
bool compilation_generate(struct compilation *c, struct pieces *bundle);
/* The last three in a row. */
bool compilation_run(struct compilation *c, struct pieces *bundle);

void compilation_report_progress(struct compilation *c, int stage, const struct graph *g,
                                 const char *pass);
void compilation_report_notices(struct compilation *c, const struct notices *notices);
/* For a caller that gives no place for the result. It returns false. */
bool compilation_refuse_null(struct compilation *c);
/* Fails if writing to the path would destroy a file that the compilation reads. */
bool compilation_may_write(struct compilation *c, const char *path);
/* Puts the model's path in front of the error's message, and returns false. */
bool compilation_fail(struct compilation *c);

#endif
