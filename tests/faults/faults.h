/* Makes the libraries' allocations or OpenCL calls fail, and counts what they hold. */
#ifndef TESTS_FAULTS_FAULTS_H
#define TESTS_FAULTS_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>

struct faults {
    atomic_int calls;
    atomic_int held;            /* what has been taken and not given back */
    atomic_int injected;        /* failures */
    atomic_int refused_threads; /* among those */
    int first_failure;          /* counted from 1; 0 for none */
    int last_failure;
};

/* The functions that consult them stand in for others, so they can take no more arguments. */
extern struct faults allocations;
extern struct faults driver_calls;
/* What the device claims. It decides how tensors are mapped. */
extern bool device_shares_memory;

static inline bool fails(struct faults *faults)
{
    const int call = ++faults->calls;
    const bool is_due = call >= faults->first_failure && call <= faults->last_failure;
    faults->injected += is_due;
    return is_due;
}

#endif
