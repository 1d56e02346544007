/* A producer runs ahead of the other threads, and must still compute what they would have. So it may read only what the
 * kernel never writes, and do only what can be done twice. */
#include "analysis/slice.h"
#include "gpu/passes/streams.h"

static bool is_written(const Streams *streams, const Inst *load)
{
    return inst_effects(streams->effects, load).reads & streams->effects->whole.writes;
}

static bool can_produce(const Streams *streams, const Inst *inst)
{
    if (!inst || inst->op == OP_IF || is_loop(inst))
        return true;
    if (inst->op == OP_LOAD)
        return !is_written(streams, inst);
    return has_flag(inst, PURE) && inst->op != OP_DOT && inst->op != OP_ASM;
}

bool can_run_ahead(const Kernel *kernel, const Streams *streams)
{
    Slice slice = new_slice(kernel);
    /* A signal is no obstacle: what the producer has read for the other threads has landed before they send it. */
    bool safe = !(streams->effects->whole.flags & ~SIGNALS);
    for (int i = 0; i < streams->list.count; i++) {
        const Stream *stream = streams->list.items[i];
        for (const Inst *around = stream->loop; around; around = around->parent->owner)
            add_conditions(&slice, around);
        for (int j = 0; j < stream->feeds.count; j++) {
            const Inst *load = stream->feeds.items[j].load;
            add_to_slice(&slice, load->args[ARG_POINTER]);
            add_to_slice(&slice, load->args[ARG_MASK]);
            safe &= !is_written(streams, load);
        }
    }
    close_slice(&slice);
    for (int i = 0; safe && i < slice.values.count; i++)
        safe = can_produce(streams, slice.values.items[i]->def);
    return safe;
}
