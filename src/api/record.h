/* Under NAIAD_RECORD, what each compilation for a GPU starts from is kept in a file, for tests/corpus to replay. */
#ifndef NAIAD_API_RECORD_H
#define NAIAD_API_RECORD_H

#include "api/handles.h"

/* A file has a line of options, then a line for each parameter, then the IR. Other commits read it, so add to these
 * lines only at their ends. */
#define RECORDED_OPTIONS "warps %d stages %d registers %d layout %d fuses %d dependent %d off %llu forced %llu"
#define RECORDED_PARAMETER "parameter watched %d facts %d alias %d"

void record_compilation(Context *ctx, const naiad_kernel *kernel, const naiad_argument *arguments);

#endif
