/* Drives the compiler's layers. Messages name the model's file. */
#ifndef CLI_COMPILER_H
#define CLI_COMPILER_H

#include "cli/files.h"

struct compilation {
    const char *path;
    struct frontend_options frontend;
    struct codegen_options codegen;
    const char *dump_ir;
    const char *tuning;        /* a file, or NULL */
    bool is_part;              /* of the model that the options are meant for */
    const char *input_to_bind; /* after a failure that binding this input would cure */
};

/* Tells a model from a bundle, by the file's contents where they say. */
bool identify_file(struct cli *cli, const char *path, bool *is_onnx);
/* What the command line asks for, with the files of --bind read. */
bool compilation_from_arguments(struct cli *cli, const char *path, struct compilation *job);
/* The inputs' names and types as the model declares them; TYPE_INDEX for a type that we lack. */
bool list_model_inputs(struct cli *cli, const char *path, struct tensor_list *ports);

/* The forms as the frontend leaves them. */
bool load_forms(struct cli *cli, struct arena *arena, struct compilation *job,
                struct form_list *forms);
/* Runs the passes. A form that they refuse loses its graph; it fails if all do. */
bool optimise_forms(struct cli *cli, const struct compilation *job, struct form_list *forms);
bool compile_to_file(struct cli *cli, struct compilation *job, const char *path);
/* The caller frees `*bundle`, after a failure too. */
bool compile_to_memory(struct cli *cli, struct compilation *job, char **bundle, size_t *size);

#endif
