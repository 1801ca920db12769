#include "provider/piece/piece.h"

#include "base/os/system.h"
#include "provider/piece/stand_in.h"

struct program {
    struct program *next;
    struct shape *shapes; /* of the inputs that it takes; NULL if it takes whatever it is given */
    struct recipe recipe;
    clonx_model *model; /* NULL if the compiler refuses these shapes */
    uint64_t generation;
    struct runner *idle;
};

/* The arguments of the work that is done under a piece's mutex. */
struct request {
    struct piece *piece;
    const struct shape *shapes;
    struct program *program;
    const clonx_error *error;
};

struct piece *piece_create(const struct scope *s, const struct settings *settings)
{
    struct piece *piece = malloc(sizeof *piece);
    if (!piece)
        scope_fail(s, ort_out_of_memory(s->ort));
    *piece = (struct piece){.settings = settings, .mutex = PTHREAD_MUTEX_INITIALIZER};
    piece->seed = os_random_seed();
    return piece;
}

static void close_runners(struct runner *runner)
{
    while (runner) {
        struct runner *next = runner->next;
        clonx_session_close(runner->session);
        free(runner);
        runner = next;
    }
}

/* Runs that are under way keep the old model alive until they end. */
static void replace_model(struct program *program, clonx_model *model)
{
    close_runners(program->idle);
    clonx_model_close(program->model);
    program->idle = NULL;
    program->model = model;
    program->generation++;
}

void piece_destroy(struct piece *piece)
{
    if (!piece)
        return;
    for (struct program *program = piece->programs; program; program = program->next)
        replace_model(program, NULL);
    pool_release(&piece->pool, piece->settings->ort->api);
    free(piece);
}

static bool admits(const struct shape *declared, const struct shape *given)
{
    for (int32_t axis = 0; declared->rank == given->rank && axis < given->rank; axis++)
        if (declared->dims[axis] >= 0 && declared->dims[axis] != given->dims[axis])
            return false;
    return declared->rank == given->rank;
}

/* The declared shapes. One that does not admit what is `given` gets its rank, and any sizes. */
static struct shape *choose_shapes(const struct scope *s, const struct source *source,
                                   const struct shape *given)
{
    struct shape *shapes = NEW(s, struct shape, source->input_count);
    for (size_t i = 0; i < source->input_count; i++) {
        shapes[i] = source->inputs[i].shape;
        if (!given || admits(&shapes[i], &given[i]))
            continue;
        shapes[i] = (struct shape){given[i].rank, NEW(s, int64_t, (size_t)given[i].rank), NULL};
        for (int32_t axis = 0; axis < given[i].rank; axis++)
            shapes[i].dims[axis] = -1;
    }
    return shapes;
}

static struct job *create_job(const struct scope *s, struct piece *piece,
                              const struct shape *shapes, struct recipe recipe)
{
    const struct scope lasting = scope_into(s, &piece->pool);
    const clonx_source source = assemble_source(&lasting, &piece->source, shapes);
    return job_create(&lasting, piece->settings, &source, recipe);
}

struct refusal piece_try(const struct scope *s, struct piece *piece)
{
    piece->trial = create_job(s, piece, choose_shapes(s, &piece->source, NULL), (struct recipe){0});
    return job_try(s, piece->trial);
}

/* Gives the program a new model. */
static void build(const struct scope *s, struct piece *piece, struct program *program,
                  struct recipe recipe)
{
    replace_model(program, job_open(s, create_job(s, piece, program->shapes, recipe)));
    program->recipe = recipe;
}

static struct program *create_program(const struct scope *s, struct piece *piece,
                                      const struct shape *given)
{
    const struct scope lasting = scope_into(s, &piece->pool);
    struct program *program = NEW(&lasting, struct program, 1);
    program->next = piece->programs;
    program->shapes = choose_shapes(&lasting, &piece->source, given);
    return program;
}

void piece_open(const struct scope *s, struct piece *piece)
{
    piece->programs = create_program(s, piece, NULL);
    piece->programs->model = job_open(s, piece->trial);
}

clonx_model **piece_adopt(const struct scope *s, struct piece *piece)
{
    const struct scope lasting = scope_into(s, &piece->pool);
    piece->programs = NEW(&lasting, struct program, 1);
    return &piece->programs->model;
}

static struct program *find_program(const struct piece *piece, const struct shape *shapes)
{
    for (struct program *program = piece->programs; program; program = program->next) {
        bool fits = true;
        for (size_t i = 0; fits && program->shapes && i < piece->input_count; i++)
            fits = admits(&program->shapes[i], &shapes[i]);
        if (fits)
            return program;
    }
    return NULL;
}

/* What earlier programs have learnt holds for this one too. */
static void build_first(const struct scope *s, void *context)
{
    const struct request *request = context;
    const struct program *earlier = request->program->next;
    build(s, request->piece, request->program, earlier ? earlier->recipe : (struct recipe){0});
}

DEFINE_RELEASE(release_status, Status)

static void add_program(const struct scope *s, void *context)
{
    struct request *request = context;
    struct piece *piece = request->piece;
    ort_log(s->ort, ORT_LOGGING_LEVEL_INFO, "compiling for inputs that the model does not declare");
    request->program = create_program(s, piece, request->shapes);
    OrtStatus *status = scope_run(s->ort, build_first, request);
    if (status && s->api->GetErrorCode(status) != ORT_NOT_IMPLEMENTED)
        scope_fail(s, status);
    if (status) {
        scope_defer(s, release_status, status);
        ort_log(s->ort, ORT_LOGGING_LEVEL_WARNING,
                "declined a piece in mid-run, so it runs on the CPU: %s",
                s->api->GetErrorMessage(status));
        if (!piece->stand_in)
            piece->stand_in = stand_in_create(s, &piece->pool, &piece->source);
    }
    piece->programs = request->program;
}

static OrtStatus *take_runner(const struct ort *ort, struct program *program,
                              struct runner **runner)
{
    *runner = program->idle;
    if (*runner) {
        program->idle = (*runner)->next;
        return NULL;
    }
    clonx_session *session = NULL;
    TRY(ort_runtime_error(ort, clonx_session_create(program->model, NULL, &session)));
    *runner = malloc(sizeof **runner);
    if (!*runner) {
        clonx_session_close(session);
        return ort_out_of_memory(ort);
    }
    **runner = (struct runner){NULL, program, session, program->generation, false};
    return NULL;
}

OrtStatus *piece_lend(struct piece *piece, const struct shape *shapes, struct runner **runner)
{
    const struct ort *ort = piece->settings->ort;
    pthread_mutex_lock(&piece->mutex);
    struct request request = {piece, shapes, .program = find_program(piece, shapes)};
    OrtStatus *status = request.program ? NULL : scope_run(ort, add_program, &request);
    *runner = NULL;
    if (!status && request.program->model)
        status = take_runner(ort, request.program, runner);
    /* The runners share one sequence of random numbers, so that none repeats another's. */
    if (*runner)
        clonx_set_seed((*runner)->session, piece->seed, piece->run_count++);
    pthread_mutex_unlock(&piece->mutex);
    return status;
}

void piece_take_back(struct piece *piece, struct runner *runner)
{
    pthread_mutex_lock(&piece->mutex);
    const bool is_current = runner->generation == runner->program->generation;
    runner->next = is_current ? runner->program->idle : NULL;
    if (is_current)
        runner->program->idle = runner;
    pthread_mutex_unlock(&piece->mutex);
    if (!is_current)
        close_runners(runner);
}

/* False if the recipe has it already. */
static bool add_remedy(const struct scope *s, struct recipe *recipe, const char *remedy)
{
    const char **remedies = NEW(s, const char *, recipe->remedy_count + 1);
    for (size_t i = 0; i < recipe->remedy_count; i++) {
        if (strcmp(recipe->remedies[i], remedy) == 0)
            return false;
        remedies[i] = recipe->remedies[i];
    }
    remedies[recipe->remedy_count++] = scope_printf(s, "%s", remedy);
    recipe->remedies = remedies;
    ort_log(s->ort, ORT_LOGGING_LEVEL_INFO, "compiling again, with %s", remedy);
    return true;
}

static void compile_with_cure(const struct scope *s, void *context)
{
    const struct request *request = context;
    const struct scope lasting = scope_into(s, &request->piece->pool);
    const char *remedy = clonx_error_option(request->error);
    struct recipe recipe = request->program->recipe;
    if (remedy && add_remedy(&lasting, &recipe, remedy))
        build(s, request->piece, request->program, recipe);
}

OrtStatus *piece_cure(struct piece *piece, const struct runner *runner, clonx_error *error)
{
    const struct ort *ort = piece->settings->ort;
    struct request request = {piece, .program = runner->program, .error = error};
    OrtStatus *status = NULL;
    pthread_mutex_lock(&piece->mutex);
    /* Another thread may have cured it meanwhile. */
    if (piece->source.model && runner->generation == runner->program->generation)
        status = scope_run(ort, compile_with_cure, &request);
    const bool is_replaced = runner->generation != runner->program->generation;
    pthread_mutex_unlock(&piece->mutex);
    if (!status && !is_replaced)
        return ort_runtime_error(ort, error);
    clonx_error_free(error);
    return status;
}
