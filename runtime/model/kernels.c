#include "runtime/model/kernels.h"

#include "runtime/device/loader.h"
#include "runtime/device/program.h"
#include "runtime/device/workers.h"
#include "runtime/model/batches.h"
#include "runtime/model/limits.h"
#include "runtime/model/loop_guard.h"
#include "runtime/support/os.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A driver compiles a program on one core, so much source is built as several, side by side. */
    MOST_PIECES = 16,
    LEAST_PIECE_BYTES = 16384,
    LONG_KERNEL_BYTES = 131072,
    WORTH_A_WORKER_BYTES = 8192,
    MEMORY_FOR_A_WORKER = 2000000000,
    /* PoCL takes as long to begin a further program as to build this much source. */
    WORTH_A_PROGRAM_BYTES = 49152
};

struct piece {
    const struct clx_kernels *kernels;
    clonx_model_options options;
    struct clx_text source;
    struct clx_program program;
    clonx_error *error;
};

static double bytes_at_load(const struct clx_kernels *k, const Bundle__Step *step)
{
    double bytes = 0;
    for (size_t i = 0; i < step->n_arguments; i++) {
        const Bundle__Argument *argument = step->arguments[i];
        if (argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER)
            bytes += (double)k->bundle->typical[k->plan->buffers[argument->index]->bytes].integer;
    }
    return bytes;
}

static bool is_substitute(Bundle__Step *const *steps, size_t count, size_t index)
{
    return index < count && steps[index]->is_substitute;
}

static void survey_launches(struct clx_kernels *k, Bundle__Step *const *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const Bundle__Step *step = steps[i];
        if (step->kind != BUNDLE__STEP_KIND__STEP_LAUNCH)
            continue;
        struct clx_kernel *item = &k->items[step->kernel];
        k->used += !item->is_planned && !step->is_substitute;
        item->is_planned |= !step->is_substitute;
        item->is_essential |= step->is_substitute || !is_substitute(steps, count, i + 1);
        item->step = step;
        item->bytes_touched += steps == k->plan->prepare ? bytes_at_load(k, step) : INFINITY;
    }
}

static void want(struct clx_kernels *k, uint32_t kernel, bool is_likely)
{
    k->items[kernel].is_wanted = !atomic_load(&k->items[kernel].is_built);
    k->items[kernel].is_likely |= is_likely && k->items[kernel].is_wanted;
}

static void want_step(struct clx_kernels *k, Bundle__Step *const *steps, size_t count, size_t index,
                      bool is_likely)
{
    if (steps[index]->kind != BUNDLE__STEP_KIND__STEP_LAUNCH || steps[index]->is_substitute)
        return;
    if (!clx_is_replaced(k, steps[index]->kernel))
        want(k, steps[index]->kernel, is_likely);
    else
        while (is_substitute(steps, count, ++index))
            want(k, steps[index]->kernel, is_likely);
}

static void want_for_loading(struct clx_kernels *k, bool checks_itself)
{
    for (size_t i = 0; i < k->plan->n_prepare; i++)
        want_step(k, k->plan->prepare, k->plan->n_prepare, i, true);
    for (size_t i = 0; checks_itself && i < k->plan->n_self_checks; i++)
        want(k, k->plan->self_checks[i], true);
}

/* Variants that data chooses between are all wanted, but no branch before it is taken. */
static void want_run_steps(struct clx_kernels *k, size_t first, const union clx_value *values)
{
    const bool *is_unknown = k->bundle->follows_variables;
    for (size_t i = first; i < k->plan->n_run; i++) {
        const Bundle__Step *step = k->plan->run[i];
        if (step->kind == BUNDLE__STEP_KIND__STEP_LAUNCH &&
            (is_unknown[step->items] || values[step->items].integer != 0))
            want_step(k, k->plan->run, k->plan->n_run, i,
                      !is_unknown[step->items] || k->bundle->typical[step->items].integer != 0);
        if (step->kind == BUNDLE__STEP_KIND__STEP_IF &&
            (is_unknown[step->formula] || values[step->formula].integer == 0))
            i += step->length;
    }
}

/* A model with state makes a stream of results, which must not stall as its sizes change. */
static bool builds_all_at_once(const struct clx_kernels *k)
{
    const Bundle__Manifest *manifest = k->bundle->manifest;
    size_t bytes_left = 0;
    for (size_t i = 0; i < manifest->n_kernels; i++)
        if (k->items[i].is_planned && !k->items[i].is_wanted && !atomic_load(&k->items[i].is_built))
            bytes_left += strlen(manifest->kernels[i]->source);
    return k->options.flags & CLONX_BUILD_ALL || manifest->n_states > 0 ||
           (k->device->about.compiles_at_launch && bytes_left <= WORTH_A_PROGRAM_BYTES);
}

static void want_for_running(struct clx_kernels *k, size_t first, const union clx_value *values)
{
    want_run_steps(k, first, values);
    if (!builds_all_at_once(k))
        return;
    for (size_t i = 0; i < k->plan->n_run; i++)
        want_step(k, k->plan->run, k->plan->n_run, i, false);
}

/* Workers open the device one after another, so n of them pay only for n * n times some source.
 * Each also takes some of the device's memory for a while. */
static bool is_worth_sharing(const clonx_device *device, size_t bytes, size_t pieces)
{
    const size_t workers = device->about.needs_workers ? clx_worker_limit() : 0;
    if (workers == 0)
        return (pieces - 1) * LEAST_PIECE_BYTES <= bytes;
    return pieces - 1 <= workers && pieces * pieces * WORTH_A_WORKER_BYTES <= bytes &&
           (pieces - 1) * (uint64_t)MEMORY_FOR_A_WORKER <= device->about.memory_bytes;
}

static size_t wanted_bytes(const struct clx_kernels *k, size_t index)
{
    return k->items[index].is_wanted ? strlen(k->bundle->manifest->kernels[index]->source) : 0;
}

static size_t count_pieces(const struct clx_kernels *k)
{
    size_t bytes = 0;
    for (size_t i = 0; i < k->bundle->manifest->n_kernels; i++)
        bytes += wanted_bytes(k, i);
    size_t count = 1;
    while (count < k->device->build_threads && count < MOST_PIECES &&
           is_worth_sharing(k->device, bytes, count + 1))
        count++;
    return count;
}

/* The long kernels go first, each to the shortest piece, so that the pieces end up even. */
static void share_out(struct clx_kernels *k, size_t count)
{
    size_t lengths[MOST_PIECES] = {0};
    for (size_t least = LONG_KERNEL_BYTES, most = SIZE_MAX; least > 0; most = least, least /= 2) {
        for (size_t i = 0; i < k->bundle->manifest->n_kernels; i++) {
            const size_t bytes = wanted_bytes(k, i);
            if (bytes < least || bytes >= most)
                continue;
            size_t shortest = 0;
            for (size_t p = 1; p < count; p++)
                shortest = lengths[p] < lengths[shortest] ? p : shortest;
            k->items[i].piece = shortest;
            lengths[shortest] += bytes;
        }
    }
}

static bool gets_dispatcher(const struct clx_kernels *k, size_t index)
{
    const struct clx_description *about = &k->device->about;
    return about->compiles_at_launch && !about->is_gpu && k->items[index].step &&
           clx_can_be_dispatched(k->bundle->manifest->kernels[index], k->items[index].step);
}

static struct clx_member as_member(struct clx_kernel *item, bool is_likely)
{
    return (struct clx_member){item->step, is_likely, item->bytes_touched, &item->dispatcher};
}

void clx_print_program(struct clx_text *source, struct clx_kernels *k,
                       const Bundle__Program *program)
{
    struct clx_member *members = calloc(program->n_kernels + 1, sizeof *members);
    size_t count = 0;
    source->failed |= !members;
    for (size_t i = 0; members && i < program->n_kernels; i++) {
        const uint32_t kernel = program->kernels[i];
        if (gets_dispatcher(k, kernel))
            members[count++] = as_member(&k->items[kernel], program->are_likely[i]);
        else
            clx_print_kernel(source, k->device, k->bundle->manifest, kernel);
    }
    clx_print_dispatchers(source, k->bundle->manifest, members, count);
    free(members);
}

static void deal_kernels(struct clx_kernels *k, struct piece *pieces, size_t count)
{
    const Bundle__Manifest *manifest = k->bundle->manifest;
    struct clx_member *members = calloc(manifest->n_kernels + 1, sizeof *members);
    size_t member_count = 0;
    pieces->source.failed = !members;
    share_out(k, count);
    for (size_t i = 0; members && i < manifest->n_kernels; i++) {
        struct clx_kernel *item = &k->items[i];
        if (!item->is_wanted)
            continue;
        if (gets_dispatcher(k, i))
            members[member_count++] = as_member(item, item->is_likely);
        else
            clx_print_kernel(&pieces[item->piece].source, k->device, manifest, i);
    }
    clx_print_dispatchers(&pieces->source, manifest, members, member_count);
    free(members);
}

static void build_piece(void *argument)
{
    struct piece *piece = argument;
    const struct clx_kernels *k = piece->kernels;
    if (piece->source.failed)
        piece->error = clx_out_of_memory();
    else if (piece->source.data)
        piece->error = clx_build_program(k->device, piece->source.data, k->plan, &piece->options,
                                         &piece->program);
}

static void build_pieces(const struct clx_kernels *k, struct piece *pieces, size_t count)
{
    struct clx_thread *threads[MOST_PIECES] = {0};
    for (size_t p = 0; p < count; p++) {
        pieces[p].kernels = k;
        pieces[p].options = k->options;
        if (p == 0 || !k->device->about.needs_workers)
            pieces[p].options.command = NULL;
        threads[p] = count > 1 ? clx_thread_start(build_piece, &pieces[p]) : NULL;
        if (!threads[p])
            build_piece(&pieces[p]);
    }
    for (size_t p = 0; p < count; p++)
        if (threads[p])
            clx_thread_join(threads[p]);
}

static clonx_error *publish_kernel(struct clx_kernels *k, size_t index, cl_program program)
{
    const Bundle__Kernel *kernel = k->bundle->manifest->kernels[index];
    struct clx_kernel *item = &k->items[index];
    item->group_size = kernel->group_size;
    clonx_error *error = item->dispatcher.name ? NULL : clx_fit_kernel(k, index, program);
    if (error)
        return error;
    (void)clRetainProgram(program);
    item->program = program;
    atomic_store(&item->is_built, true);
    atomic_fetch_add(&k->built, 1);
    return NULL;
}

/* One whose other kernels have been built otherwise is of no more use. */
static bool is_program_wanted(const struct clx_kernels *k, const Bundle__Program *program)
{
    bool is_wanted = false;
    for (size_t i = 0; i < program->n_kernels; i++) {
        if (atomic_load(&k->items[program->kernels[i]].is_built))
            return false;
        is_wanted |= k->items[program->kernels[i]].is_wanted;
    }
    return is_wanted && program->device_key == clx_device_key(&k->device->about);
}

/* Lets go of all that the piece holds, but for the error that is to be reported. */
static void close_piece(struct piece *piece, const clonx_error *reported)
{
    if (piece->program.handle)
        (void)clReleaseProgram(piece->program.handle);
    if (piece->error != reported)
        clonx_error_free(piece->error);
    free(piece->source.data);
}

static clonx_error *publish_program(struct clx_kernels *k, const Bundle__Program *program,
                                    const struct piece *piece)
{
    clonx_error *error = piece->error;
    for (size_t i = 0; !error && i < program->n_kernels; i++) {
        struct clx_kernel *item = &k->items[program->kernels[i]];
        item->is_wanted = false;
        item->is_likely = program->are_likely[i];
        if (!atomic_load(&item->is_built))
            error = publish_kernel(k, program->kernels[i], piece->program.handle);
        atomic_fetch_add(&k->from_bundle, !error && piece->program.binary.len > 0);
    }
    return error;
}

/* Takes the plan's next few programs that hold wanted kernels, side by side. */
static clonx_error *load_programs(struct clx_kernels *k, size_t *next)
{
    struct piece pieces[MOST_PIECES] = {0};
    const Bundle__Program *programs[MOST_PIECES];
    size_t count = 0;
    for (const size_t room = count_pieces(k); count < room && *next < k->plan->n_programs;) {
        const Bundle__Program *program = programs[count] = k->plan->programs[(*next)++];
        if (!is_program_wanted(k, program))
            continue;
        struct piece *piece = &pieces[count++];
        clx_print_program(&piece->source, k, program);
        if (clx_is_program_of(k->device, clx_text_string(&piece->source), k->plan, program))
            piece->program.binary = program->binary;
    }
    build_pieces(k, pieces, count);
    clonx_error *error = NULL;
    for (size_t p = 0; p < count; p++) {
        if (!error)
            error = publish_program(k, programs[p], &pieces[p]);
        close_piece(&pieces[p], error);
    }
    return error;
}

static clonx_error *build_wanted(struct clx_kernels *k, bool *from_cache)
{
    for (size_t next = 0; next < k->plan->n_programs;) {
        clonx_error *error = load_programs(k, &next);
        if (error)
            return error;
    }
    struct piece pieces[MOST_PIECES] = {0};
    const size_t count = count_pieces(k);
    deal_kernels(k, pieces, count);
    build_pieces(k, pieces, count);
    clonx_error *error = NULL;
    for (size_t p = 0; !error && p < count; p++)
        error = pieces[p].error;
    for (size_t i = 0; i < k->bundle->manifest->n_kernels; i++) {
        if (!error && k->items[i].is_wanted)
            error = publish_kernel(k, i, pieces[k->items[i].piece].program.handle);
        k->items[i].is_wanted = false;
    }
    *from_cache = pieces[0].program.from_cache;
    for (size_t p = 0; p < count; p++) {
        if (pieces[p].program.handle)
            *from_cache = *from_cache && pieces[p].program.from_cache;
        close_piece(&pieces[p], error);
    }
    return error;
}

static const char *keep_copy(struct clx_text *copy, const char *text)
{
    if (text)
        clx_print(copy, "%s", text);
    return copy->data;
}

/* A second round builds the substitutes for the kernels that turn out too large. */
static clonx_error *build_for(struct clx_kernels *k, enum clx_readiness readiness)
{
    const size_t replaced = k->replaced_in_builds;
    want_for_loading(k, readiness >= CLX_READY_TO_CHECK);
    if (readiness == CLX_READY_FOR_TYPICAL || k->options.flags & CLONX_BUILD_ALL)
        want_for_running(k, 0, k->bundle->typical);
    bool from_cache = false;
    clonx_error *error = build_wanted(k, &from_cache);
    k->from_cache = k->from_cache && from_cache;
    return error || k->replaced_in_builds == replaced ? error : build_for(k, readiness);
}

clonx_error *clx_kernels_open(struct clx_kernels *kernels, const clonx_device *device,
                              const struct clx_bundle *bundle, const Bundle__Plan *plan,
                              const clonx_model_options *options, enum clx_readiness readiness)
{
    const Bundle__Manifest *manifest = bundle->manifest;
    *kernels =
        (struct clx_kernels){.device = device,
                             .bundle = bundle,
                             .plan = plan,
                             .options = *options,
                             .building = clx_mutex_create(),
                             .items = calloc(manifest->n_kernels + 1, sizeof *kernels->items),
                             .batches = calloc(manifest->n_kernels + 1, sizeof *kernels->batches)};
    kernels->options.cache_dir = keep_copy(&kernels->cache_dir, options->cache_dir);
    kernels->options.command = keep_copy(&kernels->command, options->command);
    kernels->options.plan = NULL;
    if (!kernels->building || !kernels->items || !kernels->batches || kernels->cache_dir.failed ||
        kernels->command.failed)
        return clx_out_of_memory();
    survey_launches(kernels, plan->prepare, plan->n_prepare);
    survey_launches(kernels, plan->run, plan->n_run);
    kernels->used += readiness >= CLX_READY_TO_CHECK ? plan->n_self_checks : 0;
    kernels->from_cache = true;
    clonx_error *error = clx_replace_oversized(kernels);
    return error ? error : build_for(kernels, readiness);
}

clonx_error *clx_kernels_provide_for_loading(struct clx_kernels *kernels)
{
    bool from_cache = false;
    want_for_loading(kernels, false);
    return build_wanted(kernels, &from_cache);
}

static clonx_error *build_in_batches(struct clx_kernels *k, size_t step,
                                     const union clx_value *values)
{
    clx_recall_batches(k);
    for (;;) {
        want_for_running(k, step, values);
        const enum clx_batch batch = clx_choose_batch(k);
        bool from_cache = false;
        clonx_error *error = batch == CLX_NO_BATCH ? NULL : build_wanted(k, &from_cache);
        if (!error && batch == CLX_NEW_BATCH)
            clx_record_batches(k);
        if (error || batch != CLX_RECORDED_BATCH)
            return error;
    }
}

clonx_error *clx_kernels_provide(struct clx_kernels *kernels, size_t step,
                                 const union clx_value *values)
{
    const uint32_t kernel = kernels->plan->run[step]->kernel;
    if (atomic_load(&kernels->items[kernel].is_built) || clx_is_replaced(kernels, kernel))
        return NULL;
    while (kernels->plan->run[step]->is_substitute)
        step--;
    clx_mutex_lock(kernels->building);
    clonx_error *error = build_in_batches(kernels, step, values);
    clx_mutex_unlock(kernels->building);
    return error ? clx_error_wrap(error, "plan %s cannot serve these inputs on this device",
                                  kernels->plan->target)
                 : NULL;
}

void clx_kernels_close(struct clx_kernels *kernels)
{
    for (size_t i = 0; kernels->items && i < kernels->bundle->manifest->n_kernels; i++) {
        if (kernels->items[i].program)
            (void)clReleaseProgram(kernels->items[i].program);
        clonx_error_free(atomic_load(&kernels->items[i].excess));
    }
    clx_mutex_free(kernels->building);
    free(kernels->items);
    free(kernels->batches);
    free(kernels->record.data);
    free(kernels->cache_dir.data);
    free(kernels->command.data);
    *kernels = (struct clx_kernels){0};
}
