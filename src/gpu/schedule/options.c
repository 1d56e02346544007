#include "gpu/schedule/options.h"

#include <string.h>

#include "support/text.h"

#define AS_NAME(id, name) name,
const char *const optimization_names[OPTIMIZATION_COUNT] = {OPTIMIZATIONS(AS_NAME)};

static Optimizations find_optimization(Context *ctx, const char *item, size_t length)
{
    static const char as_launched[] = "-grid-schedules";
    if (length == strlen(as_launched) && !memcmp(item, as_launched, length))
        return GRID_SCHEDULES;
    Text known = {.ctx = ctx};
    for (int i = 0; i < OPTIMIZATION_COUNT; i++) {
        const char *name = optimization_names[i];
        if (strchr("+-", item[0]) && strlen(name) == length - 1 && !memcmp(item + 1, name, length - 1))
            return ONLY(i);
        text_printf(&known, "%s%s", i ? ", " : "", name);
    }
    fail_as(ctx, FAULT_USAGE, NULL, "the schedule has '%.*s'; it takes + or - before any of %s", (int)length, item,
            text_string(&known));
}

Overrides add_overrides(Context *ctx, Overrides earlier, const char *text)
{
    static const char separators[] = ", ";
    Overrides overrides = earlier;
    for (size_t length = 0; text && *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        Optimizations bit = find_optimization(ctx, text, length);
        overrides.off = text[0] == '-' ? overrides.off | bit : overrides.off & ~bit;
        overrides.forced = text[0] == '+' ? overrides.forced | bit : overrides.forced & ~bit;
    }
    return overrides;
}
