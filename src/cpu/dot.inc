/* The product of matrices of one Element, for vector_routines.inc. A piece of b is packed into panels. Then a few rows
 * of a, mostly read where they lie, meet each panel, with their sums in registers. */
#define WIDTH ((ptrdiff_t)(VECTOR_BYTES / sizeof(Element)))
#define PANEL_WIDTH (BLOCK_VECTORS * WIDTH)
#define PIECE_WIDTH ((ptrdiff_t)(PIECE_ROW_BYTES / sizeof(Element)))

/* Each inclusion has functions of its own. */
#define multiply NAMED(multiply)
#define multiply_step NAMED(multiply_step)
#define multiply_rows NAMED(multiply_rows)
#define multiply_block NAMED(multiply_block)
#define multiply_edge NAMED(multiply_edge)
#define panel_width NAMED(panel_width)
#define pack_rows NAMED(pack_rows)
#define pack_piece NAMED(pack_piece)
#define multiply_band NAMED(multiply_band)
#define multiply_zeros NAMED(multiply_zeros)
#define multiply_piece NAMED(multiply_piece)
#define multiply_matrices NAMED(multiply_matrices)

TARGET_INLINE void multiply_step(Vector sums[][BLOCK_VECTORS], const Element *const *a, int step, const Element *b,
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

TARGET_INLINE void multiply(const RowBlock *block, int rows, int vectors)
{
    Element *out = block->out;
    const Element *a[BLOCK_ROWS], *b = block->panel, *c = block->c;
    ptrdiff_t pitch = block->pitch, left = block->depth;
    Vector sums[BLOCK_ROWS][BLOCK_VECTORS];
    UNROLLED(r, rows)
        UNROLLED(v, vectors)
            sums[r][v] = c ? *(const Vector *)(c + r * pitch + v * WIDTH) : (Vector){0};
    UNROLLED(r, rows)
        a[r] = (const Element *)block->a + r * block->down;
    for (; left >= UNROLLED_STEPS; left -= UNROLLED_STEPS, b += UNROLLED_STEPS * vectors * WIDTH) {
        UNROLLED(i, UNROLLED_STEPS)
            multiply_step(sums, a, i, b, rows, vectors);
        UNROLLED(r, rows)
            ADVANCE(a[r], UNROLLED_STEPS);
    }
    for (; left; left--, b += vectors * WIDTH) {
        multiply_step(sums, a, 0, b, rows, vectors);
        UNROLLED(r, rows)
            ADVANCE(a[r], 1);
    }
    UNROLLED(r, rows)
        UNROLLED(v, vectors)
            *(Vector *)(out + r * pitch + v * WIDTH) = sums[r][v];
}

TARGET_INLINE void multiply_rows(const RowBlock *block, ptrdiff_t rows, int vectors)
{
    if (rows == BLOCK_ROWS)
        multiply(block, BLOCK_ROWS, vectors);
    else if (rows == 4)
        multiply(block, 4, vectors);
    else
        multiply(block, 1, vectors);
}

/* Apart, so that the registers are all its own. */
static __attribute__((noinline)) TARGET void multiply_block(const RowBlock *block, ptrdiff_t rows, ptrdiff_t width)
{
    if (width == PANEL_WIDTH)
        multiply_rows(block, rows, BLOCK_VECTORS);
    else if (BLOCK_VECTORS > 2 && width == 2 * WIDTH)
        multiply_rows(block, rows, 2);
    else
        multiply_rows(block, rows, 1);
}

/* The last columns, which do not fill a vector. */
static __attribute__((noinline)) TARGET void multiply_edge(RowBlock block, ptrdiff_t rows, ptrdiff_t columns)
{
    Element sums[BLOCK_ROWS][WIDTH] = {{0}}, *out = block.out;
    ptrdiff_t pitch = block.pitch;
    for (ptrdiff_t r = 0; block.c && r < rows; r++)
        memcpy(sums[r], (const Element *)block.c + r * pitch, (size_t)columns * sizeof(Element));
    block.c = block.out = sums;
    block.pitch = WIDTH;
    multiply_block(&block, rows, WIDTH);
    for (ptrdiff_t r = 0; r < rows; r++)
        memcpy(out + r * pitch, sums[r], (size_t)columns * sizeof(Element));
}

TARGET_INLINE ptrdiff_t panel_width(ptrdiff_t columns_left)
{
    return columns_left >= PANEL_WIDTH ? PANEL_WIDTH : columns_left >= 2 * WIDTH ? 2 * WIDTH : WIDTH;
}

/* Row by row, since each may lie on a page of its own. `columns` is a multiple of PANEL_WIDTH. */
TARGET_INLINE void pack_rows(Element *packed, CpuMatrix b, ptrdiff_t depth, ptrdiff_t columns)
{
    const Element *row = b.data;
    for (ptrdiff_t k = 0; k < depth && columns; k++, row += b.down) {
        for (ptrdiff_t left = 0; left < columns; left += PANEL_WIDTH) {
            UNROLLED(v, BLOCK_VECTORS) {
                if (v * VECTOR_BYTES % CACHE_LINE == 0)
                    prefetch(row + left + v * WIDTH, ROWS_AHEAD * b.down * (ptrdiff_t)sizeof(Element));
                *(Vector *)(packed + left * depth + k * PANEL_WIDTH + v * WIDTH) =
                    *(const Vector *)(row + left + v * WIDTH);
            }
        }
    }
}

static TARGET void pack_piece(Element *packed, const CpuDot *piece)
{
    Workspace *w = piece->workspace;
    CpuMatrix b = piece->b;
    if (element_bytes(b.element) != sizeof(Element))
        b = stage_matrix(w->widened, b, piece->k, piece->columns);
    ptrdiff_t left = b.across == 1 ? piece->columns - piece->columns % PANEL_WIDTH : 0, size = sizeof(Element);
    pack_rows(packed, b, piece->k, left);
    for (ptrdiff_t width; left < piece->n; left += width) {
        width = panel_width(piece->n - left);
        Element *panel = packed + left * piece->k;
        if (b.down == 1 && width <= piece->columns - left) {
            transpose_rows(panel, width, submatrix(b, 0, left).data, b.across, (int)width, piece->k, (int)size);
            continue;
        }
        memset(panel, 0, (size_t)(piece->k * width * size));
        for (ptrdiff_t k = 0; k < piece->k && left < piece->columns; k++)
            stage_row((char *)(panel + k * width), submatrix(b, k, left), lesser(width, piece->columns - left));
    }
}

/* `a` holds the rows of the piece from `top` on. The sums' rows are `pitch` elements apart. */
static TARGET void multiply_band(const CpuDot *piece, ptrdiff_t pitch, const Element *packed, CpuMatrix a,
                                 ptrdiff_t top, ptrdiff_t rows)
{
    RowBlock block = {.pitch = pitch, .down = a.down, .depth = piece->k};
    for (ptrdiff_t done = 0, height; done < rows; done += height) {
        height = block_height(rows - done);
        block.a = (const Element *)a.data + done * a.down;
        if (a.place != CPU_TILE && done + height < rows)
            prefetch_block(submatrix(a, done + height, 0), piece->k);
        for (ptrdiff_t left = 0, width; left < piece->n; left += width) {
            width = panel_width(piece->n - left);
            block.out = (Element *)piece->out + (top + done) * pitch + left;
            block.c = piece->c ? (const Element *)piece->c + (top + done) * pitch + left : NULL;
            block.panel = packed + left * piece->k;
            if (width <= piece->n - left)
                multiply_block(&block, height, width);
            else
                multiply_edge(block, height, piece->n - left);
        }
    }
}

/* One row of zeros stands for all. Its product is zero too, unless b holds an infinity or a NaN. */
static TARGET void multiply_zeros(const CpuDot *piece, ptrdiff_t pitch, const Element *packed)
{
    Element zeros[PIECE_DEPTH] = {0}, product[PIECE_WIDTH];
    for (ptrdiff_t j = 0; j < PIECE_WIDTH; j++)
        product[j] = -0.0F;
    CpuDot row = *piece;
    row.c = row.out = product;
    multiply_band(&row, 0, packed, (CpuMatrix){.data = zeros}, 0, 1);
    for (ptrdiff_t i = piece->rows; i < piece->m; i++) {
        Element *out = (Element *)piece->out + i * pitch;
        const Element *c = piece->c ? (const Element *)piece->c + i * pitch : zeros;
        ptrdiff_t j = 0;
        for (; j + WIDTH <= piece->n; j += WIDTH)
            *(Vector *)(out + j) = *(const Vector *)(c + j) + *(const Vector *)(product + j);
        for (; j < piece->n; j++)
            out[j] = c[j] + product[j];
    }
}

TARGET_INLINE void multiply_piece(const CpuDot *piece, ptrdiff_t pitch)
{
    Workspace *w = piece->workspace;
    bool is_packed;
    uint64_t bytes = (uint64_t)(piece->k * round_up(piece->n, WIDTH)) * sizeof(Element);
    Element *packed = place_piece(piece, bytes, &is_packed);
    if (!is_packed)
        pack_piece(packed, piece);
    bool is_staged = element_bytes(piece->a.element) != sizeof(Element) || piece->a.across != 1;
    for (ptrdiff_t top = 0, rows; top < piece->rows; top += rows) {
        rows = is_staged ? lesser(piece->rows - top, PIECE_WIDTH) : piece->rows;
        CpuMatrix a = submatrix(piece->a, top, 0);
        multiply_band(piece, pitch, packed, is_staged ? stage_band(w, a, rows, piece->k) : a, top, rows);
    }
    if (piece->rows < piece->m)
        multiply_zeros(piece, pitch, packed);
}

static TARGET void multiply_matrices(const CpuDot *dot)
{
    CpuDot piece = *dot;
    for (ptrdiff_t done = 0; done < dot->k; done += piece.k) {
        piece.k = (int)piece_depth(dot->k - done);
        piece.a = submatrix(dot->a, 0, done);
        for (ptrdiff_t left = 0; left < dot->n; left += PIECE_WIDTH) {
            piece.n = (int)lesser(dot->n - left, PIECE_WIDTH);
            piece.columns = max_int((int)lesser(dot->columns - left, piece.n), 0);
            piece.b = submatrix(dot->b, done, left);
            piece.out = (Element *)dot->out + left;
            piece.c = done ? piece.out : dot->c ? (const Element *)dot->c + left : NULL;
            multiply_piece(&piece, dot->n);
        }
    }
}

#undef WIDTH
#undef PANEL_WIDTH
#undef PIECE_WIDTH
#undef Element
#undef Vector
#undef ADD_PRODUCT
#undef NAMED
