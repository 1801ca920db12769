/* A piece is the part of a model that one fused node computes.
 *
 * It mostly has one program: a bundle on the device. It gets another if a run's inputs are not as
 * the model declared, which includes an input of unknown rank. A program is compiled again, and
 * replaced, if a run needs a form that it lacks. */
#ifndef PROVIDER_PIECE_PIECE_H
#define PROVIDER_PIECE_PIECE_H

#include "provider/graph/source.h"
#include "provider/piece/compile.h"

/* One of libclonx's sessions. Each concurrent run has its own. */
struct runner {
    struct runner *next;
    struct program *program;
    clonx_session *session;
    uint64_t generation; /* how often its program had been replaced when it was made */
    bool has_run;
};

struct piece {
    OrtNodeComputeInfo base;
    const struct settings *settings;
    struct pool pool;
    struct source source; /* empty for an EPContext node */
    struct job *trial;    /* for the declared shapes; NULL until piece_try */

    /* For each of the bundle's inputs and outputs, its position among the fused node's. */
    size_t *input_slots;
    size_t input_count;
    size_t *output_slots;
    size_t output_count;

    pthread_mutex_t mutex; /* for the rest */
    struct program *programs;
    OrtSession *stand_in; /* for inputs that the compiler has refused; see stand_in.h */
    uint64_t seed;
    uint64_t run_count;
};

struct piece *piece_create(const struct scope *s, const struct settings *settings);
void piece_destroy(struct piece *piece);

/* Compiles it for the declared shapes. A refusal lasts as long as the piece. */
struct refusal piece_try(const struct scope *s, struct piece *piece);
/* Puts a piece that was tried on the device. */
void piece_open(const struct scope *s, struct piece *piece);
/* For a piece without a source: returns the place for its one model, which the caller opens. */
clonx_model **piece_adopt(const struct scope *s, struct piece *piece);

/* Lends a runner for inputs of these shapes. If it is NULL, the stand-in must do the run. */
OrtStatus *piece_lend(struct piece *piece, const struct shape *shapes, struct runner **runner);
void piece_take_back(struct piece *piece, struct runner *runner);
/* Takes over the error of a run. Returns NULL if the run should be repeated with a new runner. */
OrtStatus *piece_cure(struct piece *piece, const struct runner *runner, clonx_error *error);

#endif
