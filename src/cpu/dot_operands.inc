/* Bringing the operands of a dot to its micro-kernel, for dot.inc. */

enum {
    BLOCK_ROWS = 6,
    UNROLLED_STEPS = 4,
    PANEL_BYTES = BLOCK_VECTORS * VECTOR_BYTES,
    /* b is packed a piece at a time, and a piece stays in the second-level cache while all of a passes it. */
    PIECE_DEPTH = 512,
    PIECE_ROW_BYTES = 256,
    WIDEST_PIECE = 2 * PIECE_ROW_BYTES, /* where a must be surveyed for each piece */
    PIECE_BYTES = (PIECE_DEPTH + 1) * WIDEST_PIECE,
    CACHE_LINE = 64,
};

TARGET_INLINE ptrdiff_t lesser(ptrdiff_t x, ptrdiff_t y)
{
    return x < y ? x : y;
}

TARGET_INLINE ptrdiff_t sum_bytes(CpuElement operand)
{
    return operand == CPU_FP64 ? 8 : 4;
}

/* It may begin outside the array, for a prefetch. */
TARGET_INLINE CpuMatrix submatrix(CpuMatrix matrix, ptrdiff_t row, ptrdiff_t column)
{
    uintptr_t skipped = (uintptr_t)row * (uintptr_t)matrix.down + (uintptr_t)column * (uintptr_t)matrix.across;
    matrix.data = (const void *)((uintptr_t)matrix.data + skipped * (uintptr_t)element_bytes(matrix.element));
    return matrix;
}

TARGET_INLINE CpuMatrix transposed(CpuMatrix matrix)
{
    return (CpuMatrix){matrix.data, matrix.across, matrix.down, matrix.element, matrix.place};
}

/* ---- Prefetching. The processor follows a long row by itself, but does not foresee the next one. ---- */

enum { ROWS_AHEAD = 8 };

TARGET_INLINE void prefetch(const void *place, ptrdiff_t bytes_further)
{
    __builtin_prefetch((const void *)((uintptr_t)place + (uintptr_t)bytes_further), 0, 2);
}

typedef struct {
    const char *data;
    ptrdiff_t down; /* in bytes */
} Rows;

TARGET_INLINE Rows rows_of(CpuMatrix matrix, ptrdiff_t top)
{
    return (Rows){submatrix(matrix, top, 0).data, matrix.down * element_bytes(matrix.element)};
}

/* Asks for a block of rows bit by bit, at the pace of a loop that takes `bytes` of each row in a trip. */
TARGET_INLINE void prefetch_share(Rows rows, size_t trip, size_t bytes)
{
    size_t trips = CACHE_LINE / bytes, each = (BLOCK_ROWS + trips - 1) / trips;
    UNROLLED(r, (int)each)
        prefetch(rows.data,
                 (ptrdiff_t)((trip % trips * each + (size_t)r) * (size_t)rows.down + trip / trips * CACHE_LINE));
}

/* ---- The shelf. The programs that one thread runs often multiply by the same b, and then pack it only once. ---- */

enum { SHELF_BYTES = 4 << 20, SHELF_LABELS = 128, LEAST_SHELVED_BYTES = 4 << 10, FREE_SHELF_BYTES = 256 << 10 /* which stay in the second-level cache */ };

typedef struct {
    CpuMatrix source;
    int k, n, columns;
    int terms;         /* in each packed element */
    uint64_t position; /* which it would have on an endless shelf; the real one is a ring */
    bool is_kept;      /* or was only seen */
} Label;

/* What a dot of words must know of a block of a's rows. The latest are remembered too, in a ring. */
enum { SURVEYS = 2048, SURVEY_HASH_BITS = 12 };

typedef struct {
    Rows source;
    int rows, bytes, size;
    int exponent;              /* the least, of bf16 */
    uint32_t excess[8];        /* of int8 */
    uint32_t ends[BLOCK_ROWS]; /* what follows the whole words of each row */
} Survey;

typedef struct {
    uint64_t nlabels, end, hits, nsurveys;
    Label labels[SHELF_LABELS];
    uint16_t survey_index[1 << SURVEY_HASH_BITS]; /* by the hash of an address; cleared for the first survey */
    Survey surveys[SURVEYS];
    _Alignas(CPU_TILE_ALIGNMENT) char packed[PIECE_BYTES], widened[PIECE_BYTES], shelf[SHELF_BYTES];
    char turned[PIECE_BYTES];
} Workspace;

_Static_assert(sizeof(Workspace) <= CPU_WORKSPACE_BYTES && offsetof(Workspace, labels) <= CPU_CLEARED_BYTES, "");

static TARGET const Label *find_label(const Workspace *w, const CpuDot *piece, int terms)
{
    for (uint64_t age = 1; age <= w->nlabels && age <= SHELF_LABELS; age++) {
        const Label *label = &w->labels[(w->nlabels - age) % SHELF_LABELS];
        if (begins_at(label->source, piece->b, 0) && label->k == piece->k && label->n == piece->n &&
            label->columns == piece->columns && label->terms == terms)
            return w->end - label->position <= SHELF_BYTES ? label : NULL;
    }
    return NULL;
}

/* Where the piece's packed b belongs, and whether it is there already. Filling the shelf is slower than packing into
 * the same place again and again, so a piece is kept only if it was seen lately, if keeping has paid so far, or
 * while the shelf is nearly empty. */
static TARGET void *place_piece(const CpuDot *piece, int terms, uint64_t bytes, bool *is_there)
{
    Workspace *w = piece->workspace;
    *is_there = false;
    if (piece->b.place != CPU_CONSTANT_ARRAY || bytes < LEAST_SHELVED_BYTES)
        return w->packed;
    const Label *known = find_label(w, piece, terms);
    if (known && known->is_kept) {
        *is_there = true;
        w->hits++;
        return w->shelf + known->position % SHELF_BYTES;
    }
    if (w->end % SHELF_BYTES + bytes > SHELF_BYTES)
        w->end += SHELF_BYTES - w->end % SHELF_BYTES;
    Label label = {piece->b, piece->k, piece->n, piece->columns, terms, w->end, known || w->hits > w->nlabels || w->end + bytes <= FREE_SHELF_BYTES};
    w->labels[w->nlabels++ % SHELF_LABELS] = label;
    w->end += bytes;
    return label.is_kept ? w->shelf + label.position % SHELF_BYTES : w->packed;
}

/* ---- Staging ---- */

TARGET_INLINE void stage_row(char *out, CpuMatrix row, ptrdiff_t columns)
{
    ptrdiff_t size = element_bytes(row.element), done = 0;
    if (size <= 2) {
        widen_run(row.element, (float *)out, row.data, size * row.across, (int)columns);
        return;
    }
    for (; row.across == 1 && (done + VECTOR_BYTES / size) <= columns; done += VECTOR_BYTES / size)
        *(Words *)(out + done * size) = *(const Words *)((const char *)row.data + done * size);
    if (done < columns)
        copy_strided(out + done * size, size, submatrix(row, 0, done).data, row.across * size, (int)(columns - done),
                     (int)size);
}

/* A dense copy in the dot's own type. It keeps its contiguous axis. */
static TARGET CpuMatrix stage_matrix(char *room, CpuMatrix in, ptrdiff_t rows, ptrdiff_t columns)
{
    if (in.down == 1 && in.across != 1)
        return transposed(stage_matrix(room, transposed(in), columns, rows));
    CpuMatrix out = {room, columns, 1, in.element == CPU_FP64 ? CPU_FP64 : CPU_FP32, CPU_TILE};
    for (ptrdiff_t i = 0; i < rows; i++) {
        prefetch(submatrix(in, i + ROWS_AHEAD, 0).data, 0);
        stage_row(room + i * columns * element_bytes(out.element), submatrix(in, i, 0), columns);
    }
    return out;
}

/* The same with contiguous rows. */
static TARGET CpuMatrix stage_band(Workspace *w, CpuMatrix in, ptrdiff_t rows, ptrdiff_t columns)
{
    if (in.down != 1 || in.across == 1 || element_bytes(in.element) <= 2)
        in = stage_matrix(w->widened, in, rows, columns);
    if (in.across == 1)
        return in;
    ptrdiff_t size = element_bytes(in.element), pitch = columns + CACHE_LINE / size; /* to spread them over the sets */
    transpose_rows(w->turned, pitch, in.data, in.across, (int)columns, (int)rows, (int)size);
    return (CpuMatrix){w->turned, pitch, 1, in.element, CPU_TILE};
}
