/* What a program without the library needs round a recipe: choosing a variant, and loading its code. The build flattens
 * this file into a string. It compiles as C99 and as C++, after a definition of NAIAD_ARGUMENTS. */
#include <pthread.h>
#include <stdlib.h>

#include "recipe/card.h"

/* One context's copy of some code. A context is known by its number, since a new one may get the address of an old. */
typedef struct Loaded {
    struct Loaded *next;
    unsigned long long context;
    CardCode code;
    Counters counters;
} Loaded;

typedef struct {
    const char *ptx, *entry;
    Loaded *loaded;
} Code;

typedef struct {
    LaunchRecipe recipe;
    Code *code;
    bool needs_apart; /* it is wrong for arguments that overlap */
    bool is_large;    /* some cards that run such code may lack the shared memory */
    Alternative when; /* it is wanted, if it is only for some grids */
} Variant;

typedef struct {
    const Variant *variants;
    int nvariants;
    const int *pointers; /* the arguments whose overlap matters: first the `nwritten` that the kernel may write */
    int npointers, nwritten;
} Function;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_started;
static Driver driver;

static int start_driver(void)
{
    pthread_mutex_lock(&lock);
    int status = 0;
    if (!is_started) {
        void *library = open_driver();
        status = !library || bind_driver(&driver, library) ? (int)DRIVER_MISSING : driver.init(0);
        status = status ? status : driver.version(&driver.cuda_version);
        is_started = !status;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static bool are_apart(const Function *function, const uint64_t *words)
{
    AddressRange reaches[NAIAD_ARGUMENTS + 1];
    if (function->npointers && start_driver())
        return false;
    for (int i = 0; i < function->npointers; i++) {
        uint64_t address = words[function->pointers[i]];
        AddressRange nothing = {0, 0};
        reaches[i] = address ? allocation_of(&driver, address) : nothing;
        for (int j = 0; j < i && j < function->nwritten; j++)
            if (ranges_meet(reaches[i], reaches[j]))
                return false;
    }
    return true;
}

static bool is_right(const Variant *variant, const uint64_t *words, const int64_t *grid, bool apart)
{
    const LaunchRecipe *recipe = &variant->recipe;
    for (int i = 0; i < recipe->nguards; i++)
        if (!guard_holds(&recipe->guards[i], words[recipe->guards[i].argument]))
            return false;
    return takes_grid(recipe, grid) && (apart || !variant->needs_apart);
}

static int assemble(const Variant *variant, CudaFunction **function)
{
    CudaModule *module = NULL;
    int status = driver.load_module(&module, variant->code->ptx, 0, NULL, NULL);
    if (status)
        return status;
    status = driver.module_function(function, module, variant->code->entry);
    if (!status && variant->recipe.shared_bytes)
        status = driver.configure_function(*function, FUNCTION_DYNAMIC_SHARED, variant->recipe.shared_bytes);
    if (status)
        driver.unload_module(module);
    return status;
}

static int load(const Variant *variant, unsigned long long context)
{
    size_t memos = (size_t)variant->recipe.nmaps * MEMOS_PER_MAP;
    Loaded *loaded = (Loaded *)calloc(1, sizeof *loaded + memos * sizeof(MapMemo));
    int card = 0, status = loaded ? driver.current_card(&card) : (int)DRIVER_OUT_OF_MEMORY;
    if (!status)
        status = driver.card_attribute(&loaded->code.multiprocessors, CARD_MULTIPROCESSORS, card);
    if (!status) {
        int mode = CAPTURE_RELAXED;
        driver.swap_capture_mode(&mode);
        status = assemble(variant, &loaded->code.function);
        driver.swap_capture_mode(&mode);
    }
    if (status) {
        free(loaded);
        return status;
    }
    loaded->code.driver = &driver;
    loaded->code.counters = &loaded->counters;
    loaded->code.memos = (MapMemo *)(loaded + 1);
    loaded->context = context;
    loaded->next = variant->code->loaded;
    variant->code->loaded = loaded;
    return 0;
}

/* A thread with no context is given the primary one of card 0. */
static int enter_context(unsigned long long *number)
{
    CudaContext *context = NULL;
    int status = start_driver();
    if (!status)
        status = driver.current_context(&context);
    if (!status && !context) {
        status = driver.primary_context(&context, 0);
        if (!status)
            status = driver.set_context(context);
    }
    return status ? status : driver.context_number(context, number);
}

/* If the driver cannot tell, loading the code will say why. */
static int card_attribute(int attribute)
{
    unsigned long long context = 0;
    int card = 0, value = 0;
    return enter_context(&context) || driver.current_card(&card) || driver.card_attribute(&value, attribute, card)
               ? INT32_MAX
               : value;
}

static bool fits_card(const Variant *variant)
{
    return !variant->is_large || variant->recipe.shared_bytes <= card_attribute(CARD_SHARED_LIMIT);
}

static bool is_wanted(const Variant *variant, const uint64_t *words, const int64_t *grid)
{
    const Alternative *when = &variant->when;
    return wants_alternative(&variant->recipe, when, words, grid,
                             when->ctas_for_each || when->percent ? card_attribute(CARD_MULTIPROCESSORS) : 0);
}

static int find_loaded(const Variant *variant, Loaded **found)
{
    unsigned long long context = 0;
    int status = enter_context(&context);
    pthread_mutex_lock(&lock);
    *found = variant->code->loaded;
    while (*found && (*found)->context != context)
        *found = (*found)->next;
    if (!status && !*found) {
        status = load(variant, context);
        *found = variant->code->loaded;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static bool has_last_wave(const Variant *variant, const uint64_t *words, const int64_t *grid, LastWave *wave)
{
    const Alternative *when = &variant->when;
    return when->takes_last_wave && find_last_wave(when, grid, when->least_value ? words[when->argument] : 0,
                                                   card_attribute(CARD_MULTIPROCESSORS), wave);
}

static int launch_variant(const Variant *variant, void *stream, const int64_t *grid, const int64_t *first, uint64_t *words)
{
    Loaded *loaded = NULL;
    int status = find_loaded(variant, &loaded);
    void *parameters[NAIAD_ARGUMENTS + (int)EXTRA_PARAMETERS];
    LaunchOrder order = {&variant->recipe, words, grid, stream, false, parameters, first};
    MapFlaw flaw;
    return status ? status : launch_on_card(&loaded->code, &order, &flaw);
}

/* Launch the first variant, from `variant` on, that is right for the arguments and the card. */
static int launch_first(const Function *function, const Variant *variant, bool known_apart, void *stream, const int64_t *grid,
                        uint64_t *words)
{
    if (grid[0] > grid_limit(0) || grid[1] > grid_limit(1) || grid[2] > grid_limit(2))
        return DRIVER_INVALID_VALUE;
    bool apart = known_apart || are_apart(function, words), is_empty = is_empty_grid(grid);
    const Variant *end = function->variants + function->nvariants;
    while (variant < end && !(is_right(variant, words, grid, apart) && fits_card(variant) &&
                              (is_empty || is_wanted(variant, words, grid))))
        variant++;
    if (variant == end)
        return DRIVER_INVALID_VALUE;
    if (is_empty)
        return 0;
    /* A variant's alternatives stand in front of it. */
    LastWave wave;
    const Variant *last = function->variants;
    while (last < variant && !(!variant->when.percent && is_right(last, words, grid, apart) && fits_card(last) &&
                               has_last_wave(last, words, grid, &wave)))
        last++;
    int status = launch_variant(variant, stream, last < variant ? wave.before : grid, NULL, words);
    if (status == DRIVER_CLUSTER_TOO_LARGE && variant + 1 < end)
        return launch_first(function, variant + 1, apart, stream, grid, words);
    return status || last == variant ? status : launch_variant(last, stream, wave.grid, wave.first, words);
}

static int naiad_call(const Function *function, bool known_apart, void *stream, const int64_t *grid, uint64_t *words)
{
    return launch_first(function, function->variants, known_apart, stream, grid, words);
}
