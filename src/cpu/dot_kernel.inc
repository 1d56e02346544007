/* A micro-kernel, for dot.inc: a few rows of a times one panel of b, with the sums in registers. Its parameters:
 *   Element, Vector         of both operands. An Element may be a word that holds several terms.
 *   Sums                    the vectors in registers
 *   ADD_PRODUCT(sums, x, y)
 *   Results                 the vectors in memory
 *   RESULTS(sums, excess)
 *   NEUTRAL                 the sum of nothing
 *   NAMED(name)             since each inclusion has functions of its own */
#define WIDTH ((ptrdiff_t)(VECTOR_BYTES / sizeof(Element)))

TARGET_INLINE void NAMED(multiply_step)(Sums sums[][BLOCK_VECTORS], const Element *const *a, int step, const Element *b,
                                        int rows, int vectors)
{
    Vector across[BLOCK_VECTORS];
    UNROLLED(v, vectors)
        across[v] = *(const Vector *)(b + (step * vectors + v) * WIDTH);
    UNROLLED(r, rows) {
        Vector factor = a[r][step] - (Vector){0};
        UNROLLED(v, vectors)
            ADD_PRODUCT(sums[r][v], factor, across[v]);
    }
}

TARGET_INLINE void NAMED(multiply)(const RowBlock *block, int rows, int vectors)
{
    const Element *a[BLOCK_ROWS], *b = block->panel;
    ptrdiff_t left = block->depth - (block->a.ends != NULL);
    Rows ahead = block->a.ahead;
    Sums sums[BLOCK_ROWS][BLOCK_VECTORS];
    UNROLLED(r, rows) {
        a[r] = (const Element *)(block->a.rows.data + r * block->a.rows.down);
        UNROLLED(v, vectors)
            sums[r][v] = NEUTRAL - (Sums){0};
    }
    if (block->start)
        UNROLLED(r, rows)
            UNROLLED(v, vectors)
                sums[r][v] = ((const Sums *)block->start)[v];
    for (size_t trip = 0; left >= UNROLLED_STEPS; left -= UNROLLED_STEPS, b += UNROLLED_STEPS * vectors * WIDTH) {
        if (rows == BLOCK_ROWS)
            prefetch_share(ahead, trip++, UNROLLED_STEPS * sizeof(Element));
        UNROLLED(i, UNROLLED_STEPS)
            NAMED(multiply_step)(sums, a, i, b, rows, vectors);
        UNROLLED(r, rows)
            ADVANCE(a[r], UNROLLED_STEPS);
    }
    for (; left; left--, b += vectors * WIDTH) {
        NAMED(multiply_step)(sums, a, 0, b, rows, vectors);
        UNROLLED(r, rows)
            ADVANCE(a[r], 1);
    }
    if (block->a.ends) {
        UNROLLED(r, rows)
            a[r] = (const Element *)block->a.ends + r;
        NAMED(multiply_step)(sums, a, 0, b, rows, vectors);
    }
    char *out = block->out;
    const char *c = block->c ? block->c : zero_row;
    ptrdiff_t pitch = block->pitch, c_pitch = block->c ? pitch : 0;
    UNROLLED(r, rows)
        UNROLLED(v, vectors)
            ((Results *)(out + r * pitch))[v] = RESULTS(sums[r][v], block->a.excess[r]) + ((const Results *)(c + r * c_pitch))[v];
}

TARGET_INLINE void NAMED(multiply_rows)(const RowBlock *block, ptrdiff_t rows, int vectors)
{
    if (rows == BLOCK_ROWS)
        NAMED(multiply)(block, BLOCK_ROWS, vectors);
    else if (rows == 4)
        NAMED(multiply)(block, 4, vectors);
    else
        NAMED(multiply)(block, 1, vectors);
}

static TARGET void NAMED(multiply_block)(const RowBlock *block, ptrdiff_t rows, ptrdiff_t width)
{
    if (width == PANEL_BYTES)
        NAMED(multiply_rows)(block, rows, BLOCK_VECTORS);
    else if (BLOCK_VECTORS > 2 && width == 2 * VECTOR_BYTES)
        NAMED(multiply_rows)(block, rows, 2);
    else
        NAMED(multiply_rows)(block, rows, 1);
}

#undef WIDTH
#undef Element
#undef Vector
#undef Sums
#undef ADD_PRODUCT
#undef Results
#undef RESULTS
#undef NEUTRAL
#undef NAMED
