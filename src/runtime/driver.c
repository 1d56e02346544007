#include "runtime/driver.h"

#include <dlfcn.h>
#include <string.h>

enum { OLDEST_VERSION = 12010 /* the first to read PTX 8.1 */ };

static const struct {
    const char *name;
    size_t offset;
} symbols[] = {
#define AS_SYMBOL(field, symbol, ...) {symbol, offsetof(Driver, field)},
    DRIVER_CALLS(AS_SYMBOL)
#undef AS_SYMBOL
};

static void *open_library(void)
{
    return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
}

PointerQuery *driver_pointer_query(void)
{
    void *library = open_library(), *symbol = library ? dlsym(library, "cuPointerGetAttributes") : NULL;
    PointerQuery *query = NULL;
    memcpy(&query, &symbol, sizeof symbol);
    return query;
}

Driver driver_load(Context *ctx)
{
    void *library = open_library();
    if (!library)
        fail_as(ctx, FAULT_DRIVER, NULL, "running on a GPU needs NVIDIA's CUDA driver, which cannot be loaded (%s)",
                dlerror());

    Driver driver = {0};
    for (int i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            fail_as(ctx, FAULT_DRIVER, NULL, "the CUDA driver lacks %s; CUDA 12.1 or later is needed", symbols[i].name);
        memcpy((char *)&driver + symbols[i].offset, &function, sizeof function);
    }

    int version = 0;
    driver_check(ctx, &driver, driver.init(0), "start the CUDA driver");
    driver_check(ctx, &driver, driver.version(&version), "read the CUDA driver's version");
    if (version < OLDEST_VERSION)
        fail_as(ctx, FAULT_DRIVER, NULL, "the driver is for CUDA %d.%d; CUDA 12.1 or later is needed", version / 1000,
                version % 1000 / 10);
    driver.cuda_version = version;
    return driver;
}

void driver_check(Context *ctx, const Driver *driver, int code, const char *task)
{
    if (!code)
        return;
    Fault fault = code == DRIVER_OUT_OF_REGISTERS || code == DRIVER_GRID_NOT_RESIDENT ? FAULT_RESOURCES : FAULT_DRIVER;
    const char *name = NULL, *text = NULL;
    if (driver->error_name(code, &name) || driver->error_text(code, &text))
        fail_as(ctx, fault, NULL, "cannot %s: CUDA error %d", task, code);
    fail_as(ctx, fault, NULL, "cannot %s: %s (%s)", task, text, name);
}
