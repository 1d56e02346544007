#include "gpu/schedule/tma.h"

bool launch_knows_rows(const Kernel *kernel, const Value *array, const Value *stride, HostProduct *product)
{
    return !array->def && array->block == kernel->body && as_product(kernel, stride, product) && product->constant > 0;
}

const char *why_no_device_map(const Schedule *s, const char *drawback)
{
    if (!has(s->target, HAS_DEVICE_MAPS))
        return "only the kernel knows the array, and the driver is too old for it to make a tensor map";
    return objection(s, USE_DEVICE_MAPS, NULL, drawback);
}

bool has_box_shape(const Schedule *s, const Type *type)
{
    int bytes = type_bytes(type);
    return type->scalar != TY_I1 && is_power_of_two((uint64_t)bytes) && bytes >= tuning_of(s)->tma.tile_bytes &&
           type->shape[type->rank - 1] * scalar_bytes(type->scalar) >= VECTOR_BYTES;
}

static void list_in_block(const EffectAnalysis *analysis, const Block *block, Insts *accesses)
{
    FOR_INSTS(inst, block) {
        for (int i = 0; i < inst->nblocks; i++)
            list_in_block(analysis, inst->blocks[i], accesses);
        Effects effects = inst->nblocks ? (Effects){0} : inst_effects(analysis, inst);
        if (effects.reads | effects.writes)
            PUSH(analysis->kernel->ctx, *accesses, inst);
    }
}

Insts list_accesses(const EffectAnalysis *analysis)
{
    Insts accesses = {0};
    list_in_block(analysis, analysis->kernel->body, &accesses);
    return accesses;
}

bool may_clash(const EffectAnalysis *analysis, const Inst *a, const Inst *b)
{
    Effects x = inst_effects(analysis, a), y = inst_effects(analysis, b);
    return x.writes & (y.reads | y.writes) || x.reads & y.writes;
}
