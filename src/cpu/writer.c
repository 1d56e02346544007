/* Lines, names and scratch memory. */
#include <string.h>

#include "analysis/roots.h"
#include "cpu/emitter.h"
#include "support/bits.h"

void c_line(Emitter *e, const char *format, ...)
{
    e->depth -= format[0] == '}';
    text_printf(e->out, "%*s", 4 * e->depth, "");
    va_list args;
    va_start(args, format);
    text_vprintf(e->out, format, args);
    va_end(args);
    text_add(e->out, "\n");
    e->depth += format[strlen(format) - 1] == '{';
}

const char *new_c_name(Emitter *e, char prefix)
{
    return TEXT(e, "%c_%d", prefix, e->names++);
}

const char *open_c_loop(Emitter *e, int count)
{
    const char *index = new_c_name(e, 'i');
    c_line(e, "for (long %s = 0; %s < %d; %s++) {", index, index, count, index);
    return index;
}

const char *new_variable(Emitter *e, const char *type, const char *expression)
{
    const char *name = new_c_name(e, 'v');
    c_line(e, "%s%s%s = %s;", type, type[strlen(type) - 1] == '*' ? "" : " ", name, expression);
    return name;
}

void copy_tile(Emitter *e, const char *out, const char *in, int count)
{
    c_line(e, "#pragma omp simd");
    c_line(e, "for (long k = 0; k < %d; k++) (%s)[k] = (%s)[k];", count, out, in);
}

const char *c_type(Scalar scalar)
{
    return scalar_name(scalar == TY_PTR ? TY_U64 : scalar);
}

const char *c_memory_type(Scalar scalar)
{
    return c_type(scalar == TY_I1 ? TY_U8 : scalar);
}

const char *element_name(Scalar scalar)
{
    static const char *const names[] = {[TY_I8] = "CPU_INT8",
                                        [TY_F16] = "CPU_FP16",
                                        [TY_BF16] = "CPU_BF16",
                                        [TY_F32] = "CPU_FP32",
                                        [TY_F64] = "CPU_FP64"};
    return names[scalar];
}

const char *is_apart_text(Emitter *e, uint64_t root)
{
    e->program.asked |= root;
    return TEXT(e, "call->apart >> %d & 1", trailing_zeros(root));
}

const char *is_access_apart_text(Emitter *e, const Inst *access)
{
    return is_apart_text(e, root_bit(pointer_root(access->args[ARG_POINTER])));
}

const char *add_scaled(Emitter *e, const char *sum, const char *index, int elements)
{
    if (!strcmp(index, "0") || !elements)
        return sum;
    const char *term = elements == 1 ? index : TEXT(e, strchr(index, ' ') ? "(%s) * %d" : "%s * %d", index, elements);
    return strcmp(sum, "0") ? TEXT(e, "%s + %s", sum, term) : term;
}

static void end_old_leases(Emitter *e)
{
    int kept = 0;
    for (int i = 0; i < e->leases.count; i++)
        if (e->leases.items[i].last_use >= e->position)
            e->leases.items[kept++] = e->leases.items[i];
    e->leases.count = kept;
}

const char *lease_scratch(Emitter *e, Scalar scalar, int count, int last_use)
{
    end_old_leases(e);
    size_t bytes = (size_t)round_up((int64_t)count * scalar_bytes(scalar), CPU_TILE_ALIGNMENT), begin = 0;
    int at = 0;
    while (at < e->leases.count && e->leases.items[at].begin - begin < bytes)
        begin = e->leases.items[at++].end;
    Lease lease = {begin, begin + bytes, max_int(last_use, e->position)};
    PUSH(e->ctx, e->leases, lease);
    memmove(&e->leases.items[at + 1], &e->leases.items[at], (size_t)(e->leases.count - 1 - at) * sizeof lease);
    e->leases.items[at] = lease;
    if (lease.end > e->program.scratch_bytes)
        e->program.scratch_bytes = lease.end;

    const char *name = new_c_name(e, 't'), *type = c_memory_type(scalar);
    c_line(e, "%s *%s = (%s *)(scratch + %zu);", type, name, type, begin);
    return name;
}

const char *home_of(Emitter *e, const Value *tile)
{
    if (!e->homes[tile->id]) {
        int last_use = max_int(e->fusion.tiles[tile->id].last_use, end_of(&e->fusion, tile->def));
        e->homes[tile->id] = lease_scratch(e, tile->type.scalar, type_elements(&tile->type), last_use);
    }
    return e->homes[tile->id];
}
