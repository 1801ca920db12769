/* A worker process: it builds the trials that the tuner sends, checks their entrants' results, and
 * times them. */
#ifndef TUNE_WORKER_H
#define TUNE_WORKER_H

#include "base/error.h"

/* A program that tunes must call serve_tuner() when it is run with this as its only argument. */
#define TUNE_WORKER_COMMAND "internal-tune"

/* It returns only if it cannot work. */
bool serve_tuner(struct arena *arena, struct error *err);

#endif
