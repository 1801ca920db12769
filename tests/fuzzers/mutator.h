/* Changes a protobuf message field by field, so that most mutants still decode. */
#ifndef TESTS_FUZZERS_MUTATOR_H
#define TESTS_FUZZERS_MUTATOR_H

#include <protobuf-c/protobuf-c.h>

/* The fuzzer that wants this mutator defines the type of its inputs. What does not decode as that
 * is mutated as bytes. */
extern const ProtobufCMessageDescriptor *const fuzzed_type;

#endif
