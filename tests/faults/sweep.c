/* Usage: fault_sweep BUNDLE CACHE_FOLDER [once]
 *
 * Loads and runs a bundle once for each allocation and each OpenCL call that this takes, and makes
 * that one fail: alone, and then with all that follow until the library returns. An error must
 * name the cause, the same call must then succeed, and nothing may be left or come out differently.
 * With `once` nothing fails, and it prints the results. */
#include "tests/faults/faults.h"
#include "tests/faults/scenario.h"

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct sweep {
    struct scenario scenario;
    struct results expected;
    struct faults *faults;
    const char *noun;
    bool misses_cache;
    bool went_on; /* the library made more such calls after the one that failed */
    int complaints;
};

static struct sweep sweep;

static void complain(const char *what, const char *detail)
{
    printf("%s %d, cache %s: %s: %s\n", sweep.noun, sweep.faults->first_failure,
           sweep.misses_cache ? "miss" : "hit", what, detail);
    sweep.complaints++;
}

bool must_retry(clonx_error *error, const char *call)
{
    const bool was_struck = atomic_exchange(&sweep.faults->injected, 0) > 0;
    if (was_struck) {
        sweep.faults->last_failure = 0;
        sweep.went_on = sweep.faults->calls > sweep.faults->first_failure;
    }
    if (!error)
        return false;
    const char *message = clonx_error_message(error);
    const bool is_explained =
        sweep.faults == &allocations
            ? clonx_error_code(error) == CLONX_NO_MEMORY
            : strstr(message, "OpenCL error -5") || clonx_error_code(error) == CLONX_NO_DEVICE;
    if (!was_struck || !is_explained)
        complain(call, message);
    clonx_error_free(error);
    if (!was_struck)
        exit(EXIT_FAILURE);
    return true;
}

static void empty_cache(void)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    (void)snprintf(pattern, sizeof pattern, "%s/*.clonx-program", sweep.scenario.cache);
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            unlink(found.gl_pathv[i]);
    globfree(&found);
}

/* Another plan may round differently. */
static bool are_alike(const struct results *a, const struct results *b)
{
    bool alike = a->count == b->count;
    for (int i = 0; alike && i < a->count; i++)
        alike = fabs(a->numbers[i] - b->numbers[i]) <= 1e-5 * (1 + fabs(b->numbers[i]));
    return alike;
}

/* Returns whether there were as many calls as `first`. */
static bool attempt(int first, int last)
{
    static struct results results;
    if (sweep.misses_cache)
        empty_cache();
    allocations = (struct faults){0};
    driver_calls = (struct faults){0};
    *sweep.faults = (struct faults){.first_failure = first, .last_failure = last};
    play(&sweep.scenario, &results);
    if (allocations.held != 0 || driver_calls.held != 0)
        complain("a leak", allocations.held != 0 ? "of memory" : "of an OpenCL object");
    if (!are_alike(&results, &sweep.expected))
        complain("no error", "but the results differ");
    if (sweep.faults->calls < first && results.is_from_cache == sweep.misses_cache)
        complain("no failure", "but the cache was not used as planned");
    return sweep.faults->calls >= first;
}

static void fail_each(struct faults *faults, const char *noun, bool misses_cache)
{
    sweep.faults = faults;
    sweep.noun = noun;
    sweep.misses_cache = misses_cache;
    /* Two more choices ride along, so that each of their paths is swept once. */
    device_shares_memory = misses_cache;
    sweep.scenario.brings_queue = misses_cache;
    int call = 1;
    for (; attempt(call, call); call++)
        if (sweep.went_on)
            attempt(call, INT_MAX);
    printf("failed each of %d %ss, cache %s\n", call - 1, noun, misses_cache ? "miss" : "hit");
}

static void print_results(const struct results *results)
{
    printf("%s\n", results->is_from_cache ? "hit" : "miss");
    for (int i = 0; i < results->count; i++)
        printf("%.9g\n", results->numbers[i]);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    sweep.scenario = (struct scenario){.bundle = argv[1], .cache = argv[2]};
    sweep.faults = &allocations;
    sweep.noun = "no failure";
    play(&sweep.scenario, &sweep.expected);
    if (argc > 3) {
        print_results(&sweep.expected);
        return 0;
    }
    fail_each(&allocations, "allocation", false);
    fail_each(&driver_calls, "OpenCL call", false);
    fail_each(&allocations, "allocation", true);
    fail_each(&driver_calls, "OpenCL call", true);
    return sweep.complaints > 0;
}
