/* Changes a protobuf message field by field, so that most mutants still decode. */
#ifndef TESTS_FUZZERS_MUTATOR_H
#define TESTS_FUZZERS_MUTATOR_H

#include "base/arena.h"

#include <protobuf-c/protobuf-c.h>

struct grammar {
    const ProtobufCMessageDescriptor *type; /* what does not decode as this is mutated as bytes */
    const char *favoured_fields;            /* such as " dims ints " */
    /* If not NULL, may mend each message of a mutant, so that it passes the first checks. */
    void (*mend)(struct arena *arena, ProtobufCMessage *message);
};

/* The fuzzer that wants this mutator defines it. */
extern const struct grammar grammar;

#endif
