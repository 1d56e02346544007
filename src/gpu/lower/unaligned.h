/* What the fills of an unaligned ring and its readers share. */
#ifndef NAIAD_GPU_UNALIGNED_H
#define NAIAD_GPU_UNALIGNED_H

#include "gpu/lower/lowering.h"

enum { WORD_BYTES = 4 };

typedef struct {
    const SharedTile *slot;
    int element_bytes, row_bytes, gap;
    int alignment;        /* that is proved of each row */
    uint32_t along, all;  /* index bits: of one row, and of the tile */
    uint32_t shifting;    /* those on which the shift of a row depends */
    IndexMap rows, bytes; /* from an index to the number of its row in the slot, and to its distance along that */
} Rows;

Rows rows_of(const Value *ring, const SharedTile *slot);
/* The first element of each row that the layout touches. */
Layout row_starts(const Rows *r, Layout layout);
/* The same, of the rows whose addresses give those their shifts. */
Layout shift_sources(const Rows *r, Layout layout);
/* The index bits of a row that change its shift, if all are a stride apart. */
uint32_t period_of_shifts(const Rows *r);
/* How far into its place in the slot a row with this address starts. */
Reg *row_shift(Code *c, const Rows *r, Reg *address);
/* Where an element would be if its row had no shift. */
Reg *aligned_place(Lowering *l, const Rows *r, const Layout *layout, uint32_t index);
void move_in_slot(Lowering *l, const Rows *r, bool is_write, Reg *guard, Reg *place, int bytes, Reg *data);

#endif
