#include "runtime/driver.h"

enum { OLDEST_VERSION = 12010 /* the first to read PTX 8.1 */ };

PointerQuery *driver_pointer_query(void)
{
    void *library = open_driver();
    Driver driver;
    return library && !bind_driver(&driver, library) ? driver.pointer_attributes : NULL;
}

Driver driver_load(Context *ctx)
{
    void *library = open_driver();
    if (!library)
        fail_as(ctx, FAULT_DRIVER, NULL, "running on a GPU needs NVIDIA's CUDA driver, which cannot be loaded (%s)",
                dlerror());

    Driver driver = {0};
    const char *missing = bind_driver(&driver, library);
    if (missing)
        fail_as(ctx, FAULT_DRIVER, NULL, "the CUDA driver lacks %s; CUDA 12.1 or later is needed", missing);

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
